//! Messages that are for the host, not for an agent.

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

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    New,
    Stop,
    Status,
    Retry,
    Answer { code: String, approve: bool },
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
    let text = simplify(text);
    let text = text.trim();
    let after_trigger = trigger.and_then(|trigger| text.strip_prefix(&simplify(trigger)));
    let mut words = after_trigger
        .unwrap_or(text)
        .split_whitespace()
        .map(bare_word)
        .filter(|word| !word.is_empty());

    let first = words.next()?;
    let Some(second) = words.next() else {
        return parse_one_word(first);
    };
    if words.next().is_some() {
        return None;
    }
    parse_two_words(first, second)
}

fn bare_word(word: &str) -> &str {
    let word = word.trim_matches(IGNORED_AROUND_WORD);
    // Some services put `@` and a bot's name after a command.
    word.split_once('@').map_or(word, |(command, _)| command)
}

fn parse_one_word(word: &str) -> Option<Command> {
    match word {
        "/new" => Some(Command::New),
        "/stop" => Some(Command::Stop),
        "/status" => Some(Command::Status),
        "/retry" => Some(Command::Retry),
        // A code by itself approves.
        code => parse_two_words("approve", code),
    }
}

fn parse_two_words(verb: &str, code: &str) -> Option<Command> {
    let approve = match verb {
        "/approve" | "approve" | "yes" | "ok" => true,
        "/deny" | "deny" | "no" => false,
        _ => return None,
    };
    is_code(code).then(|| Command::Answer {
        code: code.to_uppercase(),
        approve,
    })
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

    #[test]
    fn only_a_whole_message_is_a_command() {
        let answer = |approve| {
            Some(Command::Answer {
                code: "KQ74MZ29".into(),
                approve,
            })
        };
        assert_eq!(parse("@nonna, /stop", Some("@Nonna")), Some(Command::Stop));
        assert_eq!(parse("/new@some_bot", None), Some(Command::New));
        assert_eq!(parse("kq74mz29", None), answer(true));
        assert_eq!(parse("Approve KQ74MZ29.", None), answer(true));
        assert_eq!(parse("no KQ74MZ29", None), answer(false));
        for text in [
            "do not approve KQ74MZ29",
            "KQ74MZ29?",
            "/stop it",
            "tomorrow",
            "approve lunch",
        ] {
            assert_eq!(parse(text, None), None, "{text}");
        }
        assert!(is_code(&approval_code([0, 255, 7, 8, 19, 20, 99, 200])));
    }
}
