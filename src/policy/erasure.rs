//! What `forget` erases.

use std::sync::LazyLock;

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use regex::Regex;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

const MAX_TEXT_CHARACTERS: usize = 500;

/// How a prompt, or a result of `recall`, gives a local time. It may have been escaped for JSON.
static TIME_MARK: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#" (?:now|time|due)=\\*"[A-Z][a-z]{2} ([0-9-]{10} [0-9:]{5})\\*""#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// What our prompts and archives put around the words that were said.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = [
        r#"<chat (?:now|id)=\\*"[^>]*>"#,
        r#"<message sender=\\*"[^"]*"(?: name=)?"#,
        r#" (?:context|spoken|follow-up)=\\*"true\\*""#,
        "</chat>|</message>",
        r"(?m:^# Archived [0-9-]{10} [0-9:]{5} \S+$|^## User$|^## Assistant$)",
        TIME_MARK.as_str(),
    ];
    Regex::new(&pattern.join("|")).expect("the pattern is valid")
});

/// The keys of our own JSON whose values are not part of a message, and so are never matched.
const METADATA_KEYS: [&str; 8] = [
    "asked_by",
    "chat",
    "id",
    "remote_id",
    "role",
    "timezone",
    "type",
    "when",
];

/// Direction marks, zero-width characters and soft hyphens.
const INVISIBLE: &str = r"[\u{ad}\u{200b}-\u{200f}\u{202a}-\u{202e}\u{2066}-\u{2069}]*";

/// From an ASCII character to its full-width form.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;

#[derive(Clone)]
pub enum Erasure {
    /// All that holds a text.
    Matching(Regex),
    /// All that is older, or that quotes an older message. The zone is that of the prompts.
    Before(Timestamp, TimeZone),
}

/// The times of the messages that a prompt or a transcript holds.
pub fn times_in(text: &str) -> impl Iterator<Item = DateTime> {
    let marks = TIME_MARK.captures_iter(text);
    marks.filter_map(|mark| mark[1].parse().ok())
}

impl Erasure {
    /// The text is found in any case and width, across line breaks, and however often it has been
    /// escaped for JSON or for a prompt.
    pub fn matching(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the text to match is empty".into());
        }
        if text.chars().count() > MAX_TEXT_CHARACTERS {
            return Err(format!(
                "the text to match is longer than the limit of {MAX_TEXT_CHARACTERS} characters"
            ));
        }
        let folded = String::from_iter(text.nfkc()).to_lowercase();
        // Keyboards type some marks in another order than the normal form has them.
        let as_typed = text.to_owned();
        let normal = String::from_iter(text.nfc());
        let mut spellings = vec![as_typed, normal, folded.replace("ss", "ß")];
        spellings.dedup();
        let patterns = Vec::from_iter(spellings.iter().map(|it| pattern_of_text(it)));
        let pattern = format!("(?i){}", patterns.join("|"));
        let pattern = Regex::new(&pattern).map_err(|error| error.to_string())?;
        Ok(Self::Matching(pattern))
    }

    /// Whether a text is to be erased. `time` is its own, if its age is to count.
    pub fn covers(&self, time: Option<Timestamp>, text: &str) -> bool {
        match self {
            Self::Matching(pattern) => is_said_in(pattern, text),
            Self::Before(cutoff, zone) => {
                time.is_some_and(|time| time < *cutoff)
                    || times_in(text).any(|quoted| quoted < zone.to_datetime(*cutoff))
            }
        }
    }

    /// As [`Self::covers`], for our own JSON. Its keys and its metadata are not matched.
    pub fn covers_json(&self, time: Option<Timestamp>, json: &str) -> bool {
        if !self.covers(time, json) {
            return false;
        }
        match (self, serde_json::from_str(json)) {
            (Self::Matching(pattern), Ok(value)) => is_in_values(pattern, &value),
            _ => true,
        }
    }

    /// `text` without the lines that a match touches.
    pub fn without_lines(&self, text: &str) -> String {
        let mut text = text.to_owned();
        while let Self::Matching(pattern) = self
            && let Some(found) = pattern.find(&text)
        {
            let before = text[..found.start()].rfind('\n');
            let after = text[found.end()..].find('\n');
            let start = before.map_or(0, |position| position + 1);
            let end = after.map_or(text.len(), |distance| found.end() + distance + 1);
            text.replace_range(start..end, "");
        }
        text
    }
}

fn is_said_in(pattern: &Regex, text: &str) -> bool {
    pattern.is_match(text) && pattern.is_match(&MARKUP.replace_all(text, "\0"))
}

fn is_in_values(pattern: &Regex, value: &Value) -> bool {
    match value {
        Value::String(text) => is_said_in(pattern, text),
        Value::Array(items) => items.iter().any(|item| is_in_values(pattern, item)),
        // A model wrote all of a call's arguments, so their keys are matched too.
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            (!METADATA_KEYS.contains(&key.as_str()) && is_in_values(pattern, field))
                || (key == "arguments" && pattern.is_match(&field.to_string()))
        }),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn pattern_of_text(text: &str) -> String {
    let word_pattern = |word: &str| Vec::from_iter(word.chars().map(pattern_of)).join(INVISIBLE);
    let words = Vec::from_iter(text.split_whitespace().map(word_pattern));
    words.join(&format!(r"(?:{INVISIBLE}(?:\s|\\+[nrt]))+{INVISIBLE}"))
}

/// Matches each way in which a character is stored.
fn pattern_of(character: char) -> String {
    let plain = regex::escape(&character.to_string());
    match character {
        '&' => "&(?:amp;)*".into(),
        '<' => "(?:<|&(?:amp;)*lt;)".into(),
        '>' => "(?:>|&(?:amp;)*gt;)".into(),
        '"' => r#"(?:\\*"|&(?:amp;)*quot;)"#.into(),
        '\\' => r"\\+".into(),
        '/' => r"\\*/".into(),
        '!'..='~' => {
            let full_width = u32::from(character) + FULL_WIDTH_OFFSET;
            format!(r"[{plain}\u{{{full_width:x}}}]")
        }
        _ if character.is_ascii() => plain,
        _ => {
            let decomposed = regex::escape(&String::from_iter(std::iter::once(character).nfd()));
            let in_capitals = regex::escape(&character.to_uppercase().to_string());
            let mut spellings = vec![plain, decomposed, in_capitals];
            if character <= '\u{ff}' {
                // This is what is read from a file in an older encoding.
                spellings.push(char::REPLACEMENT_CHARACTER.into());
            }
            for cased in character.to_lowercase().chain(character.to_uppercase()) {
                let units = cased.encode_utf16(&mut [0; 2]).to_vec();
                spellings.push(
                    units
                        .iter()
                        .map(|unit| format!(r"\\+u{unit:04x}"))
                        .collect(),
                );
            }
            format!("(?:{})", spellings.join("|"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_however_it_was_escaped() {
        let erasure = Erasure::matching("café \"A&B\" <1.5>").unwrap();
        for stored in [
            "at CAFÉ\n\"a&b\"  <1.5>!",
            "cafe\u{301} &quot;A&amp;B&quot; &lt;1.5&gt;",
            r#"{"text":"caf\\u00C9\\n\\\"A&B\\\" <1.5>"}"#,
        ] {
            assert!(erasure.covers(None, stored), "{stored}");
        }
        assert!(!erasure.covers(None, "café \"A&B\" <105>"));
    }

    #[test]
    fn a_text_is_found_however_it_was_typed() {
        for (text, stored) in [
            ("8842", "门禁是８８４２号"),
            ("８８４２", "8842"),
            ("STRASSE 7", "Straße 7"),
            ("Straße 7", "strasse 7"),
            ("+39 333", "\u{202a}+\u{200e}39\u{202c} 333"),
            ("Grün99", "Gr\u{fffd}n99"),
            ("m² [a-z]^", "M² [A-Z]^"),
        ] {
            let erasure = Erasure::matching(text).unwrap();
            assert!(erasure.covers(None, stored), "{text}");
        }
        assert!(Erasure::matching(&"è².".repeat(166)).is_ok());
    }

    #[test]
    fn our_own_markup_is_not_matched() {
        let archived = "# Archived 2027-01-03 17:15 CET\n\n## User\n\
            <chat now=\"Sun 2027-01-03 17:15\" id=\"a:b\" zone=\"Europe/Rome\">\n\
            <message sender=\"2027\" name=\"Pia\" time=\"Sun 2027-01-03 17:10\">hi</message>\n</chat>";
        let (_, prompt) = archived.split_once("## User\n").unwrap();
        let json = serde_json::json!({"role": "user", "text": prompt, "when": "at 2027-02-01"});
        for text in ["2027", "Rome", "user", "message", "Pia", "hi"] {
            let erasure = Erasure::matching(text).unwrap();
            let is_said = ["Pia", "hi"].contains(&text);
            assert_eq!(erasure.covers(None, archived), is_said, "{text}");
            assert_eq!(erasure.covers_json(None, &json.to_string()), is_said);
        }
    }

    #[test]
    fn a_new_text_that_quotes_an_old_message_is_old() {
        let erasure = Erasure::Before("2027-03-01T00:00Z".parse().unwrap(), TimeZone::UTC);
        let quote = |time| format!(r#"{{"output":"<message time=\"Sun {time}\">hi"}}"#);
        assert!(erasure.covers_json(None, &quote("2027-02-28 23:59")));
        assert!(!erasure.covers_json(None, &quote("2027-03-01 00:00")));
        assert!(!erasure.covers(None, "see you on Sun 2027-02-28 23:59"));
    }

    #[test]
    fn our_own_keys_are_not_matched() {
        let erasure = Erasure::matching("text").unwrap();
        assert!(!erasure.covers_json(None, r#"{"text": "hello"}"#));
        assert!(erasure.covers_json(None, r#"{"text": "a text"}"#));
        assert!(erasure.covers_json(None, r#"[{"arguments": {"text": 1}}]"#));
    }

    #[test]
    fn each_line_that_a_match_touches_goes() {
        let erasure = Erasure::matching("pin 47").unwrap();
        assert_eq!(
            erasure.without_lines("a\nthe PIN\n4711\nb\npin 47"),
            "a\nb\n"
        );
    }
}
