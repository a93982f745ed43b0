//! What a confined skill was refused, each with the line that would allow it.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex},
};

use super::{log_file::LogFile, names::Name, state_dir::StateDir, sync::lock};

/// A skill decides what it is refused, so it could add hints without end.
const MAX_HINTS_PER_SKILL: usize = 10;

/// Tells how to let a skill see a path.
pub fn paths_line(skill: &str, path: &Path, write: bool) -> String {
    // A JSON string is also a TOML string.
    let host = serde_json::Value::from(path.to_string_lossy());
    let access = if write { ", write = true" } else { "" };
    format!("add to [skills.{skill}]: paths = [{{ host = {host}{access} }}]")
}

#[derive(Clone)]
pub struct Hints {
    state_dir: StateDir,
    by_skill: Arc<Mutex<BTreeMap<Name, Vec<String>>>>,
}

impl Hints {
    pub fn new(state_dir: StateDir) -> Self {
        Self {
            state_dir,
            by_skill: Arc::default(),
        }
    }

    /// Keeps a hint for `status`, and writes it to the skill's log, both only once.
    pub fn add(&self, skill: &Name, hint: String) {
        let mut by_skill = lock(&self.by_skill);
        let hints = by_skill.entry(skill.clone()).or_default();
        if hints.len() < MAX_HINTS_PER_SKILL && !hints.contains(&hint) {
            LogFile::new(&self.state_dir, skill).write(format!("nonnaclaw: {hint}").as_bytes());
            hints.push(hint);
        }
    }

    pub fn of(&self, skill: &str) -> Vec<String> {
        lock(&self.by_skill).get(skill).cloned().unwrap_or_default()
    }

    /// Forgets a skill's hints, because its config has changed.
    pub fn clear(&self, skill: &str) {
        lock(&self.by_skill).remove(skill);
    }
}
