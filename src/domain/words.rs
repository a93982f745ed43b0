//! Compares what people type with a known word, however their phones spell it.

use icu_properties::{CodePointMapData, props::LineBreak};
use unicode_normalization::UnicodeNormalization;

use super::text::is_invisible;

/// The invisible characters that do not end a word: the soft hyphen and the joiners.
const INVISIBLE_WITHIN_WORD: [char; 4] = ['\u{ad}', '\u{200c}', '\u{200d}', '\u{2060}'];

/// `text` in lower case, with no invisible characters, and with ordinary characters in place of
/// such forms as full-width letters and no-break spaces.
pub fn simplify(text: &str) -> String {
    fold(text).replace(is_invisible, "")
}

fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfkc().collect::<String>().to_lowercase()
}

/// Whether `text` contains `word` as a whole word, in any spelling that [`simplify`] makes equal.
pub fn mentions(text: &str, word: &str) -> bool {
    // The text keeps its invisible characters, because one may be all that separates two words.
    let text = fold(text);
    let word = simplify(word);
    let Some(first) = word.chars().next() else {
        return false;
    };
    // Every start is tried, because matches may overlap, as "ha ha" does in "aha ha ha".
    text.match_indices(first)
        .any(|(position, _)| is_whole_word_at(&text, position, &word))
}

/// Whether a transcript has `word` in it. Nobody says its signs, such as "@", and a doubled letter
/// cannot be heard in every language.
pub fn mentions_aloud(transcript: &str, word: &str) -> bool {
    let as_heard = |text: &str| {
        let words = fold(text).replace(|character: char| !character.is_alphanumeric(), " ");
        let mut characters: Vec<_> = words.trim().chars().collect();
        characters.dedup();
        String::from_iter(characters)
    };
    mentions(&as_heard(transcript), &as_heard(word))
}

fn is_whole_word_at(text: &str, position: usize, word: &str) -> bool {
    let (before, rest) = text.split_at(position);
    let after = word.chars().try_fold(rest, |rest, character| {
        rest.trim_start_matches(is_invisible)
            .strip_prefix(character)
    });
    let Some(after) = after else {
        return false;
    };
    let before = before.trim_end_matches(INVISIBLE_WITHIN_WORD);
    let after = after.trim_start_matches(INVISIBLE_WITHIN_WORD);
    let starts_a_word = word.starts_with(needs_no_space) || !before.ends_with(continues_word);
    let ends_a_word = word.ends_with(needs_no_space) || !after.starts_with(continues_word);
    starts_a_word && ends_a_word
}

fn continues_word(character: char) -> bool {
    (character.is_alphanumeric() || character == '_') && !needs_no_space(character)
}

/// Whether this is a letter of a script such as Chinese, Japanese or Thai, in which the next word
/// follows with no space. Korean counts too, because it attaches particles to a name.
pub fn needs_no_space(character: char) -> bool {
    character.is_alphabetic()
        && matches!(
            CodePointMapData::<LineBreak>::new().get(character),
            LineBreak::Ideographic
                | LineBreak::ConditionalJapaneseStarter
                | LineBreak::Nonstarter
                | LineBreak::ComplexContext
                | LineBreak::H2
                | LineBreak::H3
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trigger_is_found_however_a_phone_writes_it() {
        for text in [
            "hey @NONNA, bread?",
            "\u{2068}@Nonna\u{2069} bread?",
            "hey\u{200e}@\u{2068}Nonna\u{2069}bread?",
            "\u{200f}@Non\u{200b}na\u{a0}שלום",
            "＠Ｎｏｎｎａ\u{3000}パン",
            "@Nonna你好",
            "你好@Nonna",
            "ねー@Nonnaさん",
            "สวัสดี@Nonnaครับ",
            "@Nonna님",
        ] {
            assert!(mentions(text, "@Nonna"), "{text:?}");
        }
        assert!(mentions("ok小娜pls", "小娜"));
        assert!(mentions("@Rene\u{301}e?", "@Renée"));
        assert!(mentions("@Nonna\u{a0}Pia", "@Nonna Pia"));
    }

    #[test]
    fn a_part_of_a_word_or_of_an_address_is_no_trigger() {
        for text in [
            "@nonnas",
            "pia@nonna.test",
            "josé@nonna.test",
            "ｐｉａ＠ｎｏｎｎａ.test",
            "@nonna\u{ad}s",
            "@nonna\u{300}",
            "@nonna_2",
            "你好@nonnas",
        ] {
            assert!(!mentions(text, "@Nonna"), "{text:?}");
        }
        assert!(!mentions("бабушкам", "бабушка"));
    }
}
