//! Joins the glyphs of a PDF's page into words and lines.
//!
//! The lines stay in the order in which the page draws them. Nearly all programs draw in reading
//! order, and sorting by position would mix the columns of a page.

use hayro::kurbo::{Point, Vec2};
use icu_properties::{CodePointMapData, props::BidiClass};

// These distances are in units of the font's size.
const MIN_WORD_GAP: f64 = 0.15;
const MIN_COLUMN_GAP: f64 = 1.5;
const MIN_SUPERSCRIPT_RISE: f64 = 0.2;
const MIN_LINE_DISTANCE: f64 = 0.6;
const MIN_PARAGRAPH_DISTANCE: f64 = 1.8;
/// A glyph that is drawn again this close to itself only makes it look bold.
const MAX_REPEAT_DISTANCE: f64 = 0.08;

/// The directions of two glyphs on one line differ by at most about 25 degrees.
const MIN_DIRECTION_COSINE: f64 = 0.9;

pub struct Glyph {
    pub text: String,
    /// From the upper left corner of the page.
    pub origin: Point,
    /// The direction of writing, with a length of 1.
    pub direction: Vec2,
    pub width: f64,
    pub font_size: f64,
}

impl Glyph {
    /// How far along its line it starts.
    fn start(&self) -> f64 {
        self.origin.to_vec2().dot(self.direction)
    }

    fn line_distance(&self, other: &Self) -> f64 {
        let distance = self.direction.cross(other.origin - self.origin).abs();
        distance / self.font_size.max(other.font_size)
    }

    fn is_on_line_of(&self, other: &Self) -> bool {
        self.direction.dot(other.direction) > MIN_DIRECTION_COSINE
            && self.line_distance(other) < MIN_LINE_DISTANCE
    }

    fn repeats(&self, other: &Self) -> bool {
        let distance = self.origin.distance(other.origin);
        self.text == other.text && distance < self.font_size * MAX_REPEAT_DISTANCE
    }

    fn separator_before(&self, next: &Self) -> Option<&'static str> {
        let gap = (next.start() - self.start() - self.width) / self.font_size;
        let has_space = self.text == " " || next.text == " ";
        if gap.abs() > MIN_COLUMN_GAP {
            Some("\t")
        } else if has_space {
            None
        } else if gap > MIN_WORD_GAP {
            Some(" ")
        } else {
            // Without this, the mark of a footnote would read as one more digit of a number.
            let rise = (next.origin - self.origin).cross(self.direction) / self.font_size;
            (rise > MIN_SUPERSCRIPT_RISE && next.font_size < self.font_size).then_some("^")
        }
    }
}

pub fn text(glyphs: &[Glyph]) -> String {
    let mut text = String::new();
    let mut previous: Option<&Glyph> = None;
    for line in glyphs.chunk_by(Glyph::is_on_line_of) {
        let words = line_text(line);
        if words.trim().is_empty() {
            continue;
        }
        if let Some(previous) = previous {
            let is_new_paragraph = previous.line_distance(&line[0]) > MIN_PARAGRAPH_DISTANCE;
            text += if is_new_paragraph { "\n\n" } else { "\n" };
        }
        text += words.trim();
        previous = line.last();
    }
    text
}

fn line_text(line: &[Glyph]) -> String {
    let mut glyphs = Vec::from_iter(line);
    let has_right_to_left = line.iter().any(|glyph| is_right_to_left(&glyph.text));
    if has_right_to_left {
        glyphs.sort_by(|first, second| first.start().total_cmp(&second.start()));
    }
    glyphs.dedup_by(|second, first| second.repeats(first));

    let mut pieces = Vec::new();
    for (index, glyph) in glyphs.iter().enumerate() {
        pieces.push(glyph.text.as_str());
        let next = glyphs.get(index + 1);
        pieces.extend(next.and_then(|next| glyph.separator_before(next)));
    }
    if has_right_to_left {
        put_in_reading_order(&mut pieces);
    }
    pieces.concat()
}

/// `pieces` go from left to right, and some of them are of a script such as Arabic or Hebrew.
fn put_in_reading_order(pieces: &mut [&str]) {
    let count = |test: fn(&str) -> bool| pieces.iter().filter(|piece| test(piece)).count();
    let letters = count(|piece| piece.starts_with(char::is_alphabetic));
    if count(is_right_to_left) * 2 >= letters {
        pieces.reverse();
        reverse_runs(pieces, is_left_to_right, is_right_to_left);
    } else {
        reverse_runs(pieces, is_right_to_left, is_left_to_right);
    }
}

/// Reverses each run that starts and ends with a member, and has no piece that ends a run.
fn reverse_runs(pieces: &mut [&str], is_member: fn(&str) -> bool, ends_run: fn(&str) -> bool) {
    for run in pieces.split_mut(|piece| ends_run(piece)) {
        let first = run.iter().position(|piece| is_member(piece));
        let last = run.iter().rposition(|piece| is_member(piece));
        if let (Some(first), Some(last)) = (first, last) {
            run[first..=last].reverse();
        }
    }
}

fn is_right_to_left(text: &str) -> bool {
    let classes = CodePointMapData::<BidiClass>::new();
    let class = text.chars().next().map(|first| classes.get(first));
    matches!(
        class,
        Some(BidiClass::RightToLeft | BidiClass::ArabicLetter)
    )
}

fn is_left_to_right(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric) && !is_right_to_left(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each text is drawn from its point to the right, in glyphs that are 5 wide and 10 high.
    fn glyphs_of(runs: &[(f64, f64, &str)]) -> Vec<Glyph> {
        let mut glyphs = Vec::new();
        for (x, y, text) in runs {
            glyphs.extend(text.chars().enumerate().map(|(index, character)| Glyph {
                text: character.into(),
                origin: Point::new(x + index as f64 * 5.0, *y),
                direction: Vec2::new(1.0, 0.0),
                width: 5.0,
                font_size: 10.0,
            }));
        }
        glyphs
    }

    fn text_of(runs: &[(f64, f64, &str)]) -> String {
        text(&glyphs_of(runs))
    }

    #[test]
    fn gaps_become_spaces_tabs_lines_and_paragraphs() {
        let runs = [
            (0.0, 0.0, "Ry"),
            (10.5, 0.0, "e"),
            (19.0, 0.0, "bread"),
            (100.0, 0.0, "4 m"),
            (0.0, 12.0, "Salt"),
            (0.0, 40.0, "Total"),
        ];
        assert_eq!(text_of(&runs), "Rye bread\t4 m\nSalt\n\nTotal");
    }

    #[test]
    fn a_small_raised_digit_is_not_part_of_the_number() {
        let mut glyphs = glyphs_of(&[(0.0, 0.0, "750"), (15.0, -4.0, "1")]);
        glyphs[3].font_size = 7.0;
        assert_eq!(text(&glyphs), "750^1");
    }

    #[test]
    fn a_glyph_that_is_drawn_twice_is_read_once() {
        let runs = [(0.0, 0.0, "a"), (0.3, 0.0, "all")];
        assert_eq!(text_of(&runs), "all");
    }

    #[test]
    fn hebrew_is_read_from_the_right_and_its_numbers_from_the_left() {
        let drawn = "12.50 \u{5d2}\u{5d1}\u{5d0}";
        assert_eq!(text_of(&[(0.0, 0.0, drawn)]), "\u{5d0}\u{5d1}\u{5d2} 12.50");
        let drawn = "Say \u{5d1}\u{5d0} now";
        assert_eq!(text_of(&[(0.0, 0.0, drawn)]), "Say \u{5d0}\u{5d1} now");
    }
}
