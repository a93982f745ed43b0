//! Our requests to a server, written as JSON-RPC without parsing their params.

use std::fmt::{self, Write};

use serde_json::Value;

use super::call::ProgressSender;

const ID_PREFIX: &str = "nc-";

/// Enough room for the parts of a request that are neither its params nor its `_meta`.
const ENVELOPE_SIZE: usize = 128;

/// The id of one of our own requests. It is sent as a string, so that it cannot collide with the
/// ids of rmcp's requests, which are numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestId(pub u64);

impl RequestId {
    /// Reads an id, with or without its JSON quotes. Gives `None` if it is not one of ours.
    pub fn parse(text: &str) -> Option<Self> {
        let number = text.trim_matches('"').strip_prefix(ID_PREFIX)?;
        number.parse().ok().map(Self)
    }

    pub fn from_value(value: &Value) -> Option<Self> {
        Self::parse(value.as_str()?)
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(ID_PREFIX)?;
        self.0.fmt(formatter)
    }
}

pub struct Request<'a> {
    pub method: &'a str,
    /// Pieces of JSON text. Joined, they are the members of `params` without the braces.
    pub params: &'a [&'a str],
    /// The members of `params._meta` without the braces.
    pub meta: &'a str,
    /// If this is set, the server is asked to report its progress.
    pub progress: Option<ProgressSender>,
}

impl Request<'_> {
    /// The request as one line of JSON, with its newline.
    pub fn to_line(&self, id: RequestId) -> String {
        let params_size: usize = self.params.iter().map(|piece| piece.len()).sum();
        let mut line = String::with_capacity(params_size + self.meta.len() + ENVELOPE_SIZE);
        let method = self.method;
        let _ = write!(
            line,
            r#"{{"jsonrpc":"2.0","id":"{id}","method":"{method}","params":{{"#
        );
        line.extend(self.params.iter().copied());
        if self.progress.is_some() || !self.meta.is_empty() {
            self.write_meta(&mut line, id);
        }
        line.push_str("}}\n");
        line
    }

    fn write_meta(&self, line: &mut String, id: RequestId) {
        start_member(line);
        line.push_str(r#""_meta":{"#);
        if self.progress.is_some() {
            let _ = write!(line, r#""progressToken":"{id}""#);
        }
        if !self.meta.is_empty() {
            start_member(line);
            line.push_str(self.meta);
        }
        line.push('}');
    }
}

/// Writes the comma before the next member of an object, unless that member is the first.
fn start_member(line: &mut String) {
    if !line.ends_with('{') {
        line.push(',');
    }
}

/// The JSON of an object without its braces.
pub fn object_members(object: &Value) -> String {
    let text = object.to_string();
    text.get(1..text.len() - 1).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[test]
    fn params_meta_and_the_progress_token_are_joined_into_one_object() {
        let (sender, _receiver) = mpsc::channel(1);
        let progress = Some(&sender);
        let cases = [
            ("", "", None, "{}"),
            (r#""a":1.50"#, "", None, r#"{"a":1.50}"#),
            ("", r#""m":2"#, None, r#"{"_meta":{"m":2}}"#),
            ("", "", progress, r#"{"_meta":{"progressToken":"nc-7"}}"#),
            (
                r#""a":{}"#,
                r#""m":2"#,
                progress,
                r#"{"a":{},"_meta":{"progressToken":"nc-7","m":2}}"#,
            ),
        ];
        for (params, meta, progress, expected) in cases {
            let request = Request {
                method: "ping",
                params: &[params],
                meta,
                progress: progress.cloned(),
            };
            let envelope = r#""jsonrpc":"2.0","id":"nc-7","method":"ping""#;
            assert_eq!(
                request.to_line(RequestId(7)),
                format!("{{{envelope},\"params\":{expected}}}\n")
            );
        }
    }

    #[test]
    fn only_our_own_ids_are_recognised() {
        assert_eq!(RequestId::parse("nc-7"), Some(RequestId(7)));
        assert_eq!(RequestId::parse(r#""nc-7""#), Some(RequestId(7)));
        assert_eq!(RequestId::parse("7"), None);
        assert_eq!(RequestId::parse("nc-seven"), None);
    }
}
