//! Fits a table into a width, with every word whole.

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

use super::{
    text::{DIM, Format, PLAIN, StyledText},
    wrap::{wrap, wrapped_width},
};

const COLUMN_GAP: &str = "  ";

#[derive(Default)]
pub struct Table {
    /// One for each column.
    alignments: Vec<Alignment>,
    /// The header comes first.
    rows: Vec<Vec<StyledText>>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self {
            alignments,
            rows: Vec::new(),
        }
    }

    pub fn start_row(&mut self) {
        self.rows.push(Vec::new());
    }

    pub fn add_cell(&mut self, mut cell: StyledText) {
        if self.rows.len() == 1 {
            cell.embolden();
        }
        if let Some(row) = self.rows.last_mut() {
            row.push(cell);
        }
    }

    pub fn extend_last_cell(&mut self, text: &str) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.last_mut())
            && !text.is_empty()
        {
            cell.push(&format!(" | {text}"), PLAIN);
        }
    }

    pub fn lines(&self, format: Format) -> Vec<String> {
        let Some((header, body)) = self.rows.split_first() else {
            return Vec::new();
        };
        let Some(widths) = self.column_widths(format.width) else {
            return records(header, body, format);
        };
        let rules: Vec<StyledText> = widths
            .iter()
            .map(|width| StyledText::new(&"─".repeat(*width), DIM))
            .collect();
        [header, &rules]
            .into_iter()
            .chain(body)
            .flat_map(|row| self.row_lines(row, &widths, format.styled))
            .collect()
    }

    /// Each column gets room for its longest word, and the narrowest ones share what is left.
    /// `None` if the words alone do not fit.
    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let mut widths = self.widths_when_wrapped_at(0);
        let wanted = self.widths_when_wrapped_at(width);
        let gaps = COLUMN_GAP.len() * widths.len().saturating_sub(1);
        let spare = width.checked_sub(gaps + widths.iter().sum::<usize>())?;
        for _ in 0..spare {
            let too_narrow = (0..widths.len()).filter(|&column| widths[column] < wanted[column]);
            if let Some(column) = too_narrow.min_by_key(|&column| widths[column]) {
                widths[column] += 1;
            }
        }
        Some(widths)
    }

    fn widths_when_wrapped_at(&self, limit: usize) -> Vec<usize> {
        let mut widths = vec![0; self.alignments.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = wrapped_width(cell.plain(), limit).max(*width);
            }
        }
        widths
    }

    fn row_lines(&self, row: &[StyledText], widths: &[usize], styled: bool) -> Vec<String> {
        let mut lines: Vec<Vec<String>> = Vec::new();
        let empty_line: Vec<String> = widths.iter().map(|width| " ".repeat(*width)).collect();
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            let parts = wrap(cell.plain(), *width);
            lines.resize(lines.len().max(parts.len()), empty_line.clone());
            for (line, part) in lines.iter_mut().zip(parts) {
                let padding = width.saturating_sub(cell.plain()[part.clone()].width());
                line[column] = pad(&cell.paint(part, styled), padding, self.alignments[column]);
            }
        }
        lines.iter().map(|line| line.join(COLUMN_GAP)).collect()
    }
}

fn pad(text: &str, padding: usize, alignment: Alignment) -> String {
    let left = match alignment {
        Alignment::None | Alignment::Left => 0,
        Alignment::Center => padding / 2,
        Alignment::Right => padding,
    };
    [&" ".repeat(left), text, &" ".repeat(padding - left)].concat()
}

/// A table that is too wide for columns, as lines of `header: value`, with an empty line between
/// rows.
fn records(header: &[StyledText], body: &[Vec<StyledText>], format: Format) -> Vec<String> {
    let mut text = StyledText::default();
    for index in 0..body.len().max(1) {
        if index > 0 {
            text.push("\n", PLAIN);
        }
        for (column, name) in header.iter().enumerate() {
            text.append(name);
            if let Some(value) = body.get(index).and_then(|row| row.get(column)) {
                text.push(": ", PLAIN);
                text.append(value);
            }
            text.push("\n", PLAIN);
        }
    }
    let lines = wrap(text.plain(), format.width).into_iter();
    lines.map(|line| text.paint(line, format.styled)).collect()
}
