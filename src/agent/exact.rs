//! Carries numbers through [`Value`] just as they were written.
//!
//! A `Value` holds at most 64 bits of a number. So before JSON is parsed, each number that would
//! come out differently is wrapped in an object that holds its text, and [`to_string`] unwraps it.
//! serde_json's own `arbitrary_precision` would break every flattened or tagged type of the program.

use std::borrow::Cow;

use memchr::memchr2;
use serde::Serialize;
use serde_json::{Number, Value};

use crate::wire::json::repair;

const KEY: &str = "$nonnaclaw::number";
const WRAPPER_START: &str = r#"{"$nonnaclaw::number":""#;
const WRAPPER_END: &str = r#""}"#;

/// Parses JSON from another program.
pub fn parse(json: &str) -> serde_json::Result<Value> {
    serde_json::from_str(&wrap_numbers(&repair(json.as_bytes())))
}

pub fn wrap_numbers(json: &str) -> Cow<'_, str> {
    let bytes = json.as_bytes();
    let mut wrapped = String::new();
    let mut copied = 0;
    let mut position = 0;
    while let Some(byte) = bytes.get(position) {
        let length = match byte {
            b'"' => string_length(&bytes[position..]),
            b'-' | b'0'..=b'9' => {
                let number = number_at_start(&json[position..]);
                if would_change(number) {
                    wrapped.extend([&json[copied..position], WRAPPER_START, number, WRAPPER_END]);
                    copied = position + number.len();
                }
                number.len()
            }
            _ => 1,
        };
        position += length;
    }
    if wrapped.is_empty() {
        return json.into();
    }
    (wrapped + &json[copied..]).into()
}

/// Compact JSON, with each wrapped number as it was written.
pub fn to_string(value: &impl Serialize) -> String {
    // Only a map whose keys are not strings cannot be written, and we have none.
    let json = serde_json::to_string(value).unwrap_or_default();
    if !json.contains(WRAPPER_START) {
        return json;
    }
    let mut pieces = json.split(WRAPPER_START);
    let mut unwrapped = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let number = number_at_start(piece);
        match piece[number.len()..].strip_prefix(WRAPPER_END) {
            Some(rest) if would_change(number) => unwrapped.extend([number, rest]),
            _ => unwrapped.extend([WRAPPER_START, piece]),
        }
    }
    unwrapped
}

/// Whether the value is an object, and not a wrapped number.
pub fn is_object(value: &Value) -> bool {
    value.is_object() && value.get(KEY).is_none()
}

/// The length of the string that `json` starts with, including its quotation marks.
fn string_length(json: &[u8]) -> usize {
    let mut position = 1;
    while let Some(rest) = json.get(position..)
        && let Some(offset) = memchr2(b'"', b'\\', rest)
    {
        position += offset + 1;
        if rest[offset] == b'"' {
            return position;
        }
        // The byte after a backslash cannot end the string.
        position += 1;
    }
    json.len()
}

fn number_at_start(text: &str) -> &str {
    let end = text.find(|character| !matches!(character, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
    &text[..end.unwrap_or(text.len())]
}

/// False also for what is no number, or is too large for a float. Servers refuse to take that back.
fn would_change(number: &str) -> bool {
    number
        .parse::<Number>()
        .is_ok_and(|parsed| parsed.to_string() != number)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_number_comes_out_as_it_went_in() {
        for json in [
            r#"{"id":123456789012345678901234567890,"small":7}"#,
            "[-9223372036854775809,18446744073709551616,0.12345678901234567890123,1.50,1E3,-0]",
            r#"["1.50 \"2.50\\",3.50,"è"]"#,
            "1.50",
        ] {
            assert_eq!(to_string(&parse(json).unwrap()), json);
        }
        assert_eq!(parse("[7,-1,0.5]").unwrap(), json!([7, -1, 0.5]));
    }

    #[test]
    fn what_is_not_json_stays_so() {
        for text in [
            "{1.50:2}", "[01.50]", "[1.5.0]", "-", "1e999", "\\è1.50", "\"1.50\\",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn text_that_looks_like_a_wrapper_is_left_alone() {
        for value in [
            json!(format!("{WRAPPER_START}1.50{WRAPPER_END}")),
            json!({KEY: "1.50, \"other\": 2"}),
            json!({KEY: ""}),
        ] {
            assert_eq!(to_string(&value), value.to_string());
        }
    }
}
