//! Ranks a group's passages for a query.
//!
//! An answer often has few of a question's words, which are in the talk around it. So a word counts
//! for the passages near the one that has it. The weights were tuned on the data that
//! docs/performance.md names.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::words::{Word, split};

/// How much a word counts for a passage at each distance from the one that has it.
const WEIGHT_BY_DISTANCE: [f32; 9] = [1.0, 0.6, 0.6, 0.4, 0.4, 0.3, 0.3, 0.2, 0.2];

/// A passage that is further than this from every match is not returned.
const MAX_RESULT_DISTANCE: u32 = 2;

/// The share of a word's weight that a match of its first letters earns.
pub const HEAD_SHARE: f32 = 0.4;

/// People name each other mostly in greetings, so an author's name counts little in a text.
pub const AUTHOR_IN_TEXT_SHARE: f32 = 0.1;

/// The score of a passage whose author the query names is multiplied by this.
const AUTHOR_FACTOR: f32 = 2.0;

/// What a passage gains when the query names these parts of its date.
const MONTH_BONUS: f32 = 3.0;
const DAY_BONUS: f32 = 4.0;
const YEAR_BONUS: f32 = 0.5;

/// In English, Italian and German, as [`split`] gives them.
const MONTH_NAMES: [[&str; 3]; 12] = [
    ["january", "gennaio", "januar"],
    ["february", "febbraio", "februar"],
    ["march", "marzo", "marz"],
    ["april", "aprile", "april"],
    ["may", "maggio", "mai"],
    ["june", "giugno", "juni"],
    ["july", "luglio", "juli"],
    ["august", "agosto", "august"],
    ["september", "settembre", "september"],
    ["october", "ottobre", "oktober"],
    ["november", "novembre", "november"],
    ["december", "dicembre", "dezember"],
];

/// The passages that have a term.
pub struct Matches {
    /// In rising order.
    pub positions: Vec<u32>,
    /// The term is common, and only its newest passages were read.
    pub is_cut: bool,
}

impl Matches {
    /// Adds the matches of another term.
    pub fn add(&mut self, other: &Self) {
        self.positions.extend(&other.positions);
        self.positions.sort();
        self.positions.dedup();
    }
}

/// A score for each position of a range.
pub struct Scores {
    range: RangeInclusive<u32>,
    scores: Vec<f32>,
    is_result: Vec<bool>,
}

#[derive(Clone, Copy)]
pub struct Scored {
    pub position: u32,
    pub score: f32,
}

impl Scores {
    pub fn new(range: RangeInclusive<u32>) -> Self {
        let count = range.clone().count();
        Self {
            range,
            scores: vec![0.0; count],
            is_result: vec![false; count],
        }
    }

    /// The inverse document frequency of BM25: the rarer a term is, the more it weighs.
    pub fn weight_of(&self, matches: &Matches) -> f32 {
        let start = match matches.positions.first() {
            Some(oldest) if matches.is_cut => oldest,
            _ => self.range.start(),
        };
        let total = (self.range.end() - start + 1) as f32;
        let count = matches.positions.len() as f32;
        (1.0 + (total - count + 0.5) / (count + 0.5)).ln()
    }

    /// Adds a term. Each passage gains from the nearest one that has it.
    pub fn add(&mut self, positions: &[u32], weight: f32) {
        let reach = WEIGHT_BY_DISTANCE.len() as u32 - 1;
        let start = *self.range.start();
        let mut first_free = start;
        for (index, &position) in positions.iter().enumerate() {
            let halfway_to_next = match positions.get(index + 1) {
                Some(next) => position.midpoint(*next),
                None => *self.range.end(),
            };
            let first = first_free.max(position.saturating_sub(reach));
            let last = halfway_to_next.min(position + reach);
            for near in first..=last {
                let distance = near.abs_diff(position);
                let index = (near - start) as usize;
                self.scores[index] += weight * WEIGHT_BY_DISTANCE[distance as usize];
                self.is_result[index] |= distance <= MAX_RESULT_DISTANCE;
            }
            first_free = last + 1;
        }
    }

    /// Lets these passages be returned even if they have no word of the query.
    pub fn admit(&mut self, positions: &[u32]) {
        for position in positions {
            self.is_result[(position - self.range.start()) as usize] = true;
        }
    }

    /// The `count` best, in no order.
    pub fn best(&self, count: usize) -> Vec<Scored> {
        let mut best = Vec::new();
        let mut to_beat = f32::MIN;
        // The newest are met first, so they win a tie.
        for (index, &score) in self.scores.iter().enumerate().rev() {
            if score > to_beat && self.is_result[index] {
                let position = self.range.start() + index as u32;
                best.push(Scored { position, score });
                if best.len() > 2 * count {
                    to_beat = keep_best(&mut best, count);
                }
            }
        }
        if best.len() > count {
            keep_best(&mut best, count);
        }
        best
    }
}

/// Cuts a longer list to its `count` best, and returns the highest score that was cut.
fn keep_best(list: &mut Vec<Scored>, count: usize) -> f32 {
    let (_, first_cut, _) = list.select_nth_unstable_by(count, Scored::best_first);
    let score = first_cut.score;
    list.truncate(count);
    score
}

impl Scored {
    /// Of two that are equally good, the newer comes first.
    pub fn best_first(&self, other: &Self) -> std::cmp::Ordering {
        let by_score = other.score.total_cmp(&self.score);
        by_score.then(other.position.cmp(&self.position))
    }
}

/// A passage's score, raised if the query names its author or its date.
pub fn with_author_and_date(score: f32, query: &[Word], author: &str, date: Date) -> f32 {
    let is_named = |text: &str| query.iter().any(|word| word.text == text);
    let mut score = score;
    let month_names = MONTH_NAMES[usize::from(date.month().unsigned_abs()) - 1];
    if month_names.into_iter().any(is_named) {
        score += MONTH_BONUS;
        if is_named(&date.day().to_string()) {
            score += DAY_BONUS;
        }
    }
    if is_named(&date.year().to_string()) {
        score += YEAR_BONUS;
    }
    if split(author).iter().any(|word| is_named(word)) {
        score *= AUTHOR_FACTOR;
    }
    score
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passage_gains_from_the_nearest_match_only() {
        let mut scores = Scores::new(10..=15);
        scores.add(&[10, 11, 15], 1.0);
        assert_eq!(scores.scores, [1.0, 1.0, 0.6, 0.6, 0.6, 1.0]);
    }

    #[test]
    fn of_many_matches_the_best_are_kept_and_then_the_newest() {
        let mut scores = Scores::new(1..=10_000);
        scores.add(&Vec::from_iter(1..=10_000), 1.0);
        scores.add(&[1], 1.0);
        let mut best = scores.best(11);
        best.sort_by_key(|scored| scored.position);
        let positions: Vec<_> = best.iter().map(|scored| scored.position).collect();
        assert_eq!(positions, [1, 2, 3, 4, 5, 6, 7, 8, 9, 9999, 10_000]);
    }

    #[test]
    fn only_matches_and_their_neighbours_are_returned() {
        let mut scores = Scores::new(1..=100);
        scores.add(&[50], 1.0);
        let mut best = scores.best(30);
        best.sort_by(Scored::best_first);
        let positions: Vec<_> = best.iter().map(|scored| scored.position).collect();
        assert_eq!(positions, [50, 52, 51, 49, 48]);
    }
}
