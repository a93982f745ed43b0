//! Keeps the versions of the memory files, and brings one back.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{
    config::desired::{Desired, Group},
    domain::{names::Name, redact, state_dir::StateDir},
    sandbox::workspace::Workspace,
    store::{Db, memory_versions::MemoryVersion},
};

pub(super) const FILE_NAME: &str = "CLAUDE.md";

/// No version is kept of a larger file.
const MAX_BYTES: u64 = 1 << 20;

pub struct MemoryFile {
    /// The name that its versions are stored under.
    owner: String,
    folder: PathBuf,
}

/// Notes what the files that a group's agent can write hold now.
pub fn note_files_of(db: &Db, desired: &Desired, group: &Group) -> Result<()> {
    let state_dir = StateDir::new(&desired.settings.state_dir);
    if group.admin {
        MemoryFile::of(&state_dir, None).note(db)?;
    }
    MemoryFile::of(&state_dir, Some(&group.name)).note(db)
}

impl MemoryFile {
    /// With no group, it is the one that all groups share.
    pub fn of(state_dir: &StateDir, group: Option<&Name>) -> Self {
        Self {
            owner: group.map(Name::to_string).unwrap_or_default(),
            folder: group.map_or(state_dir.global(), |group| state_dir.workspace(group)),
        }
    }

    pub fn read(&self) -> Result<String> {
        let Some(workspace) = Workspace::open_existing(&self.folder)? else {
            return Ok(String::new());
        };
        let text = workspace.read_text(Path::new(FILE_NAME), MAX_BYTES);
        let text = text.with_context(|| format!("cannot read {FILE_NAME}"))?;
        Ok(redact::text(&text).into())
    }

    /// Newest first.
    pub fn versions(&self, db: &Db) -> Result<Vec<MemoryVersion>> {
        db.memory_versions(&self.owner)
    }

    /// What the file held until now stays as a version.
    pub fn restore(&self, db: &Db, version: &MemoryVersion) -> Result<()> {
        self.note(db)?;
        let workspace = Workspace::open(&self.folder)?;
        let replaced = workspace.replace(Path::new(FILE_NAME), version.text.as_bytes());
        replaced.with_context(|| format!("cannot write {FILE_NAME}"))?;
        self.note(db)
    }

    /// A file that cannot be read must not hold up a turn, so it is passed over.
    fn note(&self, db: &Db) -> Result<()> {
        match self.read() {
            Ok(text) => db.add_memory_version(&self.owner, &text),
            Err(_) => Ok(()),
        }
    }
}
