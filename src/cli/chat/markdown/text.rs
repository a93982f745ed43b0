//! Text with styles, kept apart so that it can be measured and wrapped.

use std::{fmt::Write, ops::Range};

use anstyle::Style;

use crate::domain::text::printable;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

#[derive(Clone, Copy)]
pub struct Format {
    /// In columns. Only code, and a word that is longer than a line, go beyond it.
    pub width: usize,
    /// Whether the lines may have escape sequences for color and emphasis.
    pub styled: bool,
}

#[derive(Default)]
pub struct StyledText {
    plain: String,
    /// They cover all of `plain`, in order.
    spans: Vec<Span>,
}

struct Span {
    range: Range<usize>,
    style: Style,
}

impl StyledText {
    pub fn new(text: &str, style: Style) -> Self {
        let mut styled = Self::default();
        styled.push(text, style);
        styled
    }

    pub fn plain(&self) -> &str {
        &self.plain
    }

    /// Adds text, made safe for a terminal. A tab has no width of its own, so it becomes a space.
    pub fn push(&mut self, text: &str, style: Style) {
        let start = self.plain.len();
        self.plain.push_str(&printable(text).replace('\t', " "));
        let end = self.plain.len();
        match self.spans.last_mut() {
            Some(last) if last.style == style => last.range.end = end,
            _ => self.spans.push(Span {
                range: start..end,
                style,
            }),
        }
    }

    pub fn append(&mut self, other: &Self) {
        for span in &other.spans {
            self.push(&other.plain[span.range.clone()], span.style);
        }
    }

    pub fn embolden(&mut self) {
        for span in &mut self.spans {
            span.style = span.style.bold();
        }
    }

    /// A part of the text, with escape sequences if `styled`. No style lasts beyond its end.
    pub fn paint(&self, part: Range<usize>, styled: bool) -> String {
        if !styled {
            return self.plain[part].into();
        }
        let first = self
            .spans
            .partition_point(|span| span.range.end <= part.start);
        let spans = self.spans[first..].iter();
        let mut painted = String::new();
        for Span { range, style } in spans.take_while(|span| span.range.start < part.end) {
            let text = &self.plain[range.start.max(part.start)..range.end.min(part.end)];
            let _ = write!(painted, "{style}{text}{style:#}");
        }
        painted
    }

    pub fn paint_all(&self, styled: bool) -> String {
        self.paint(0..self.plain.len(), styled)
    }
}
