//! Ranks tools by how well their words match a query, with BM25 over several fields.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::LazyLock,
};

use serde_json::Value;

use super::synonyms::{ACTIONS, QUESTION_WORDS, THINGS};
use crate::{
    domain::text::clip,
    policy::words::{Word, query_words, split, words},
};

/// What a word counts for in a tool's name, in the first sentence of its description, in all of
/// that, and in its arguments.
const FIELD_WEIGHTS: [f64; 4] = [2.0, 2.0, 1.0, 0.3];
const NAME_FIELD: usize = 0;

/// The rest of a longer field is not searched.
const MAX_FIELD_BYTES: usize = 2000;

/// BM25's `k1` and `b`.
const SATURATION: f64 = 1.2;
const LENGTH_PENALTY: f64 = 0.5;

const ACTION_WEIGHT: f64 = 0.6;
const ACTION_SYNONYM_WEIGHT: f64 = 0.7;
const THING_SYNONYM_WEIGHT: f64 = 0.85;

static ACTION_GROUPS: LazyLock<Vec<Vec<Word>>> = LazyLock::new(|| groups_of(ACTIONS));
static THING_GROUPS: LazyLock<Vec<Vec<Word>>> = LazyLock::new(|| groups_of(THINGS));

/// Where each word occurs in the tools.
struct Index {
    vocabulary: Vec<(Word, Vec<Occurrence>)>,
    /// How many words each tool's name has.
    name_lengths: Vec<usize>,
}

struct Occurrence {
    tool: usize,
    /// Its field's weight, which is lower if that field is long.
    weight: f64,
    position_in_name: Option<usize>,
}

/// One word of a query.
struct Term {
    /// Absent for a stop word, which counts only through its synonyms.
    word: Option<Word>,
    synonyms: Vec<(&'static Word, f64)>,
    weight: f64,
}

pub fn name_of(tool: &Value) -> &str {
    tool["name"].as_str().unwrap_or_default()
}

/// The tools that match, best first.
pub fn rank<'a>(tools: &'a [Value], query: &str) -> Vec<&'a Value> {
    let index = Index::new(tools);
    let mut scores = BTreeMap::<usize, f64>::new();
    let mut matched_in_names = vec![HashSet::new(); tools.len()];
    for term in terms(query, &index) {
        for (tool, score) in index.score(&term) {
            *scores.entry(tool).or_default() += score;
        }
        for occurrence in term.forms().flat_map(|(word, _)| index.occurrences(word)) {
            matched_in_names[occurrence.tool].extend(occurrence.position_in_name);
        }
    }
    // A tool whose whole name is asked for comes before one that does something more special.
    for (tool, score) in &mut scores {
        let name_length = index.name_lengths[*tool].max(1);
        *score *= 1.0 + matched_in_names[*tool].len() as f64 / name_length as f64;
    }
    let mut ranked = Vec::from_iter(scores);
    ranked.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    ranked.into_iter().map(|(tool, _)| &tools[tool]).collect()
}

impl Index {
    fn new(tools: &[Value]) -> Self {
        let fields_of_tools = Vec::from_iter(tools.iter().map(fields));
        let mut occurrences = HashMap::<&str, Vec<Occurrence>>::new();
        for (field, field_weight) in FIELD_WEIGHTS.into_iter().enumerate() {
            let texts = fields_of_tools.iter().map(|fields| &fields[field]);
            let total_length: usize = texts.clone().map(Vec::len).sum();
            let average_length = total_length as f64 / tools.len() as f64;
            for (tool, text) in texts.enumerate() {
                let excess = text.len() as f64 / average_length - 1.0;
                for (position, word) in text.iter().enumerate() {
                    occurrences.entry(word).or_default().push(Occurrence {
                        tool,
                        weight: field_weight / (1.0 + LENGTH_PENALTY * excess),
                        position_in_name: (field == NAME_FIELD).then_some(position),
                    });
                }
            }
        }
        // Sorted, so that sums, and with them the order of near ties, are the same each time.
        let sorted = BTreeMap::from_iter(occurrences).into_iter();
        let vocabulary = sorted.filter_map(|(text, found)| Some((words(text).pop()?, found)));
        let name_lengths = fields_of_tools
            .iter()
            .map(|fields| fields[NAME_FIELD].len());
        Self {
            vocabulary: vocabulary.collect(),
            name_lengths: name_lengths.collect(),
        }
    }

    fn occurrences(&self, wanted: &Word) -> impl Iterator<Item = &Occurrence> {
        let matching = self.vocabulary.iter();
        matching
            .filter(|(word, _)| word.matches(wanted))
            .flat_map(|(_, occurrences)| occurrences)
    }

    fn is_in_a_name(&self, word: &Word) -> bool {
        let mut occurrences = self.occurrences(word);
        occurrences.any(|occurrence| occurrence.position_in_name.is_some())
    }

    /// How often each tool that has the word has it, with each occurrence weighted.
    fn frequencies(&self, word: &Word) -> HashMap<usize, f64> {
        let mut frequencies = HashMap::new();
        for occurrence in self.occurrences(word) {
            *frequencies.entry(occurrence.tool).or_default() += occurrence.weight;
        }
        frequencies
    }

    /// Each tool's score for the form of the term that suits it best.
    fn score(&self, term: &Term) -> HashMap<usize, f64> {
        let own_word = term.word.as_ref();
        let tools_with_own_word = own_word.map_or(0, |word| self.frequencies(word).len());
        let mut scores = HashMap::<usize, f64>::new();
        for (word, weight) in term.forms() {
            let frequencies = self.frequencies(word);
            // A rare synonym must not count for more than the word that was asked for.
            let tools_with_word = frequencies.len().max(tools_with_own_word) as f64;
            let rarity = ((self.name_lengths.len() as f64 + 1.0) / (tools_with_word + 0.5)).ln();
            for (tool, frequency) in frequencies {
                let score = term.weight * weight * rarity * frequency / (SATURATION + frequency);
                let best = scores.entry(tool).or_default();
                *best = best.max(score);
            }
        }
        scores
    }
}

/// The words of each field, in the order of [`FIELD_WEIGHTS`].
fn fields(tool: &Value) -> [Vec<String>; 4] {
    let description = tool["description"].as_str().unwrap_or_default().trim();
    let first_line = description.lines().next().unwrap_or_default();
    let first_sentence = first_line.split(". ").next().unwrap_or_default();
    let name = split_camel_case(name_of(tool));
    let arguments = describe_arguments(&tool["inputSchema"]);
    [&name, first_sentence, description, &arguments].map(|text| split(&clip(text, MAX_FIELD_BYTES)))
}

fn describe_arguments(schema: &Value) -> String {
    let mut texts = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let choices = property["enum"].as_array().into_iter().flatten();
        let values = [&property["description"]].into_iter().chain(choices);
        texts.push(split_camel_case(name));
        texts.extend(values.filter_map(Value::as_str).map(String::from));
    }
    texts.join(" ")
}

fn split_camel_case(name: &str) -> String {
    let mut text = String::new();
    for character in name.chars() {
        if character.is_uppercase() && text.ends_with(char::is_lowercase) {
            text.push(' ');
        }
        text.push(character);
    }
    text
}

/// The query, and then "getPage" as two words, and "to-do" as one. A brand such as "SmartThings"
/// stays one word if a tool's name has it so.
fn spellings(query: &str, index: &Index) -> String {
    let respell = |text: &str| {
        let is_in_names = words(text).iter().all(|word| index.is_in_a_name(word));
        if is_in_names {
            text.replace('-', "")
        } else {
            split_camel_case(text).replace('-', "")
        }
    };
    let respelled = Vec::from_iter(query.split_whitespace().map(respell));
    format!("{query} {}", respelled.join(" "))
}

fn terms(query: &str, index: &Index) -> Vec<Term> {
    let spellings = spellings(query, index);
    let meaningful = query_words(&spellings);
    let mut seen: Vec<Word> = Vec::new();
    for word in words(&spellings) {
        if !seen.iter().any(|earlier| earlier.matches(&word)) {
            seen.push(word);
        }
    }
    let term = |word: Word| {
        let is_meaningful = meaningful.iter().any(|other| other.matches(&word));
        Term::new(word, is_meaningful)
    };
    seen.into_iter().map(term).collect()
}

impl Term {
    fn new(word: Word, is_meaningful: bool) -> Self {
        let in_groups = |groups: &'static [Vec<Word>], weight: f64| {
            let has_word = |group: &&Vec<Word>| group.iter().any(|other| other.matches(&word));
            let others = groups.iter().filter(has_word).flatten();
            Vec::from_iter(others.map(|other| (other, weight)))
        };
        let mut synonyms = in_groups(&ACTION_GROUPS, ACTION_SYNONYM_WEIGHT);
        let is_action = !synonyms.is_empty();
        synonyms.extend(in_groups(&THING_GROUPS, THING_SYNONYM_WEIGHT));
        synonyms.retain(|(other, _)| !QUESTION_WORDS.contains(&other.text.as_str()));
        Self {
            word: is_meaningful.then_some(word),
            synonyms,
            weight: if is_action { ACTION_WEIGHT } else { 1.0 },
        }
    }

    /// The word and its synonyms, each with its weight.
    fn forms(&self) -> impl Iterator<Item = (&Word, f64)> {
        let own = self.word.iter().map(|word| (word, 1.0));
        own.chain(self.synonyms.iter().map(|(word, weight)| (*word, *weight)))
    }
}

fn groups_of(lines: &[&str]) -> Vec<Vec<Word>> {
    lines.iter().map(|line| words(line)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_is_found_by_word_forms_synonyms_arguments_and_parts_of_its_name() {
        let arguments = json!({"properties": {"mode": {"enum": ["bicycle"]}}});
        let tools = [
            json!({"name": "home__deleteEvent"}),
            json!({"name": "home__create_event", "description": "Books a time."}),
            json!({"name": "home__list_tasks", "description": "Says what is to be done."}),
            json!({"name": "map__route", "inputSchema": arguments}),
            json!({"name": "天气", "description": "查询天气预报"}),
            json!({}),
        ];
        for (query, name) in [
            ("Cancel the appointment", "home__deleteEvent"),
            ("booking", "home__create_event"),
            ("Which to-dos are there?", "home__list_tasks"),
            ("by bicycle", "map__route"),
            ("明天的天气", "天气"),
        ] {
            assert_eq!(name_of(rank(&tools, query)[0]), name, "{query}");
        }
        assert!(rank(&tools, "\" OR * (").is_empty());
        assert!(rank(&[], "anything").is_empty());
    }

    #[test]
    fn a_word_with_an_inner_capital_is_split_unless_a_name_has_it_whole() {
        let tools = [
            json!({"name": "smartthings__devices"}),
            json!({"name": "things__smart_lists"}),
        ];
        let found = |query| Vec::from_iter(rank(&tools, query).into_iter().map(name_of));
        assert_eq!(found("SmartThings?"), ["smartthings__devices"]);
        assert_eq!(found("smartLists")[0], "things__smart_lists");
    }
}
