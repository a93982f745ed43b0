//! Measures and reformats JSON text without parsing it.

use std::borrow::Cow;

use memchr::memchr2;

/// The length of an escape such as `\n`.
const SHORT_ESCAPE_BYTES: usize = 2;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_inside_a_string_is_counted() {
        assert_eq!(
            count_parts(br#"{"a:\\":"\",[{:","b":[1,2]}"#),
            Counts { keys: 2, values: 4 }
        );
    }
}
