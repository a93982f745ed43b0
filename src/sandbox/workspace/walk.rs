//! Walks a directory tree that a sandbox may be changing. It follows no symlink, enters directories
//! of any mode, and leaves out what vanishes meanwhile.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    io,
};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, Metadata};

use crate::{
    domain::text::one_line,
    platform::unlocked::{UnlockedDir, is_gone},
};

/// A directory stays open while it has entries left to visit. So this bounds how often a tree may
/// branch on the way down, and not how deep it is.
const MAX_OPEN_DIRECTORIES: usize = 200;

/// An error names no more of a path than this.
const MAX_SHOWN_PATH_BYTES: usize = 300;

pub struct Entry<'a> {
    pub parent: &'a Dir,
    pub name: &'a OsStr,
    pub metadata: Metadata,
}

struct Level<T> {
    directory: UnlockedDir,
    unvisited: BTreeSet<OsString>,
    /// Empty, or ends with a slash.
    shown_path: String,
    value: T,
}

/// Calls `visit` with each entry and the value of its directory. To have a directory entered,
/// `visit` returns the value for it. After an error the walk goes on, and returns the first.
pub fn walk<T>(
    root: UnlockedDir,
    value: T,
    mut visit: impl FnMut(&Entry, &T) -> io::Result<Option<T>>,
) -> Result<()> {
    let mut outcome = Ok(());
    let mut levels = vec![Level::new(root, String::new(), value)?];
    while let Some(mut level) = levels.pop() {
        let Some(name) = level.unvisited.pop_first() else {
            continue;
        };
        let below = level.visit(&name, levels.len(), &mut visit);
        let below = below.with_context(|| level.path_of(&name));
        if !level.unvisited.is_empty() {
            levels.push(level);
        }
        match below {
            Ok(below) => levels.extend(below),
            Err(error) if error.downcast_ref().is_some_and(is_gone) => {}
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome
}

impl<T> Level<T> {
    fn new(directory: UnlockedDir, shown_path: String, value: T) -> io::Result<Self> {
        let names = directory.entries()?.map(|entry| Ok(entry?.file_name()));
        Ok(Self {
            unvisited: names.collect::<io::Result<_>>()?,
            directory,
            shown_path,
            value,
        })
    }

    /// Visits one entry, and returns its level if it is to be entered.
    fn visit(
        &self,
        name: &OsStr,
        open_directories: usize,
        visit: &mut impl FnMut(&Entry, &T) -> io::Result<Option<T>>,
    ) -> Result<Option<Self>> {
        let entry = Entry {
            parent: &self.directory,
            name,
            metadata: self.directory.symlink_metadata(name)?,
        };
        let Some(value) = visit(&entry, &self.value)?.filter(|_| entry.metadata.is_dir()) else {
            return Ok(None);
        };
        ensure!(
            open_directories < MAX_OPEN_DIRECTORIES,
            "directories are nested more than {MAX_OPEN_DIRECTORIES} deep"
        );
        let directory = UnlockedDir::open(entry.parent, name)?;
        Ok(Some(Self::new(directory, self.path_of(name) + "/", value)?))
    }

    fn path_of(&self, name: &OsStr) -> String {
        let path = self.shown_path.clone() + &one_line(&name.to_string_lossy());
        path[..path.floor_char_boundary(MAX_SHOWN_PATH_BYTES)].into()
    }
}
