//! Takes the config's secrets out of whatever a server or a person says.
//!
//! The list belongs to the whole process, since logs need it too, and it only grows: a secret that
//! was rotated away may still be valid.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};

const MARK: &str = "[redacted]";

/// Anything shorter would be found in innocent text.
const MIN_LENGTH: usize = 6;

static KNOWN: RwLock<(BTreeSet<String>, Option<AhoCorasick>)> = RwLock::new((BTreeSet::new(), None));

pub fn learn<'a>(secrets: impl Iterator<Item = &'a str>) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    let before = known.0.len();
    for secret in secrets.collect::<BTreeSet<_>>() {
        known.0.extend(spellings(secret).into_iter().filter(|spelling| spelling.len() >= MIN_LENGTH));
    }
    if known.0.len() != before {
        known.1 = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&known.0).ok();
    }
}

/// The secret as it is, as JSON and URLs write it, and in the parts that a log would split it into.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = |text: &str| {
        let json = serde_json::Value::from(text).to_string();
        json[1..json.len() - 1].to_owned()
    };
    let ascii = |text: &str| -> String {
        let unit = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        quoted(text).encode_utf16().map(unit).collect()
    };
    let json = [quoted(secret), ascii(secret), quoted(secret).replace('/', "\\/")];
    let nested = json.each_ref().map(|text| quoted(text));
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let words = secret.split_whitespace().filter(|word| word.len() >= 16).map(String::from);
    [secret.into(), in_url].into_iter().chain(json).chain(nested).chain(words).collect()
}

pub fn bytes(input: &[u8]) -> Cow<'_, [u8]> {
    match &KNOWN.read().unwrap_or_else(PoisonError::into_inner).1 {
        Some(finder) if finder.is_match(input) => {
            finder.replace_all_bytes(input, &vec![MARK; finder.patterns_len()]).into()
        }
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
        learn(["pä\"ss/wörd", "Bearer 0123456789abcdef0"].into_iter());
        for said in ["pä\"ss/wörd", r#"p\u00e4\"ss/w\u00f6rd"#, r#"pä\\\"ss/wörd"#, "p%C3%A4%22ss%2Fw%C3%B6rd"] {
            assert_eq!(text(&format!("<{said}>")), "<[redacted]>");
        }
        assert_eq!(text("bad token 0123456789abcdef0"), "bad token [redacted]");
    }
}
