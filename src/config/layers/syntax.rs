//! What the parsers of a layer's text have in common.

use std::{collections::HashMap, ops::Range};

use serde_json::Value;

use crate::config::key::Key;

pub const MAX_NESTING: usize = 32;

#[derive(Clone, Copy)]
pub enum Syntax {
    Toml,
    Json,
    /// One `name=value`.
    Assignment,
}

/// As much of a text as could be read, and what is wrong with the rest.
pub struct Parsed {
    pub syntax: Syntax,
    pub value: Value,
    pub errors: Vec<SyntaxError>,
}

pub struct SyntaxError {
    pub span: Range<usize>,
    pub message: String,
}

/// Where each key of a text is written.
pub type Spans = HashMap<Key, EntrySpan>;

/// The bytes of one `name = value`. An item of a list has no name, so both are its value's.
pub struct EntrySpan {
    pub name: Range<usize>,
    pub value: Range<usize>,
}

pub fn too_deep_message() -> String {
    format!("values are nested deeper than the limit of {MAX_NESTING}")
}
