//! What the agent asks of the decoder, and what it gets back.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Request {
    Image { max_parts: usize },
    Pdf(Selection),
}

/// How much of a file is wanted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Selection {
    pub start: Position,
    /// The text stays within this even when each `<` in it is escaped.
    pub max_text_bytes: usize,
    /// With 0, only a PDF's text is read.
    pub max_images: usize,
    /// Whether pages that have only text are drawn too.
    pub draw_all_pages: bool,
}

impl Selection {
    pub fn from_start(max_text_bytes: usize, max_images: usize) -> Self {
        Self {
            start: Position { page: 1, offset: 0 },
            max_text_bytes,
            max_images,
            draw_all_pages: false,
        }
    }
}

/// A place in a PDF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The first page is 1.
    pub page: usize,
    /// A byte of that page's text.
    pub offset: usize,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.offset {
            0 => write!(f, "page {}", self.page),
            offset => write!(f, "page {} and offset {offset}", self.page),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Decoded {
    pub text: String,
    /// In base64.
    pub jpegs: Vec<String>,
    pub next: Option<Position>,
}

/// The result, or why the file cannot be read.
pub type Response = Result<Decoded, String>;
