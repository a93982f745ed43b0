//! The rendered lines, and the indentation that lists and quotes give them.

use textwrap::core::display_width;

use super::{
    text::{Format, StyledText},
    wrap::wrap,
};

pub struct Page {
    format: Format,
    lines: Vec<String>,
    /// The whole indentation inside each open list item and quote, the innermost last.
    indents: Vec<String>,
    /// What starts the next line in place of the indentation, such as a bullet.
    marker: Option<String>,
    ends_with_text: bool,
}

impl Page {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            lines: Vec::new(),
            indents: Vec::new(),
            marker: None,
            ends_with_text: false,
        }
    }

    pub fn into_lines(self) -> Vec<String> {
        self.lines
    }

    /// The columns that the indentation leaves.
    pub fn width(&self) -> usize {
        self.width_after(self.indentation())
    }

    /// Whether the last line has text, and no new item or quote has begun since.
    pub fn is_after_text(&self) -> bool {
        self.ends_with_text && self.marker.is_none()
    }

    /// Starts the next line with `marker`, and those after it with `indent`. Indentation stops
    /// growing at half of the width.
    pub fn indent(&mut self, marker: &str, indent: &str) {
        let outer = self.indentation().to_owned();
        let inner = format!("{outer}{indent}");
        self.marker.get_or_insert(outer.clone()).push_str(marker);
        let fits = display_width(&inner) <= self.format.width / 2;
        self.indents.push(if fits { inner } else { outer });
    }

    /// Adds to the marker of the item that has just begun.
    pub fn extend_marker(&mut self, marker: &str) {
        self.indent(marker, &" ".repeat(marker.len()));
        if let Some(extended) = self.indents.pop()
            && let Some(indent) = self.indents.last_mut()
        {
            *indent = extended;
        }
    }

    pub fn unindent(&mut self) {
        // An item with no text still shows its marker.
        if self.marker.is_some() {
            self.add_line("");
        }
        self.indents.pop();
    }

    pub fn add_line(&mut self, text: &str) {
        let marker = self.marker.take();
        let line = [marker.as_deref().unwrap_or(self.indentation()), text].concat();
        self.lines.push(line.trim_end().into());
        self.ends_with_text = true;
    }

    pub fn add_empty_line(&mut self) {
        self.add_line("");
        self.ends_with_text = false;
    }

    pub fn add_wrapped(&mut self, text: &StyledText) {
        let width = self.width_after(self.marker.as_deref().unwrap_or(self.indentation()));
        for line in wrap(text.plain(), width) {
            self.add_line(&text.paint(line, self.format.styled));
        }
    }

    /// Adds lines exactly as they are, so that they can be copied.
    pub fn add_unindented(&mut self, text: &str) {
        self.lines.extend(text.lines().map(String::from));
    }

    fn indentation(&self) -> &str {
        self.indents.last().map_or("", String::as_str)
    }

    fn width_after(&self, start: &str) -> usize {
        self.format.width.saturating_sub(display_width(start))
    }
}
