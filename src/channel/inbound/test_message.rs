//! The message that `skill try --send` sends.

use serde::Serialize;

use super::echo::is_from_assistant;
use crate::{
    channel::mapping::item::Item,
    config::desired::Channel,
    domain::ids::random_id,
    policy::{likeness::Letters, split::split},
};

/// Starts the last word of each test message. It has only letters, which every service keeps.
const MARK: &str = "NonnaclawTest";

const CODE_LENGTH: usize = 8;

pub struct TestMessage {
    /// With the channel's prefix.
    pub text: String,
    /// The word that no other message has.
    code: String,
}

/// How the daemon would tell that an echo is the assistant's own.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Recognition {
    /// `own` or the prefix says so.
    Marked,
    /// Only its likeness to what was sent says so.
    ByText,
    /// The mapping says that someone else wrote it.
    MarkedAsOther,
    /// It has no mark, and too little of its text is left.
    Unknown,
}

impl TestMessage {
    pub fn new(channel: &Channel) -> Self {
        let random: String = random_id().chars().take(CODE_LENGTH).collect();
        let code = format!("{MARK}{random}");
        let text = format!("This is a test, and needs no answer. {code}");
        Self {
            text: split(&text, channel.prefix.as_deref(), usize::MAX).concat(),
            code,
        }
    }

    pub fn is_echoed_by(&self, item: &Item) -> bool {
        item.text().is_some_and(|text| text.contains(&self.code))
    }

    pub fn recognition(&self, channel: &Channel, echo: &Item) -> Recognition {
        let received = Letters::of(&echo.text().unwrap_or_default());
        if is_from_assistant(channel, echo) {
            Recognition::Marked
        } else if echo.own() == Some(false) {
            Recognition::MarkedAsOther
        } else if Letters::of(&self.text).are_found_in(&received) {
            Recognition::ByText
        } else {
            Recognition::Unknown
        }
    }
}

/// A test is made because the mapping may be wrong, so its echo is known by its text alone. A
/// person's reply that quotes it is not one.
pub(super) fn is_test_message(text: &str) -> bool {
    let is_quote = |line: &str| line.trim_start().starts_with('>');
    text.contains(MARK)
        && text
            .lines()
            .any(|line| line.contains(MARK) && !is_quote(line))
}

#[cfg(test)]
mod tests {
    use super::is_test_message;

    #[test]
    fn a_test_message_is_known_under_a_heading_but_not_in_a_quote() {
        assert!(is_test_message(
            "From Nonna\n\nA test. NonnaclawTest1a2b3c4d\n-- footer"
        ));
        assert!(!is_test_message(
            "It works!\n > A test. NonnaclawTest1a2b3c4d"
        ));
        assert!(!is_test_message("This is a test"));
    }
}
