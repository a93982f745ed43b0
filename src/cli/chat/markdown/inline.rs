//! The text inside a block: emphasis, code and links.
//!
//! A model also writes sums, paths and names that only look like Markdown. Those keep every
//! character.

use std::ops::Range;

use anstyle::{AnsiColor, Effects, Style};
use pulldown_cmark::{Event, HeadingLevel, LinkType, Tag, TagEnd};

use super::text::{BOLD, PLAIN, StyledText};

const CODE: Style = AnsiColor::Cyan.on_default();
/// How many bytes on each side of a backslash are searched for signs of a path.
const MAX_PATH_SEARCH: usize = 256;

pub struct InlineWriter<'a> {
    pub text: StyledText,
    source: &'a str,
    /// Without styles, the marks stay where they carry a meaning.
    styled: bool,
    /// The elements that have begun and not ended, the innermost last.
    open: Vec<Element>,
}

struct Element {
    style: Style,
    /// Where its text starts in [`InlineWriter::text`].
    start: usize,
    ending: Ending,
}

enum Ending {
    Mark(String),
    Link { address: String, title: String },
}

pub fn is_inline(tag: TagEnd) -> bool {
    matches!(
        tag,
        TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image
    )
}

impl<'a> InlineWriter<'a> {
    pub fn new(source: &'a str, styled: bool) -> Self {
        Self {
            text: StyledText::default(),
            source,
            styled,
            open: Vec::new(),
        }
    }

    /// Ends the block, and returns its text.
    pub fn take(&mut self) -> StyledText {
        self.open.clear();
        std::mem::take(&mut self.text)
    }

    pub fn start_heading(&mut self, level: HeadingLevel) {
        if !self.styled {
            self.push(&format!("{} ", "#".repeat(level as usize)));
        }
        let style = match level {
            HeadingLevel::H1 | HeadingLevel::H2 => BOLD.underline(),
            _ => BOLD,
        };
        self.begin(style.get_effects(), Ending::Mark(String::new()));
    }

    /// `position` is how far the events before this one came in the source.
    pub fn handle(&mut self, event: Event, range: Range<usize>, position: usize) {
        match event {
            Event::Text(text) => {
                let skipped = self.source.get(position..range.start).unwrap_or("");
                if skipped.ends_with('\\') && is_in_path(self.source, range.start) {
                    self.push("\\");
                }
                self.push(&text);
            }
            Event::Html(text) | Event::InlineHtml(text) => self.push(&text),
            Event::Code(code) if self.styled => {
                self.text.push(&code, CODE | self.style().get_effects());
            }
            Event::Code(code) => self.push(&format!("`{code}`")),
            Event::HardBreak if self.source[range.clone()].starts_with('\\') => self.push("\\\n"),
            Event::SoftBreak | Event::HardBreak => self.push("\n"),
            Event::Start(tag) => self.start(tag, range),
            Event::End(_) => self.end(),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) {
        match tag {
            Tag::Emphasis => self.start_emphasis(Effects::ITALIC, 1, range),
            Tag::Strong => self.start_emphasis(Effects::BOLD, 2, range),
            Tag::Strikethrough if self.source[range.clone()].starts_with("~~") && self.styled => {
                self.start_emphasis(Effects::STRIKETHROUGH, 2, range);
            }
            Tag::Strikethrough if self.source[range.clone()].starts_with("~~") => {
                self.keep_marks("~~", "~~");
            }
            Tag::Strikethrough => self.keep_marks("~", "~"),
            // The parser also takes a tag such as `<xsl:if>` for one of these.
            Tag::Link {
                link_type: LinkType::Autolink | LinkType::Email,
                ..
            } => self.keep_marks("<", ">"),
            Tag::Link {
                dest_url, title, ..
            }
            | Tag::Image {
                dest_url, title, ..
            } => {
                let address = dest_url.into_string();
                let title = title.into_string();
                self.begin(Effects::UNDERLINE, Ending::Link { address, title });
            }
            _ => {}
        }
    }

    fn start_emphasis(&mut self, effect: Effects, mark_length: usize, range: Range<usize>) {
        let before = &self.source[..range.start];
        let element = &self.source[range];
        if is_meant_as_emphasis(before, element) {
            self.begin(effect, Ending::Mark(String::new()));
        } else {
            let mark = element.get(..mark_length).unwrap_or("");
            self.keep_marks(mark, mark);
        }
    }

    fn keep_marks(&mut self, opening: &str, closing: &str) {
        self.push(opening);
        self.begin(Effects::new(), Ending::Mark(closing.into()));
    }

    fn begin(&mut self, effects: Effects, ending: Ending) {
        self.open.push(Element {
            style: self.style() | effects,
            start: self.text.plain().len(),
            ending,
        });
    }

    fn end(&mut self) {
        let Some(element) = self.open.pop() else {
            return;
        };
        match element.ending {
            Ending::Mark(mark) => self.push(&mark),
            Ending::Link { address, title } => {
                if self.text.plain().get(element.start..) != Some(&address) {
                    self.push(&format!(" ({address})"));
                }
                if !title.is_empty() {
                    self.push(&format!(" \"{title}\""));
                }
            }
        }
    }

    fn push(&mut self, text: &str) {
        self.text.push(text, self.style());
    }

    fn style(&self) -> Style {
        self.open.last().map_or(PLAIN, |element| element.style)
    }
}

/// False for the marks in `2*3*4`, `src/*/tests/*`, `*.tar.*` and `__init__`.
fn is_meant_as_emphasis(before: &str, element: &str) -> bool {
    let is_inside_word =
        before.ends_with(|c: char| c.is_ascii_alphanumeric() || "/\\.)=".contains(c));
    let is_file_pattern = element.starts_with("*.") || element.starts_with("*/");
    let is_name = element.starts_with("__") && !element.contains(' ');
    !(is_inside_word || is_file_pattern || is_name)
}

/// Whether the word at `position` has a drive, or a backslash that cannot be one of Markdown's
/// escapes, as `C:\*.txt` and `\\host\_share` do.
fn is_in_path(source: &str, position: usize) -> bool {
    let start = source.ceil_char_boundary(position.saturating_sub(MAX_PATH_SEARCH));
    let end = source.floor_char_boundary(position + MAX_PATH_SEARCH);
    let before = source[start..position].rsplit(char::is_whitespace).next();
    let after = source[position..end].split(char::is_whitespace).next();
    let word: String = before.into_iter().chain(after).collect();
    let mut parts = word.split('\\').skip(1);
    word.contains(":\\") || parts.any(|part| part.starts_with(char::is_alphanumeric))
}
