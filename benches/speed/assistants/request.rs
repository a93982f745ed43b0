//! One HTTP request on a connection that is open already, so that no client's start is timed.

use std::io::{self, Read, Write};

/// Returns the whole response, with its head. With no `json`, the request is a GET.
pub fn send(mut stream: impl Read + Write, path: &str, json: &str) -> io::Result<String> {
    let method = if json.is_empty() { "GET" } else { "POST" };
    let request = format!(
        "{method} {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
         Authorization: Bearer {}\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{json}",
        crate::harness::TOKEN,
        json.len()
    );
    stream.write_all(request.as_bytes())?;
    io::read_to_string(stream)
}
