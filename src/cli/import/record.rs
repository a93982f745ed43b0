//! Remembers what earlier imports have brought, so that a later one does not bring back what was
//! deleted since. It keeps only digests, because a name may hold a text that is to be forgotten.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, ErrorKind, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::domain::{ids::digest, state_dir::StateDir};

/// The file in the state directory. It has one digest on each line.
pub const FILE: &str = "imported.txt";

/// What the report says of an item for which [`Record::is_left_out`] holds.
pub const LEFT_OUT_REASON: &str =
    "it was imported before, and has been removed here since; --restore-deleted brings it back";

/// Something of the original, as the original names it.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Task {
        id: &'a str,
    },
    SavedValue {
        folder: &'a str,
        key: &'a str,
    },
    /// A file, a symlink or a directory, as `groups/FOLDER/...`.
    Path(&'a Path),
}

impl Item<'_> {
    fn digest(self) -> String {
        match self {
            Self::Task { id } => digest(format!("task {id}")),
            Self::SavedValue { folder, key } => digest(format!("value {folder}/{key}")),
            Self::Path(path) => digest(path.as_os_str().as_bytes()),
        }
    }
}

pub struct Record {
    digests: BTreeSet<String>,
    restore_deleted: bool,
}

impl Record {
    /// With `restore_deleted`, nothing is left out.
    pub fn read(state_dir: &StateDir, restore_deleted: bool) -> Result<Self> {
        let file = state_dir.path().join(FILE);
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        Ok(Self {
            digests: text.lines().map(String::from).collect(),
            restore_deleted,
        })
    }

    /// Whether an item that is missing in the state directory is to stay missing.
    pub fn is_left_out(&self, item: Item) -> bool {
        !self.restore_deleted && self.digests.contains(&item.digest())
    }

    /// Notes that the state directory has the item now.
    pub fn add(&mut self, item: Item) {
        self.digests.insert(item.digest());
    }

    pub fn write(&self, state_dir: &StateDir) -> io::Result<()> {
        let lines: Vec<&str> = self.digests.iter().map(String::as_str).collect();
        let mut draft = NamedTempFile::new_in(state_dir.path())?;
        draft.write_all(lines.join("\n").as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(state_dir.path().join(FILE))?;
        Ok(())
    }
}
