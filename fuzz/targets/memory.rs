//! The code that finds words in a group's past, and secrets in a log.

use nonnaclaw::{
    domain::redact::{self, LineRedactor},
    policy::{
        erasure::Erasure,
        words::{query_words, words},
    },
};

/// It is made up.
const SECRET: &str = "7000001:AAfuzz9Qx2LmZ0pW4rT8vB6nKd3";

pub fn search(text: &str) {
    let indexed = words(text);
    let asked = query_words(text);
    assert_eq!(asked.is_empty(), indexed.is_empty());
    for word in asked {
        assert!(
            indexed.iter().any(|other| word.matches_text(&other.text)),
            "a text is not found by its own word {word:?}"
        );
    }
}

pub fn erasure([wanted, before, after]: [&str; 3]) {
    let Ok(erasure) = Erasure::matching(wanted) else {
        return;
    };
    let text = format!("{before} {wanted} {after}");
    let rest = erasure.without_lines(&text);
    assert!(!rest.contains(wanted), "it is still there");
    assert!(!erasure.covers(None, &rest));
}

/// The log has the secret twice: whole, and broken between two lines.
pub fn log([position, before, between]: [&str; 3]) {
    redact::learn([SECRET].into_iter(), "");
    let (start, end) = SECRET.split_at(position.parse().unwrap_or(0) % SECRET.len());
    let text = format!("{before} {SECRET} {between} {start}\n{end}");
    let shown = LineRedactor::default().redact(&text).concat();
    assert!(!shown.contains(SECRET), "{shown}");
    assert!(!shown.contains('\x1b'), "{shown:?}");
}
