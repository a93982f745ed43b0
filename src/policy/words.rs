//! Splits a text into the words that a search compares.
//!
//! A text's language is not known, so each word gets its stem in every language that we support.
//! Two words match if they share a stem.

use frostem::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::domain::words::{needs_no_space, simplify};

/// Each language's stemmer, and the code of its list of stop words.
const LANGUAGES: [(Algorithm, &str); 3] = [
    (Algorithm::English, "en"),
    (Algorithm::Italian, "it"),
    (Algorithm::German, "de"),
];

/// The rest of a longer word, such as a key or encoded data, is not compared.
const MAX_WORD_CHARACTERS: usize = 40;

const HEAD_CHARACTERS: usize = 5;
const MIN_ROOT_CHARACTERS: usize = 3;

/// A word in lower case, with no accents. In a script without spaces, each character counts as a
/// word, and so does each pair of neighbours.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Word {
    pub text: String,
    /// There is at least one, and no two are equal.
    pub stems: Vec<String>,
}

impl Word {
    pub fn new(text: String) -> Self {
        let mut stems = Vec::new();
        if text.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            let stem = |(algorithm, _)| Stemmer::new(algorithm).stem(&text).into_owned();
            stems.extend(LANGUAGES.map(stem));
            stems.extend(root_of_participle(&text).map(String::from));
            stems.sort();
            stems.dedup();
        } else {
            stems.push(text.clone());
        }
        Self { text, stems }
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.stems.iter().any(|stem| other.stems.contains(stem))
    }

    /// Whether it matches the word with this text, which is as [`split`] gives it.
    pub fn matches_text(&self, text: &str) -> bool {
        // Stemming is slow, and keeps the first letter of all but participles.
        let first_letter = |text: &str| text.chars().next();
        let starts = [Some(text), root_of_participle(text)].map(|it| it.and_then(first_letter));
        let mut stems = self.stems.iter();
        stems.any(|stem| starts.contains(&first_letter(stem)))
            && self.matches(&Self::new(text.into()))
    }

    /// The first letters of a long word. Compounds share them, as do a word's forms in most
    /// languages that have no stemmer here.
    pub fn head(&self) -> Option<&str> {
        let (position, last) = self.text.char_indices().nth(HEAD_CHARACTERS - 1)?;
        let head = &self.text[..position + last.len_utf8()];
        (!head.contains(char::is_numeric)).then_some(head)
    }
}

/// The German stemmer leaves the start of "gekauft" in place.
fn root_of_participle(word: &str) -> Option<&str> {
    let rest = word.strip_prefix("ge")?;
    let mut endings = ["et", "t", "en"].into_iter();
    let root = endings.find_map(|ending| rest.strip_suffix(ending))?;
    (root.len() >= MIN_ROOT_CHARACTERS).then_some(root)
}

pub fn words(text: &str) -> Vec<Word> {
    split(text).into_iter().map(Word::new).collect()
}

/// The distinct words of a query, without those that say nothing, unless no other is left.
pub fn query_words(query: &str) -> Vec<Word> {
    let all = split(query);
    // "war" and "die" say nothing only in German, so just the list that fits best is used.
    let lists = LANGUAGES.map(|(_, code)| {
        let list = stop_words::get(code).iter();
        Vec::from_iter(list.map(|word| without_accents(word)))
    });
    let count_in = |list: &&Vec<String>| all.iter().filter(|word| list.contains(word)).count();
    let best_list = lists.iter().rev().max_by_key(count_in);
    let says_nothing = |word: &String| best_list.is_some_and(|list| list.contains(word));
    let keeps_all = all.iter().all(says_nothing);

    let mut kept: Vec<Word> = Vec::new();
    for word in all.iter().filter(|word| keeps_all || !says_nothing(word)) {
        let word = Word::new(word.clone());
        if !kept.iter().any(|earlier| earlier.matches(&word)) {
            kept.push(word);
        }
    }
    kept
}

/// The text of each word, in order.
pub fn split(text: &str) -> Vec<String> {
    let is_in_word = |character: char| character.is_alphanumeric() || is_combining_mark(character);
    let mut words = Vec::new();
    // Unicode's tables are slow, and most words do not need them.
    let pieces = text.split_ascii_whitespace();
    let simplified = Vec::from_iter(pieces.map(|piece| without_accents(&simplify(piece))));
    let runs = simplified
        .iter()
        .flat_map(|piece| piece.split(|it| !is_in_word(it)));
    for run in runs {
        let characters: Vec<char> = run.chars().collect();
        for part in characters.chunk_by(|one, next| is_unspaced(*one) == is_unspaced(*next)) {
            if is_unspaced(part[0]) {
                let singles_and_pairs = part.windows(1).chain(part.windows(2));
                words.extend(singles_and_pairs.map(String::from_iter));
            } else {
                words.push(part.iter().take(MAX_WORD_CHARACTERS).collect());
            }
        }
    }
    words
}

fn is_unspaced(character: char) -> bool {
    !character.is_ascii() && needs_no_space(character)
}

/// `text` must be in lower case. The marks of other scripts than Latin, Greek and Cyrillic stay.
pub fn without_accents(text: &str) -> String {
    if text.is_ascii() {
        return text.into();
    }
    let is_accent = |character: &char| ('\u{300}'..='\u{36f}').contains(character);
    let plain: String = text.nfd().filter(|part| !is_accent(part)).nfc().collect();
    plain.replace('ß', "ss")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(words: Vec<Word>) -> Vec<String> {
        words.into_iter().map(|word| word.text).collect()
    }

    #[test]
    fn the_forms_of_a_word_match() {
        for (one, other) in [
            ("baked", "Baking"),
            ("pastiglie", "pastiglia"),
            ("prenotato", "prenotare"),
            ("città", "CITTA"),
            ("Häuser", "Haus"),
            ("gekauft", "kaufen"),
            ("gearbeitet", "Arbeit"),
            ("Müller", "Mueller"),
            ("Straße", "strassen"),
            ("cafe\u{301}", "ｃａｆé"),
        ] {
            assert!(words(one)[0].matches(&words(other)[0]), "{one} {other}");
            assert!(words(one)[0].matches_text(&split(other)[0]), "{one}");
            assert!(words(other)[0].matches_text(&split(one)[0]), "{other}");
        }
        assert!(!words("cat")[0].matches(&words("car")[0]));
    }

    #[test]
    fn a_script_without_spaces_gives_characters_and_pairs() {
        assert_eq!(
            split("吃药ok，l'ora"),
            ["吃", "药", "吃药", "ok", "l", "ora"]
        );
    }

    #[test]
    fn a_query_loses_only_the_stop_words_of_its_own_language() {
        assert_eq!(texts(query_words("When was the war?")), ["war"]);
        assert_eq!(texts(query_words("Wo war die Brille?")), ["brille"]);
        assert_eq!(texts(query_words("Dov'è il gatto, i gatti")), ["gatto"]);
        assert_eq!(texts(query_words("The Who")), ["the", "who"]);
    }
}
