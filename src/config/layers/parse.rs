//! Reads a file's text, and hands it to the parser for its syntax.

use std::{
    io::{self, Read},
    path::Path,
};

use super::{
    json_syntax,
    syntax::{EntrySpan, Parsed, Spans, Syntax},
    toml_syntax,
};
use crate::{platform::files::open_without_blocking, wire::text::without_byte_order_mark};

const MAX_FILE_MIB: u64 = 16;
const MAX_FILE_BYTES: u64 = MAX_FILE_MIB << 20;

/// Reads a regular file as text, without a byte order mark and with Unix line ends.
pub fn read_text(path: &Path) -> io::Result<String> {
    let file = open_without_blocking(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {MAX_FILE_MIB} MiB"
        )));
    }
    let text = String::from_utf8(bytes)
        .map_err(|error| io::Error::other(format!("it is not UTF-8: {error}")))?;
    let text = without_byte_order_mark(&text);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Parses a file's text as JSON if its extension says so, and otherwise as TOML.
pub fn parse(file: &Path, text: &str) -> Parsed {
    match file.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("json") => json_syntax::parse(text),
        _ => toml_syntax::parse(text),
    }
}

/// Finds where each key is written in `text`, whose keys belong under `root`.
pub fn find_spans(syntax: Syntax, text: &str, root: &[String]) -> Spans {
    match syntax {
        Syntax::Toml => toml_syntax::find_spans(text, root),
        Syntax::Json => json_syntax::find_spans(text, root),
        Syntax::Assignment => {
            let equals_sign = text.find('=').unwrap_or(0);
            let entry = EntrySpan {
                name: 0..equals_sign,
                value: equals_sign + 1..text.len(),
            };
            Spans::from([(root.to_vec(), entry)])
        }
    }
}
