//! Messages that are for the host, not for an agent.

use std::ops::RangeInclusive;

use crate::domain::words::simplify;

const LETTERS: &[u8] = b"BCDFGHJKMNPQRSTVWXZ";
const DIGITS: &[u8] = b"23456789";

/// The alphabet for each position of an approval code. A code looks like `KQ74MZ29`, and so like
/// nothing else that people send as a whole message.
const CODE_ALPHABETS: [&[u8]; 8] = [
    LETTERS, LETTERS, DIGITS, DIGITS, LETTERS, LETTERS, DIGITS, DIGITS,
];

/// Punctuation and Markdown that is ignored around a word.
const IGNORED_AROUND_WORD: [char; 12] =
    ['.', ',', ':', '!', '`', '*', '"', '“', '”', '。', '、', '،'];

const YES: [&str; 10] = [
    "/approve", "approve", "yes", "ok", "okay", "sì", "sí", "ja", "oui", "👍",
];
const NO: [&str; 6] = ["/deny", "deny", "no", "nein", "non", "👎"];

/// These also start sentences that mean yes.
const NO_IN_A_SENTENCE: [&str; 2] = ["no", "non"];

const SKIN_TONES: RangeInclusive<char> = '\u{1f3fb}'..='\u{1f3ff}';

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Help,
    New,
    Stop,
    Status,
    Retry,
    Answer { code: String, decision: Decision },
}

/// An admin's answer to a request for approval.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Approve,
    /// The reason is for the agent, and may be empty.
    Deny {
        reason: String,
    },
}

impl Decision {
    /// The text that [`parse`] reads as this answer to the request with `code`.
    pub fn as_command(&self, code: &str) -> String {
        match self {
            Self::Approve => format!("approve {code}"),
            Self::Deny { reason } => format!("deny {code} {reason}"),
        }
    }
}

pub fn approval_code(random: [u8; 8]) -> String {
    CODE_ALPHABETS
        .iter()
        .zip(random)
        .map(|(alphabet, byte)| char::from(alphabet[usize::from(byte) % alphabet.len()]))
        .collect()
}

fn is_code(word: &str) -> bool {
    if word.len() != CODE_ALPHABETS.len() {
        return false;
    }
    word.bytes()
        .zip(CODE_ALPHABETS)
        .all(|(byte, alphabet)| alphabet.contains(&byte.to_ascii_uppercase()))
}

/// Reads a whole message as a command. It may start with the group's trigger.
pub fn parse(text: &str, trigger: Option<&str>) -> Option<Command> {
    match &first_words(text, trigger)[..] {
        [word] => parse_one_word(word),
        [verb, code, rest @ ..] if is_code(code) => Some(Command::Answer {
            code: code.to_uppercase(),
            decision: decide(verb, !rest.is_empty(), || words_after(text, code))?,
        }),
        _ => None,
    }
}

/// Reads a reply to a request for approval as an answer to it.
pub fn parse_reply(text: &str, trigger: Option<&str>) -> Option<Decision> {
    let words = first_words(text, trigger);
    let (verb, rest) = words.split_first()?;
    // "No problem" is not a denial, so a reason must be set apart.
    let is_plain_word = NO_IN_A_SENTENCE.contains(&verb.as_str());
    if is_plain_word && !rest.is_empty() && !is_set_apart(text, verb) {
        return None;
    }
    decide(verb, !rest.is_empty(), || words_after(text, verb))
}

/// Whether punctuation or a new line follows the first `word` in `text`.
fn is_set_apart(text: &str, word: &str) -> bool {
    let simplified = text.lines().map(simplify).collect::<Vec<_>>().join("\n");
    let mut followers = simplified.match_indices(word).filter_map(|(start, _)| {
        let after = &simplified[start + word.len()..];
        let is_whole = !simplified[..start].ends_with(char::is_alphanumeric)
            && !after.starts_with(char::is_alphanumeric);
        is_whole.then_some(after.trim_start_matches([' ', '*']))
    });
    followers
        .next()
        .is_some_and(|after| !after.starts_with(char::is_alphanumeric))
}

/// A yes with more words may have a condition, so it approves nothing.
fn decide(verb: &str, has_more_words: bool, reason: impl FnOnce() -> String) -> Option<Decision> {
    if NO.contains(&verb) {
        return Some(Decision::Deny { reason: reason() });
    }
    (YES.contains(&verb) && !has_more_words).then_some(Decision::Approve)
}

/// Up to three words after any trigger, simplified.
fn first_words(text: &str, trigger: Option<&str>) -> Vec<String> {
    let text = simplify(text);
    let text = text.trim();
    let after_trigger = trigger.and_then(|trigger| text.strip_prefix(&simplify(trigger)));
    let words = after_trigger
        .unwrap_or(text)
        .split_whitespace()
        .map(bare_word);
    let words = words.filter(|word| !word.is_empty());
    words.take(3).map(String::from).collect()
}

/// What follows a simplified word in `text`, as it was written.
fn words_after(text: &str, word: &str) -> String {
    let words = text.split_whitespace();
    let from_word = words.skip_while(|written| bare_word(&simplify(written)) != word);
    from_word.skip(1).collect::<Vec<_>>().join(" ")
}

fn bare_word(word: &str) -> &str {
    let word = word.trim_matches(IGNORED_AROUND_WORD);
    let word = word.trim_end_matches(|character| SKIN_TONES.contains(&character));
    // Some services put `@` and a bot's name after a command.
    word.split_once('@').map_or(word, |(command, _)| command)
}

fn parse_one_word(word: &str) -> Option<Command> {
    match word {
        "/help" => Some(Command::Help),
        "/new" => Some(Command::New),
        "/stop" => Some(Command::Stop),
        "/status" => Some(Command::Status),
        "/retry" => Some(Command::Retry),
        // A code by itself approves.
        code => is_code(code).then(|| Command::Answer {
            code: code.to_uppercase(),
            decision: Decision::Approve,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_read_however_a_phone_writes_it() {
        for text in [
            "\u{200f}/stop\u{200e}",
            "\u{2068}@Nonna\u{2069} /stop",
            "\u{feff} @\u{2068}Nonna\u{2069}\u{a0}/st\u{200b}op",
            "\u{202a}/stop\u{202c}",
            "＠Ｎｏｎｎａ、／ｓｔｏｐ。",
        ] {
            assert_eq!(parse(text, Some("@Nonna")), Some(Command::Stop), "{text:?}");
        }
        for text in [
            "ｎｏ\u{3000}ＫＱ７４ＭＺ２９",
            "no\u{202f}\u{2066}KQ74\u{2060}MZ29\u{2069}",
        ] {
            assert_eq!(parse(text, None), parse("no KQ74MZ29", None), "{text:?}");
        }
        assert_eq!(parse("/Retry", None), Some(Command::Retry));
    }

    fn denial(reason: &str) -> Decision {
        Decision::Deny {
            reason: reason.into(),
        }
    }

    #[test]
    fn only_a_bare_yes_approves_and_a_no_keeps_its_reason() {
        for text in ["Yes!", "@Nonna ok", "Sì", "👍", "👍🏽", "👍\u{fe0f}"] {
            assert_eq!(
                parse_reply(text, Some("@Nonna")),
                Some(Decision::Approve),
                "{text}"
            );
        }
        for text in [
            "No, too DEAR",
            "no\ntoo DEAR",
            "@Nonna non. too DEAR",
            "deny too DEAR",
        ] {
            let decision = parse_reply(text, Some("@Nonna"));
            assert_eq!(decision, Some(denial("too DEAR")), "{text}");
        }
        for text in [
            "yes, but only two",
            "yes?",
            "what is this",
            "no problem, go ahead",
            "Non c'è problema",
            "",
        ] {
            assert_eq!(parse_reply(text, None), None, "{text}");
        }
    }

    #[test]
    fn the_end_of_the_trigger_is_not_taken_for_a_no() {
        let reply = |text| parse_reply(text, Some("@Bruno"));
        assert_eq!(reply("@Bruno, no problem"), None);
        assert_eq!(reply("@Bruno no, too late"), Some(denial("too late")));
    }

    #[test]
    fn only_a_whole_message_is_a_command() {
        let answer = |decision| {
            Some(Command::Answer {
                code: "KQ74MZ29".into(),
                decision,
            })
        };
        assert_eq!(parse("@nonna, /stop", Some("@Nonna")), Some(Command::Stop));
        assert_eq!(parse("/new@some_bot", None), Some(Command::New));
        assert_eq!(parse("kq74mz29", None), answer(Decision::Approve));
        assert_eq!(parse("Approve KQ74MZ29.", None), answer(Decision::Approve));
        assert_eq!(parse("no KQ74MZ29", None), answer(denial("")));
        assert_eq!(
            parse("Deny kq74mz29: Turin, not Milan", None),
            answer(denial("Turin, not Milan"))
        );
        for text in [
            "do not approve KQ74MZ29",
            "KQ74MZ29?",
            "approve KQ74MZ29 if it is cheap",
            "/stop it",
            "tomorrow",
            "approve lunch",
        ] {
            assert_eq!(parse(text, None), None, "{text}");
        }
        assert!(is_code(&approval_code([0, 255, 7, 8, 19, 20, 99, 200])));
    }
}
