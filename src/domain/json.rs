//! What can be told of JSON without parsing it.

use std::borrow::Cow;

#[derive(Debug, Default, PartialEq)]
pub struct Census {
    /// As written, so a repeated key counts twice.
    pub keys: usize,
    /// About how many values there are. Parsed, each takes far more memory than its text.
    pub values: usize,
}

pub fn census(json: &[u8]) -> Census {
    let (mut census, mut at) = (Census::default(), 0);
    while let Some(byte) = json.get(at) {
        match byte {
            b':' => census.keys += 1,
            b',' | b'[' | b'{' => census.values += 1,
            b'"' => at = end_of_string(json, at + 1),
            _ => {}
        }
        at += 1;
    }
    census
}

fn end_of_string(json: &[u8], mut from: usize) -> usize {
    loop {
        match json
            .get(from..)
            .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
        {
            Some(found) if json[from + found] == b'"' => return from + found,
            Some(escape) => from += escape + 2,
            None => return json.len(),
        }
    }
}

/// In valid JSON a line break is only ever white space, but on a pipe it would start a new message.
pub fn on_one_line(json: &[u8]) -> Cow<'_, [u8]> {
    match memchr::memchr2(b'\n', b'\r', json) {
        Some(_) => json
            .iter()
            .copied()
            .filter(|byte| !matches!(byte, b'\n' | b'\r'))
            .collect(),
        None => json.into(),
    }
}

/// Replaces each half of an emoji, such as JavaScript's `slice` leaves, which no parser here accepts.
pub fn mend_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit = |at: usize| {
        let hex = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (Cow::Borrowed(json), 0);
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.to_mut()[at + 2..at + 6].copy_from_slice(b"fffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let mended = mend_surrogates(br"\ud83d\ude00 \\ud83d \ud83d\ud83d\ude00 \ude00");
        assert_eq!(*mended, *br"\ud83d\ude00 \\ud83d \ufffd\ud83d\ude00 \ufffd");
    }

    #[test]
    fn nothing_inside_a_string_is_counted() {
        assert_eq!(
            census(br#"{"a:\\":"\",[{:","b":[1,2]}"#),
            Census { keys: 2, values: 4 }
        );
    }
}
