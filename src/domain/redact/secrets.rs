//! Knows how the config's secrets may be spelt, and removes those that are whole.
//!
//! The list of secrets belongs to the whole process, because logging needs it too. It keeps old
//! secrets, because one that was replaced in the config may still be valid.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{PoisonError, RwLock},
};

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;
use url::form_urlencoded;

pub const REPLACEMENT: &str = "[redacted]";

/// Anything shorter would also be found in ordinary text.
pub const MIN_SECRET_BYTES: usize = 6;

/// A word of a secret that is this long is a secret by itself, like the token after "Bearer".
const MIN_WORD_BYTES: usize = 16;

struct Secrets {
    spellings: BTreeSet<String>,
    /// Finds any of the spellings.
    finder: Option<AhoCorasick>,
}

static SECRETS: RwLock<Secrets> = RwLock::new(Secrets {
    spellings: BTreeSet::new(),
    finder: None,
});

/// Adds `secrets` to the list. Whatever is part of the text `public` is not a secret, even if it
/// was one before.
pub fn learn<'a>(secrets: impl Iterator<Item = &'a str>, public: &str) {
    let mut known = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    let distinct: BTreeSet<&str> = secrets.collect();
    let mut spellings = known.spellings.clone();
    spellings.extend(distinct.into_iter().flat_map(spellings_of));
    spellings.retain(|spelling| spelling.len() >= MIN_SECRET_BYTES && !public.contains(spelling));
    known.replace(spellings);
}

/// Takes a secret off the list. This is for a token that was replaced long ago.
pub fn forget(secret: &str) {
    let mut known = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    let forgotten: BTreeSet<_> = spellings_of(secret).into_iter().collect();
    let spellings = &known.spellings - &forgotten;
    known.replace(spellings);
}

impl Secrets {
    fn replace(&mut self, spellings: BTreeSet<String>) {
        if spellings != self.spellings {
            let finder = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(&spellings)
                .ok();
            *self = Self { spellings, finder };
        }
    }
}

pub fn with_spellings<T>(read: impl FnOnce(&BTreeSet<String>) -> T) -> T {
    let known = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    read(&known.spellings)
}

pub fn bytes(input: &[u8]) -> Cow<'_, [u8]> {
    let known = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    if let Some(finder) = &known.finder
        && finder.is_match(input)
    {
        let replacements = vec![REPLACEMENT; finder.patterns_len()];
        return Cow::Owned(finder.replace_all_bytes(input, &replacements));
    }
    Cow::Borrowed(input)
}

pub fn text(input: &str) -> Cow<'_, str> {
    match bytes(input.as_bytes()) {
        Cow::Borrowed(_) => Cow::Borrowed(input),
        Cow::Owned(redacted) => Cow::Owned(String::from_utf8_lossy(&redacted).into_owned()),
    }
}

/// The secret as it is, as URLs and JSON write it, and in the parts that a log would split it into.
fn spellings_of(secret: &str) -> Vec<String> {
    let in_form: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_url = in_form.replace('+', "%20");
    let mut spellings = vec![secret.to_owned(), in_form, in_url];
    for in_json in json_spellings_of(secret) {
        // JSON is often sent inside a string of other JSON.
        spellings.push(json_escape(&in_json));
        spellings.push(in_json);
    }
    for word in secret.split_whitespace() {
        if word.len() >= MIN_WORD_BYTES {
            spellings.push(word.to_owned());
        }
    }
    spellings
}

/// Encoders differ in what they escape beyond what they must: `/`, all that is not ASCII, or what
/// has a meaning in HTML. They also differ in the case of their hex digits.
fn json_spellings_of(secret: &str) -> Vec<String> {
    let minimal = json_escape(secret);
    let mut spellings = vec![minimal.replace('/', "\\/")];
    for case in [HexCase::Lower, HexCase::Upper] {
        spellings.push(unicode_escape(&minimal, case, |c| !c.is_ascii()));
        spellings.push(unicode_escape(&minimal, case, |c| "&<>".contains(c)));
    }
    spellings.push(minimal);
    spellings
}

/// `text` as a JSON string, without the quotes around it.
fn json_escape(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[derive(Clone, Copy)]
enum HexCase {
    Lower,
    Upper,
}

/// Writes the characters that `should_escape` picks as `\uXXXX`.
fn unicode_escape(text: &str, case: HexCase, should_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if !should_escape(character) {
            escaped.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            escaped += &match case {
                HexCase::Lower => format!("\\u{unit:04x}"),
                HexCase::Upper => format!("\\u{unit:04X}"),
            };
        }
    }
    escaped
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
