//! Compares a received text with one that was sent.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use sha2::{Digest, Sha256};

/// The characters of markup, which services add, drop or escape.
const MARKUP: &str = "*_~`\\";

/// Two texts share a passage if they have this many letters and digits in a row in common.
const PASSAGE_LENGTH: usize = 6;

/// A text is found in another if this percentage of it lies in shared passages.
const MIN_SHARED_PERCENT: usize = 70;

/// Some services list an emoji as a name between colons.
static EMOJI_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(":[a-z0-9_+-]+:").expect("the pattern is valid"));

/// The letters and digits of a text, in lower case.
#[derive(PartialEq)]
pub struct Letters(Vec<char>);

impl Letters {
    pub fn of(text: &str) -> Self {
        Self(letters_and_digits(text).to_lowercase().chars().collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Their count and one byte of their digest. That is enough to recognise an expected text, and
    /// too little to work the text out. `None` if there are no letters.
    pub fn fingerprint(&self) -> Option<String> {
        let digest = Sha256::digest(String::from_iter(&self.0));
        (self.count() > 0).then(|| format!("{} {}", self.count(), digest[0]))
    }

    /// Whether these are the last letters of `other`.
    pub fn are_end_of(&self, other: &Self) -> bool {
        self.count() > 0 && other.0.ends_with(&self.0)
    }

    /// Whether most of these letters are also in `other`.
    pub fn are_found_in(&self, other: &Self) -> bool {
        let length = self.count().min(PASSAGE_LENGTH);
        if length == 0 {
            return false;
        }
        let passages: HashSet<&[char]> = other.0.windows(length).collect();
        let mut is_shared = vec![false; self.count()];
        for (start, passage) in self.0.windows(length).enumerate() {
            if passages.contains(passage) {
                is_shared[start..start + length].fill(true);
            }
        }
        let shared = is_shared.into_iter().filter(|is_shared| *is_shared).count();
        100 * shared >= MIN_SHARED_PERCENT * self.count()
    }
}

/// Services drop punctuation and change markup, but they do not change a "?" into a "!".
pub fn is_same_text(received: &str, sent: &str) -> bool {
    let is_emoji = |c: char| !c.is_ascii() && !c.is_alphanumeric();
    if sent.contains(is_emoji) && EMOJI_NAME.is_match(received) {
        let received = without_emoji_names(received).replace(is_emoji, "");
        let sent = without_emoji_names(sent).replace(is_emoji, "");
        return is_same_text(&received, &sent);
    }
    let received = without_markup(received);
    let sent = without_markup(sent);
    if received == sent {
        return true;
    }
    let letters = letters_and_digits(&received);
    !letters.is_empty() && letters == letters_and_digits(&sent) && is_subsequence(&received, &sent)
}

pub fn without_emoji_names(text: &str) -> String {
    EMOJI_NAME.replace_all(text, "").into()
}

/// Also removes white space.
pub fn without_markup(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || MARKUP.contains(c), "")
}

fn letters_and_digits(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric(), "")
}

/// Whether `part` can be made by removing characters from `whole`.
fn is_subsequence(part: &str, whole: &str) -> bool {
    let mut rest = whole.chars();
    part.chars().all(|wanted| rest.any(|c| c == wanted))
}

#[cfg(test)]
mod tests {
    use super::is_same_text;

    #[test]
    fn an_echo_may_lose_punctuation_but_an_answer_is_no_echo() {
        assert!(is_same_text("Dont forget, Pia", "*Don't* forget, @Pia!"));
        assert!(is_same_text("👍", "👍 "));
        assert!(is_same_text("Done :+1::skin-tone-2:", "Done 👍🏻"));
        assert!(is_same_text(":thumbsup:", "👍"));
        assert!(!is_same_text("Pizza!", "Pizza?"));
        assert!(!is_same_text("👍", "👍👎"));
        assert!(!is_same_text("Pizza", "Pizza, or not?"));
    }
}
