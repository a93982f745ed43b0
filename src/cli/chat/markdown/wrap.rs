//! Breaks text into lines between words.
//!
//! Unicode's own rules for this break an address after each slash, and need large tables.

use std::ops::Range;

use textwrap::{core::Fragment, wrap_algorithms::wrap_first_fit};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// A line neither ends with opening punctuation, nor starts with closing punctuation.
const OPENING: &str = "([{\"'“‘（［｛「『【〈《〔";
const CLOSING: &str = ")]}\"'”’.,:;!?…）］｝」』】〉》〕、。，．：；！？ー";
/// In Chinese and Japanese text, an address ends at one of these.
const ADDRESS_ENDS: [char; 4] = ['、', '。', '，', '）'];
const HANGUL: Range<char> = '\u{ac00}'..'\u{d7a4}';

#[derive(Debug)]
struct Word {
    range: Range<usize>,
    width: usize,
    spaces_after: usize,
}

impl Fragment for Word {
    fn width(&self) -> f64 {
        self.width as f64
    }

    fn whitespace_width(&self) -> f64 {
        self.spaces_after as f64
    }

    fn penalty_width(&self) -> f64 {
        0.0
    }
}

/// Where each line is in `text`. A word that is wider than `width` has a line to itself.
pub fn wrap(text: &str, width: usize) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let words = words(line.trim_end_matches('\n'));
        for row in wrap_first_fit(&words, &[width as f64]) {
            let start = row.first().map_or(0, |word| word.range.start);
            let end = row.last().map_or(0, |word| word.range.end);
            lines.push(offset + start..offset + end);
        }
        offset += line.len();
    }
    lines
}

/// The width of the widest line that [`wrap`] makes.
pub fn wrapped_width(text: &str, width: usize) -> usize {
    let widths = wrap(text, width).into_iter().map(|line| text[line].width());
    widths.max().unwrap_or(0)
}

fn words(line: &str) -> Vec<Word> {
    let mut words = Vec::new();
    let mut end_word = |range: Range<usize>| {
        let word = line[range.clone()].trim_end_matches(' ');
        words.push(Word {
            range: range.start..range.start + word.len(),
            width: word.width(),
            spaces_after: range.len() - word.len(),
        });
    };
    let mut start = 0;
    let mut previous = "";
    let mut is_in_address = false;
    for (position, grapheme) in line.grapheme_indices(true) {
        is_in_address |= line[position..].starts_with("://");
        is_in_address &= previous != " " && !previous.starts_with(ADDRESS_ENDS);
        let may_break =
            previous == " " || (!is_in_address && may_break_between(previous, grapheme));
        if may_break && grapheme != " " {
            end_word(start..position);
            start = position;
        }
        previous = grapheme;
    }
    end_word(start..line.len());
    words
}

/// Chinese, Japanese and rows of emoji have no spaces to break at.
fn may_break_between(before: &str, after: &str) -> bool {
    (stands_alone(before) || stands_alone(after))
        && !before.is_empty()
        && !OPENING.contains(before)
        && !CLOSING.contains(after)
}

/// Korean is wide too, but has spaces between its words.
fn stands_alone(grapheme: &str) -> bool {
    !grapheme.is_ascii() && grapheme.width() > 1 && !grapheme.starts_with(|c| HANGUL.contains(&c))
}
