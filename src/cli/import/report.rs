//! What an import did, and what it leaves for the user to do.

use serde::Serialize;

use crate::domain::text::one_line;

#[derive(Default, Serialize)]
pub struct Report {
    /// TOML that is safe to print as it is.
    pub config: String,
    pub state_dir: String,
    /// How many tasks this run added.
    pub tasks: usize,
    /// How many saved values this run added.
    pub state: usize,
    /// How many files this run added.
    pub files: usize,
    /// What was not imported, and why.
    pub left_behind: Notes,
    /// What was imported but works differently now.
    pub review: Notes,
    /// Lines of memory and of prompts that are no longer true.
    pub outdated: Notes,
    /// The errors that `nonnaclaw check` finds in `config`.
    pub errors: Notes,
}

/// Lines that are safe to print.
#[derive(Default, Serialize)]
pub struct Notes(Vec<String>);

impl Notes {
    pub fn add(&mut self, note: impl AsRef<str>) {
        self.0.push(one_line(note.as_ref()));
    }

    pub fn lines(&self) -> &[String] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
