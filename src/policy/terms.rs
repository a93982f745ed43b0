//! The terms under which a passage is kept in the index of `recall`.
//!
//! They are stored, so a change here needs a migration that builds the index again. A mark keeps
//! each other kind of term apart from the stems.

use std::collections::BTreeSet;

use super::words::{Word, split};
use crate::domain::{ids::digest, names::ChatId};

pub fn of_passage(chat: &ChatId, author: &str, text: &str) -> Vec<String> {
    let mut terms = vec![of_chat(chat)];
    terms.extend(split(author).iter().map(|word| of_author(word)));
    for word in BTreeSet::from_iter(split(text)).into_iter().map(Word::new) {
        terms.extend(of_head(&word));
        terms.extend(word.stems);
    }
    terms
}

pub fn of_head(word: &Word) -> Option<String> {
    word.head().map(|head| format!("{head}+"))
}

/// For one word of an author's name.
pub fn of_author(word: &str) -> String {
    format!("@{word}")
}

/// It stays the same when a skill or a group is renamed.
pub fn of_chat(chat: &ChatId) -> String {
    if chat.is_terminal() {
        return "#terminal".into();
    }
    format!("#{}", digest(chat.id()))
}

/// For finding the same text again.
pub fn of_whole_text(text: &str) -> String {
    format!("={}", digest(text))
}
