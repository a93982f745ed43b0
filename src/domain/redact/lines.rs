//! Removes secrets from a log, where they may be wrapped, coloured or cut short.
//!
//! A wrapped secret starts anywhere in a line and breaks off. Each next line goes on with it at the
//! start of some word. Whatever else is on those lines, such as other columns, does not matter.

use std::{collections::BTreeSet, ops::Range};

use anstream::adapter::strip_str;

use super::secrets::{MIN_SECRET_BYTES, REPLACEMENT, with_spellings};

const ELLIPSES: [&str; 2] = ["…", "..."];

/// The start of a secret that is this long and ends a line is redacted, even if it is plain words.
const MIN_START_AT_LINE_END_BYTES: usize = 10;

/// A random-looking word that is this long is redacted if any secret contains it.
const MIN_INNER_WORD_BYTES: usize = 8;

/// Redacts one stream of lines.
#[derive(Default)]
pub struct LineRedactor {
    /// What is missing of each secret that may have broken off in the last line.
    missing: BTreeSet<String>,
}

/// A place in a line that matches the start of a secret, or the start of what was missing of one.
struct Piece<'a> {
    range: Range<usize>,
    /// The text whose start it matches.
    expected: &'a str,
    /// What is still missing after it.
    missing: &'a str,
    continues_previous_line: bool,
}

impl LineRedactor {
    /// Returns the lines of `text` that are not blank, without secrets or a terminal's escape
    /// sequences. Pass all the lines that have come, because a short piece of a secret can only be
    /// told from ordinary text by the line after it.
    pub fn redact(&mut self, text: &str) -> Vec<String> {
        with_spellings(|secrets| self.redact_secrets(text, secrets))
    }

    fn redact_secrets(&mut self, text: &str, secrets: &BTreeSet<String>) -> Vec<String> {
        let mut lines: Vec<_> = text
            .lines()
            .map(|line| strip_str(line).to_string())
            .collect();
        lines.retain(|line| !line.trim().is_empty());

        // Going forwards, this finds what each line would hold if it went on with a secret.
        let mut missing: BTreeSet<&str> = self.missing.iter().map(String::as_str).collect();
        let mut missing_before_line = Vec::new();
        for line in &lines {
            let missing_after = pieces(line, secrets, &missing)
                .map(|piece| piece.missing)
                .collect();
            missing_before_line.push(missing);
            missing = missing_after;
        }

        // Going backwards, each piece of a secret confirms the piece that it continues.
        let mut continued_below = BTreeSet::new();
        for (line, missing) in lines.iter_mut().zip(&missing_before_line).rev() {
            let mut ranges = inner_words(line, secrets);
            ranges.extend(ends_after_ellipsis(line, secrets));
            let mut continued_here = BTreeSet::new();
            for piece in pieces(line, secrets, missing) {
                if continued_below.contains(piece.missing) || piece.is_secret_by_itself(line) {
                    if piece.continues_previous_line {
                        continued_here.insert(piece.expected);
                    }
                    ranges.push(piece.range);
                }
            }
            continued_below = continued_here;
            *line = replace_ranges(line, ranges);
        }
        self.missing = missing.into_iter().map(String::from).collect();
        lines
    }
}

impl Piece<'_> {
    fn is_secret_by_itself(&self, line: &str) -> bool {
        if self.missing.is_empty() {
            return true;
        }
        let text = &line[self.range.clone()];
        let after = &line[self.range.end..];
        if after.trim().is_empty() && text.len() >= MIN_START_AT_LINE_END_BYTES {
            return true;
        }
        let is_cut_short = ELLIPSES.iter().any(|ellipsis| after.starts_with(ellipsis));
        text.len() >= MIN_SECRET_BYTES
            && (self.continues_previous_line || is_cut_short || looks_random(text))
    }
}

fn pieces<'a>(
    line: &str,
    secrets: &'a BTreeSet<String>,
    missing: &BTreeSet<&'a str>,
) -> impl Iterator<Item = Piece<'a>> {
    let starts = secrets
        .iter()
        .flat_map(|secret| pieces_of(secret, line, false));
    let continuations = missing
        .iter()
        .flat_map(|missing| pieces_of(missing, line, true))
        .filter(|piece| !line[..piece.range.start].ends_with(char::is_alphanumeric));
    starts.chain(continuations)
}

/// The places where `line` has all of `expected`, or a start of it that no letter or digit follows.
fn pieces_of<'a>(
    expected: &'a str,
    line: &str,
    continues_previous_line: bool,
) -> impl Iterator<Item = Piece<'a>> {
    let first = expected.chars().next();
    let starts = first
        .into_iter()
        .flat_map(|first| line.match_indices(first));
    starts.filter_map(move |(start, _)| {
        let pairs = expected.bytes().zip(line[start..].bytes());
        let equal_bytes = pairs.take_while(|(left, right)| left == right).count();
        let (matched, missing) = expected.split_at(expected.floor_char_boundary(equal_bytes));
        let end = start + matched.trim_end().len();
        // Wrapping drops the white space at which it breaks a line.
        let missing = missing.trim_start();
        let is_piece = missing.is_empty() || !line[end..].starts_with(char::is_alphanumeric);
        is_piece.then_some(Piece {
            range: start..end,
            expected,
            missing,
            continues_previous_line,
        })
    })
}

/// The words that come from within a secret whose start may be nowhere to be seen.
fn inner_words(line: &str, secrets: &BTreeSet<String>) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for part in line.split_inclusive(|character: char| !character.is_alphanumeric()) {
        let word = part.trim_end_matches(|character: char| !character.is_alphanumeric());
        if word.len() >= MIN_INNER_WORD_BYTES
            && looks_random(word)
            && secrets.iter().any(|secret| secret.contains(word))
        {
            ranges.push(start..start + word.len());
        }
        start += part.len();
    }
    ranges
}

/// The ends of the secrets whose start or middle was cut out.
fn ends_after_ellipsis(line: &str, secrets: &BTreeSet<String>) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for (position, ellipsis) in ELLIPSES.iter().flat_map(|dots| line.match_indices(dots)) {
        let start = position + ellipsis.len();
        let after = &line[start..];
        let head = &after[..after.ceil_char_boundary(MIN_SECRET_BYTES)];
        if head.len() < MIN_SECRET_BYTES {
            continue;
        }
        for secret in secrets {
            let mut ends = secret.match_indices(head).map(|(from, _)| &secret[from..]);
            if let Some(end) = ends.find(|end| after.starts_with(end)) {
                ranges.push(start..start + end.len());
            }
        }
    }
    ranges
}

/// Whether `text` has a digit, or a capital right after a small letter, as ordinary words do not.
fn looks_random(text: &str) -> bool {
    let mut pairs = text.chars().zip(text.chars().skip(1));
    text.contains(|character: char| character.is_ascii_digit())
        || pairs.any(|(first, second)| first.is_lowercase() && second.is_uppercase())
}

/// Ranges that overlap are replaced as one.
fn replace_ranges(line: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let mut redacted = String::new();
    let mut position = 0;
    for range in ranges {
        if range.start >= position {
            redacted += &line[position..range.start];
            redacted += REPLACEMENT;
        }
        position = position.max(range.end);
    }
    redacted + &line[position..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "7000000001:AAFmadeUpMadeUp-0123456789_abcdefXYZ";

    /// The log after each of `reads` has been redacted in turn.
    fn redacted(reads: &[&str]) -> String {
        let secrets = [
            TOKEN,
            "hunter",
            "token-of-mine",
            "correct horse battery",
            "https://hooks.example.org/services/Zq81madeUp",
        ];
        let secrets = secrets.map(String::from).into();
        let mut redactor = LineRedactor::default();
        let lines = reads
            .iter()
            .flat_map(|text| redactor.redact_secrets(text, &secrets));
        lines.collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_secret_is_removed_whole_wherever_it_is_wrapped() {
        for first in 1..TOKEN.len() - 1 {
            for second in first + 1..TOKEN.len() {
                let log = |start: &str, middle: &str, end: &str| {
                    format!("INFO /bot{start} client.py:45\n   │ {middle} │\n     {end}/getMe")
                };
                let wrapped = log(&TOKEN[..first], &TOKEN[first..second], &TOKEN[second..]);
                let expected = log(REPLACEMENT, REPLACEMENT, REPLACEMENT);
                assert_eq!(redacted(&[&wrapped]), expected, "{wrapped}");
            }
        }
    }

    #[test]
    fn a_secret_is_removed_when_it_is_coloured_cut_short_or_in_separate_reads() {
        let cases: [(&[&str], &str); 9] = [
            (&["a \x1b[1mhun\x1b[0mter b"], "a # b"),
            (&["is hun\r\n\r\n  ter."], "is #\n  #."),
            (&["correct horse   a.py:1\n battery"], "#   a.py:1\n #"),
            (&["'bot7000000001:AAFmad…' │"], "'bot#…' │"),
            (&["'token-of...bcdefXYZ'"], "'#...#'"),
            (&["…89_abcdefXYZ/getMe"], "…#/getMe"),
            (&["got FmadeUpMad there"], "got # there"),
            (
                &["7000000001:AAFmadeUpMadeUp-0123456789_", "abcdefXY", "Z"],
                "#\n#\n#",
            ),
            (&["is correct horse", "battery"], "is #\n#"),
        ];
        for (reads, expected) in cases {
            assert_eq!(redacted(reads), expected.replace('#', REPLACEMENT));
        }
    }

    #[test]
    fn ordinary_text_that_resembles_a_secret_stays() {
        let log = "the token is correct\nno battery, 7000 left\nrefreshing the token...\n\
                   GET https://hooks.example.org/status 200\nservices on a hunt\nterms: 小娜…é";
        assert_eq!(redacted(&[log]), log);
    }
}
