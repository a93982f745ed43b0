//! Messages that are for the host, not for an agent.

const LETTERS: &[u8] = b"BCDFGHJKMNPQRSTVWXZ";
const DIGITS: &[u8] = b"23456789";

/// An approval code looks like `KQ74MZ29`, which nothing else that people type alone does.
const CODE: [&[u8]; 8] = [
    LETTERS, LETTERS, DIGITS, DIGITS, LETTERS, LETTERS, DIGITS, DIGITS,
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    New,
    Stop,
    Status,
    Answer { code: String, approve: bool },
}

pub fn approval_code(random: [u8; 8]) -> String {
    CODE.iter()
        .zip(random)
        .map(|(alphabet, byte)| char::from(alphabet[usize::from(byte) % alphabet.len()]))
        .collect()
}

fn is_code(word: &str) -> bool {
    word.len() == CODE.len()
        && word
            .bytes()
            .zip(CODE)
            .all(|(byte, alphabet)| alphabet.contains(&byte.to_ascii_uppercase()))
}

/// Reads a whole message as a command. It may start with the group's trigger.
pub fn parse(text: &str, trigger: Option<&str>) -> Option<Command> {
    let text = text.trim();
    let addressed = trigger.and_then(|word| {
        text.split_at_checked(word.len())
            .filter(|(head, _)| head.eq_ignore_ascii_case(word))
    });
    let text = addressed.map_or(text, |(_, rest)| rest);
    let words = text
        .split_whitespace()
        .map(|word| word.trim_matches(['.', ',', ':', '!', '`', '*', '"']));
    // Some services put a bot's name after a command.
    let words = words.map(|word| word.split('@').next().unwrap_or(word).to_lowercase());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).take(3).collect();
    let answer = |code: &str, approve| {
        is_code(code).then(|| Command::Answer {
            code: code.to_uppercase(),
            approve,
        })
    };
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["/new"] => Some(Command::New),
        ["/stop"] => Some(Command::Stop),
        ["/status"] => Some(Command::Status),
        [code] | ["/approve" | "approve" | "yes" | "ok", code] => answer(code, true),
        ["/deny" | "deny" | "no", code] => answer(code, false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
