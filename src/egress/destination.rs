//! Where a sandbox wants to connect to, and how.

use std::fmt;

use hyper::{Method, StatusCode};
use url::Host;

use crate::{
    http::{response::HttpError, server::Request},
    policy::address::parse_host,
};

const MAX_HOST_BYTES: usize = 254;
pub const HTTP_PORT: u16 = 80;
pub const HTTPS_PORT: u16 = 443;

#[derive(Clone)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// `CONNECT`: any bytes.
    Tunnel,
    Http,
    /// The client leaves TLS to the proxy, as axios does.
    Https,
}

impl Destination {
    pub fn of(request: &Request) -> Result<Self, HttpError> {
        let uri = request.uri();
        let (protocol, default_port) = match uri.scheme_str() {
            _ if request.method() == Method::CONNECT => (Protocol::Tunnel, HTTP_PORT),
            Some("http" | "ws") => (Protocol::Http, HTTP_PORT),
            Some("https" | "wss") => (Protocol::Https, HTTPS_PORT),
            _ => return Err(bad_request("ask for an http(s):// URL, or use CONNECT")),
        };
        Ok(Self {
            host: read_host(uri.host().unwrap_or_default())?,
            port: uri.port_u16().unwrap_or(default_port),
            protocol,
        })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

pub fn read_host(text: &str) -> Result<Host, HttpError> {
    if text.len() > MAX_HOST_BYTES {
        return Err(bad_request("the host's name is too long"));
    }
    parse_host(text).map_err(bad_request)
}

pub fn bad_request(message: impl ToString) -> HttpError {
    HttpError::new(StatusCode::BAD_REQUEST, message)
}
