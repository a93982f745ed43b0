//! Makes JSON from other programs readable.
//!
//! A program that cuts an emoji in two leaves half a UTF-16 surrogate pair, or half a UTF-8
//! sequence. None of our parsers accepts either.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use memchr::memmem::Finder;

/// The length of an escape such as `\u00e4`.
const ESCAPE_BYTES: usize = 6;

/// U+FFFD, the replacement character.
const REPLACEMENT_ESCAPE: &str = r"\ufffd";

/// A whole character is a high surrogate and then a low one.
#[derive(Clone, Copy, PartialEq)]
pub enum Surrogate {
    High,
    Low,
}

/// Replaces each broken character with U+FFFD. JSON that has none is only scanned, and not copied.
pub fn repair(json: &[u8]) -> Cow<'_, str> {
    let mut repaired = utf8_lossy(json);
    let escapes: Vec<_> = lone_surrogates(&repaired).collect();
    for (escape, _) in escapes {
        repaired.to_mut().replace_range(escape, REPLACEMENT_ESCAPE);
    }
    repaired
}

/// Like [`String::from_utf8_lossy`], but many times faster on valid text.
pub fn utf8_lossy(bytes: &[u8]) -> Cow<'_, str> {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => String::from_utf8_lossy(bytes),
    }
}

/// The escapes of the surrogates that lack their other half, in no particular order.
pub fn lone_surrogates(json: &str) -> impl Iterator<Item = (Range<usize>, Surrogate)> {
    let json = json.as_bytes();
    // These searches do not stop at other escapes, of which a large result may be full.
    static FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| [br"\ud", br"\uD"].map(Finder::new));
    let starts = FINDERS.iter().flat_map(|finder| finder.find_iter(json));
    starts.filter_map(move |start| {
        let end = start + ESCAPE_BYTES;
        let surrogate = surrogate_at(json, start)?;
        let is_paired = match surrogate {
            Surrogate::High => surrogate_at(json, end) == Some(Surrogate::Low),
            Surrogate::Low => start
                .checked_sub(ESCAPE_BYTES)
                .is_some_and(|previous| surrogate_at(json, previous) == Some(Surrogate::High)),
        };
        (!is_paired).then_some((start..end, surrogate))
    })
}

fn surrogate_at(json: &[u8], start: usize) -> Option<Surrogate> {
    let escape = json.get(start..start + ESCAPE_BYTES)?;
    let digits = str::from_utf8(escape.strip_prefix(br"\u")?).ok()?;
    let surrogate = match u16::from_str_radix(digits, 16).ok()? {
        0xd800..=0xdbff => Surrogate::High,
        0xdc00..=0xdfff => Surrogate::Low,
        _ => return None,
    };
    // After an odd number of backslashes, this backslash is itself escaped.
    let before = json[..start].iter().rev();
    let backslashes = before.take_while(|byte| **byte == b'\\').count();
    backslashes.is_multiple_of(2).then_some(surrogate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_character_becomes_the_replacement_character() {
        let cases: [(&[u8], &str); 7] = [
            (br"cut \ud83d", r"cut \ufffd"),
            (br"\uDE00 cut", r"\ufffd cut"),
            (br"\ud83d\ud83d\ude00\ude00", r"\ufffd\ud83d\ude00\ufffd"),
            (br"\ude00\ud83d", r"\ufffd\ufffd"),
            (br"\\\ud83d", r"\\\ufffd"),
            (br"\\ud83d\ude00", r"\\ud83d\ufffd"),
            (b"\xf0\x9f \\ud83d", "\u{fffd} \\ufffd"),
        ];
        for (json, repaired) in cases {
            assert_eq!(repair(json), repaired);
        }
    }

    #[test]
    fn json_with_no_broken_character_is_not_copied() {
        for json in [r#""\ud83d\uDE00 😀 \ud55c""#, r#""\\ud83d""#, r#""\ud8"#] {
            assert!(matches!(repair(json.as_bytes()), Cow::Borrowed(same) if same == json));
        }
    }
}
