//! Takes the config's secrets out of whatever a server or a person says.
//!
//! The list belongs to the whole process, since logs need it too, and it keeps old ones: a secret that
//! was rotated away may still be valid.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

const MARK: &str = "[redacted]";

/// Anything shorter would be found in innocent text.
const MIN_LENGTH: usize = 6;

static KNOWN: RwLock<(BTreeSet<String>, Option<AhoCorasick>)> =
    RwLock::new((BTreeSet::new(), None));

/// Learns each of `secrets` that is not part of `public`.
pub fn learn<'a>(secrets: impl Iterator<Item = &'a str>, public: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    let spelt = secrets
        .collect::<BTreeSet<_>>()
        .into_iter()
        .flat_map(spellings)
        .chain(known.0.clone());
    let all: BTreeSet<_> = spelt
        .filter(|spelling| spelling.len() >= MIN_LENGTH && !public.contains(spelling))
        .collect();
    if all != known.0 {
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&all)
            .ok();
        *known = (all, finder);
    }
}

/// The secret as it is, as JSON and URLs write it, and in the parts that a log would split it into.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = |text: &str| {
        let json = Value::from(text).to_string();
        json[1..json.len() - 1].to_owned()
    };
    // Some encoders escape all but ASCII, some what HTML would read, and in either case of hex.
    let escaped = |wanted: fn(u16) -> bool, upper: bool| -> String {
        let spell = |c: char| match (c.encode_utf16(&mut [0; 2]).to_vec(), upper) {
            (units, true) if wanted(units[0]) => {
                units.iter().map(|unit| format!("\\u{unit:04X}")).collect()
            }
            (units, false) if wanted(units[0]) => {
                units.iter().map(|unit| format!("\\u{unit:04x}")).collect()
            }
            _ => c.to_string(),
        };
        quoted(secret).chars().map(spell).collect()
    };
    let kinds: [fn(u16) -> bool; 2] = [
        |unit| unit > 127,
        |unit| b"&<>".iter().any(|byte| u16::from(*byte) == unit),
    ];
    let mut json = vec![quoted(secret), quoted(secret).replace('/', "\\/")];
    json.extend(
        kinds
            .into_iter()
            .flat_map(|kind| [escaped(kind, false), escaped(kind, true)]),
    );
    let nested: Vec<_> = json.iter().map(|text| quoted(text)).collect();
    let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let words = secret
        .split_whitespace()
        .filter(|word| word.len() >= 16)
        .map(String::from);
    [secret.into(), in_url.replace('+', "%20"), in_url]
        .into_iter()
        .chain(json)
        .chain(nested)
        .chain(words)
        .collect()
}

pub fn bytes(input: &[u8]) -> Cow<'_, [u8]> {
    match &KNOWN.read().unwrap_or_else(PoisonError::into_inner).1 {
        Some(finder) if finder.is_match(input) => finder
            .replace_all_bytes(input, &vec![MARK; finder.patterns_len()])
            .into(),
        _ => input.into(),
    }
}

pub fn text(input: &str) -> Cow<'_, str> {
    match bytes(input.as_bytes()) {
        Cow::Borrowed(_) => input.into(),
        Cow::Owned(clean) => String::from_utf8_lossy(&clean).into_owned().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_however_json_or_a_url_spells_it() {
        learn(
            [
                "pä\"ss/wörd",
                "Bearer 0123456789abcdef0",
                "made&up-99",
                "15550100001",
            ]
            .into_iter(),
            "15550100001@s",
        );
        assert_eq!(
            text(r"made\u0026up-99 of 15550100001"),
            "[redacted] of 15550100001"
        );
        for said in [
            "pä\"ss/wörd",
            r#"p\u00e4\"ss/w\u00f6rd"#,
            r#"pä\\\"ss/wörd"#,
            "p%C3%A4%22ss%2Fw%C3%B6rd",
        ] {
            assert_eq!(text(&format!("<{said}>")), "<[redacted]>");
        }
        assert_eq!(text("bad token 0123456789abcdef0"), "bad token [redacted]");
    }
}
