//! Renders Markdown as lines for a terminal.

mod draft;
mod inline;
mod page;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod wrap;

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub use self::{draft::close_open_marks, text::Format};
use self::{
    inline::InlineWriter,
    page::Page,
    table::Table,
    text::{BOLD, DIM, PLAIN, StyledText},
};
use crate::domain::text::printable;

const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_STRIKETHROUGH);

/// The line above and below a block of code.
const CODE_BORDER: &str = "───";

/// The lines are safe to print. `label` starts the first line if that is a paragraph's, and
/// otherwise has a line of its own.
pub fn render(label: &str, markdown: &str, format: Format) -> Vec<String> {
    let source = markdown.replace("\r\n", "\n");
    let mut renderer = Renderer {
        source: &source,
        position: 0,
        format,
        page: Page::new(format),
        inline: InlineWriter::new(&source, format.styled),
        code: None,
        table: Table::default(),
    };
    renderer.inline.text.push(label, BOLD);
    for (event, range) in Parser::new_ext(&source, EXTENSIONS).into_offset_iter() {
        renderer.handle(event, range);
    }
    renderer.keep_definitions(source.len());
    renderer.end_text();
    renderer.page.into_lines()
}

struct Renderer<'a> {
    source: &'a str,
    /// How far the events have come in the source.
    position: usize,
    format: Format,
    page: Page,
    inline: InlineWriter<'a>,
    /// The text so far, inside a block of code.
    code: Option<String>,
    table: Table,
}

impl Renderer<'_> {
    fn handle(&mut self, event: Event, range: Range<usize>) {
        match event {
            Event::End(TagEnd::Link | TagEnd::Image | TagEnd::CodeBlock | TagEnd::TableRow) => {}
            Event::End(_) => self.keep_definitions(range.end),
            _ if self.code.is_some() => {}
            _ => self.keep_definitions(range.start),
        }
        let position = match event {
            Event::Start(_) => range.start,
            _ => range.end,
        };
        match (event, &mut self.code) {
            (Event::Text(text), Some(code)) => code.push_str(&text),
            (Event::Start(tag), _) if !inline::is_inline(tag.to_end()) => self.start(tag, range),
            (Event::End(tag), _) if !inline::is_inline(tag) => self.end(tag, range),
            (Event::Rule, _) => {
                self.start_block(range.start);
                let rule = "─".repeat(self.page.width());
                self.page.add_line(&self.dim(&rule));
            }
            (Event::TaskListMarker(is_done), _) => {
                self.page
                    .extend_marker(if is_done { "[x] " } else { "[ ] " });
            }
            (event, _) => self.inline.handle(event, range, self.position),
        }
        self.position = self.position.max(position);
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) {
        match tag {
            Tag::TableHead | Tag::TableRow => return self.table.start_row(),
            Tag::TableCell => return,
            // The first paragraph goes on after the label.
            Tag::Paragraph if range.start == 0 => return,
            _ => self.start_block(range.start),
        }
        match tag {
            Tag::Heading { level, .. } => self.inline.start_heading(level),
            Tag::BlockQuote(_) => self.page.indent(&self.dim("│ "), &self.dim("│ ")),
            Tag::Item => {
                let marker = item_marker(&self.source[range]);
                self.page
                    .indent(&marker, &" ".repeat(marker.chars().count()));
            }
            Tag::CodeBlock(kind) => {
                let title = match kind {
                    CodeBlockKind::Fenced(language) => format!("{CODE_BORDER} {language}"),
                    CodeBlockKind::Indented => CODE_BORDER.into(),
                };
                self.page.add_line(&self.dim(title.trim_end()));
                self.code = Some(String::new());
            }
            Tag::Table(alignments) => self.table = Table::new(alignments),
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::TableCell => self.table.add_cell(self.inline.take()),
            TagEnd::TableRow => {
                // The parser leaves out the cells for which the header has no column.
                let surplus = self.source.get(self.position..range.end).unwrap_or("");
                let surplus = surplus.trim_matches(['|', ' ', '\t', '\n']);
                self.table.extend_last_cell(surplus);
            }
            TagEnd::Table => {
                let width = self.page.width();
                for line in self.table.lines(Format {
                    width,
                    ..self.format
                }) {
                    self.page.add_line(&line);
                }
            }
            TagEnd::CodeBlock => {
                let code = self.code.take().unwrap_or_default();
                self.page.add_unindented(&printable(&code));
                self.page.add_line(&self.dim(CODE_BORDER));
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_text();
                self.page.unindent();
            }
            _ => self.end_text(),
        }
    }

    /// A block has an empty line above it if it has one in the source.
    fn start_block(&mut self, start: usize) {
        self.end_text();
        if self.page.is_after_text() && follows_empty_line(&self.source[..start]) {
            self.page.add_empty_line();
        }
    }

    fn end_text(&mut self) {
        let text = self.inline.take();
        if !text.plain().is_empty() {
            self.page.add_wrapped(&text);
        }
    }

    /// The parser has no event for a line such as `[1]: address`. This shows any that come before
    /// `end` as they were written.
    fn keep_definitions(&mut self, end: usize) {
        let skipped = self.source.get(self.position..end).unwrap_or("");
        let Some(offset) = skipped.find('[').filter(|_| skipped.contains("]:")) else {
            return;
        };
        self.start_block(self.position + offset);
        self.inline.text.push(skipped[offset..].trim_end(), PLAIN);
        self.end_text();
        self.position = end;
    }

    fn dim(&self, text: &str) -> String {
        StyledText::new(text, DIM).paint_all(self.format.styled)
    }
}

/// A numbered item keeps the number that it was written with.
fn item_marker(item: &str) -> String {
    match item.split_whitespace().next() {
        Some(number) if number.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("{} ", printable(number))
        }
        _ => "• ".into(),
    }
}

/// Whether the line before the last one of `source` is empty, but for the marks of a quote.
fn follows_empty_line(source: &str) -> bool {
    let content = source.trim_end_matches([' ', '\t', '>', '\n']);
    source[content.len()..].matches('\n').count() > 1
}
