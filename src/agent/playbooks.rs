//! The part of the system prompt that lists the playbooks: the owner's, and the agent's own.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use super::file;
use crate::wire::{
    paths::{OWN_PLAYBOOKS, PLAYBOOKS},
    playbook::{self, FILE, MAX_FRONT_MATTER_BYTES, MAX_PLAYBOOKS},
    text::escape_tags,
};

const HOW_TO_USE: &str = "Before a task that a playbook covers, read its file and follow it. Its \
                          paths start at its folder.";

/// A folder that an agent has filled must not slow down every turn.
const MAX_ENTRIES: usize = 10_000;

struct Entry {
    file: PathBuf,
    /// What it is for, or why it cannot be used.
    description: String,
}

/// The list takes at most `max_bytes`.
pub fn describe(max_bytes: usize) -> String {
    let mut text = format!(
        "To keep a procedure for next time, write a playbook: {OWN_PLAYBOOKS}/NAME/{FILE}, with \
         `name` and `description` (when to use it) in YAML front matter, and then the steps."
    );
    let mut entries = Vec::new();
    let mut unread = 0;
    for root in [PLAYBOOKS, OWN_PLAYBOOKS] {
        let folders = folders_in(root);
        unread += folders.len().saturating_sub(MAX_PLAYBOOKS);
        let first = folders.iter().take(MAX_PLAYBOOKS);
        entries.extend(first.map(|folder| read(folder)));
    }
    if entries.is_empty() {
        return text;
    }
    let lines = fit(&entries, max_bytes);
    text += &format!(" {HOW_TO_USE}{}", lines.concat());
    if unread > 0 || lines.len() < entries.len() {
        text += &format!("\nThere are more in {PLAYBOOKS} or {OWN_PLAYBOOKS}.");
    }
    text
}

fn folders_in(root: &str) -> Vec<PathBuf> {
    let mut folders: Vec<_> = file::entries(Path::new(root))
        .take(MAX_ENTRIES)
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect();
    folders.sort();
    folders
}

fn read(folder: &Path) -> Entry {
    let file = folder.join(FILE);
    let start = file::open(&file, OFlags::RDONLY)
        .and_then(|opened| file::read_up_to(&opened, MAX_FRONT_MATTER_BYTES));
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let description = match start {
        Ok(bytes) => match playbook::parse(&encoding_rs::UTF_8.decode(&bytes).0, &name) {
            Ok(front_matter) => front_matter.description,
            Err(mistake) => format!("[broken, {mistake}]"),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => "[broken: the file is missing]".into(),
        Err(error) => format!("[broken: {error}]"),
    };
    Entry { file, description }
}

/// One line for each entry. If they do not fit, the longest descriptions are cut, and only when
/// none is left are the last entries left out.
fn fit(entries: &[Entry], max_bytes: usize) -> Vec<String> {
    let lengths = entries.iter().map(|entry| entry.description.len());
    let mut max_description = lengths.max().unwrap_or(0);
    loop {
        let mut total = 0;
        let lines: Vec<_> = entries
            .iter()
            .map(|entry| line_for(entry, max_description))
            .take_while(|line| {
                total += line.len();
                total <= max_bytes
            })
            .collect();
        if lines.len() == entries.len() || max_description == 0 {
            return lines;
        }
        max_description = max_description * 3 / 4;
    }
}

fn line_for(entry: &Entry, max_description: usize) -> String {
    let whole = &entry.description;
    let shown = &whole[..whole.floor_char_boundary(max_description)];
    let mark = if shown.len() < whole.len() { "…" } else { "" };
    let line = format!("{}: {shown}{mark}", entry.file.display());
    format!("\n- {}", escape(&line))
}

/// The text can neither start a line nor open or close an element.
fn escape(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    escape_tags(&words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptions_are_cut_before_any_playbook_is_left_out() {
        let entry = |description: &str| Entry {
            file: "/a/SKILL.md".into(),
            description: description.into(),
        };
        let entries = [entry(&"é".repeat(500)), entry("Short.")];
        for (max_bytes, count) in [(2000, 2), (200, 2), (40, 2), (20, 1), (0, 0)] {
            let lines = fit(&entries, max_bytes);
            assert_eq!(lines.len(), count);
            assert!(lines.concat().len() <= max_bytes);
        }
        assert!(fit(&entries, 200)[1].ends_with("Short."));
    }
}
