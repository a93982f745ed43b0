//! Measures and repairs JSON text without parsing it.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

/// The length of an escape such as `\n`.
const SHORT_ESCAPE_BYTES: usize = 2;

/// The length of an escape such as `\u00e4`.
const UNICODE_ESCAPE_BYTES: usize = 6;

/// U+FFFD, the replacement character.
const REPLACEMENT_ESCAPE: &[u8; UNICODE_ESCAPE_BYTES] = br"\ufffd";

/// How much a JSON text holds.
#[derive(Debug, Default, PartialEq)]
pub struct Counts {
    /// The number of keys as they are written, so a repeated key counts twice.
    pub keys: usize,
    /// About how many values there are. Once parsed, each takes far more memory than its text.
    pub values: usize,
}

/// Counts the keys and values by the punctuation outside strings.
pub fn count_parts(json: &[u8]) -> Counts {
    let mut counts = Counts::default();
    let mut position = 0;
    while let Some(byte) = json.get(position) {
        match byte {
            b':' => counts.keys += 1,
            b',' | b'[' | b'{' => counts.values += 1,
            b'"' => position = closing_quote(json, position + 1),
            _ => {}
        }
        position += 1;
    }
    counts
}

/// Where the string that `position` is in ends. An unclosed string ends with the text.
fn closing_quote(json: &[u8], mut position: usize) -> usize {
    while let Some(rest) = json.get(position..)
        && let Some(offset) = memchr2(b'"', b'\\', rest)
    {
        position += offset;
        if json[position] == b'"' {
            return position;
        }
        position += SHORT_ESCAPE_BYTES;
    }
    json.len()
}

/// Removes line breaks. In valid JSON they are only ever white space, but on a pipe each would
/// start a new message.
pub fn on_one_line(json: &[u8]) -> Cow<'_, [u8]> {
    if memchr2(b'\n', b'\r', json).is_none() {
        return Cow::Borrowed(json);
    }
    let mut line = json.to_vec();
    line.retain(|byte| !matches!(byte, b'\n' | b'\r'));
    Cow::Owned(line)
}

/// Replaces each escaped UTF-16 surrogate that lacks its other half, because none of our parsers
/// accepts one. JavaScript's `slice` leaves these when it cuts an emoji in two.
pub fn replace_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let mut repaired = Cow::Borrowed(json);
    let mut position = 0;
    while let Some(rest) = json.get(position..)
        && let Some(offset) = memchr(b'\\', rest)
    {
        let start = position + offset;
        let end = start + UNICODE_ESCAPE_BYTES;
        position = match surrogate_at(json, start) {
            None => start + SHORT_ESCAPE_BYTES,
            Some(Surrogate::High) if surrogate_at(json, end) == Some(Surrogate::Low) => {
                end + UNICODE_ESCAPE_BYTES
            }
            Some(_) => {
                repaired.to_mut()[start..end].copy_from_slice(REPLACEMENT_ESCAPE);
                end
            }
        };
    }
    repaired
}

/// A whole character is a high surrogate and then a low one.
#[derive(PartialEq)]
enum Surrogate {
    High,
    Low,
}

fn surrogate_at(json: &[u8], position: usize) -> Option<Surrogate> {
    let escape = json.get(position..position + UNICODE_ESCAPE_BYTES)?;
    let digits = str::from_utf8(escape.strip_prefix(br"\u")?).ok()?;
    match u16::from_str_radix(digits, 16).ok()? {
        0xd800..=0xdbff => Some(Surrogate::High),
        0xdc00..=0xdfff => Some(Surrogate::Low),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let repaired = replace_lone_surrogates(br"\ud83d\ude00 \\ud83d \ud83d\ud83d\ude00 \ude00");
        assert_eq!(
            *repaired,
            *br"\ud83d\ude00 \\ud83d \ufffd\ud83d\ude00 \ufffd"
        );
    }

    #[test]
    fn nothing_inside_a_string_is_counted() {
        assert_eq!(
            count_parts(br#"{"a:\\":"\",[{:","b":[1,2]}"#),
            Counts { keys: 2, values: 4 }
        );
    }
}
