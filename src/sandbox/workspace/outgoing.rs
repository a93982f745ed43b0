//! The host's copies of the files that a channel sends. Each is at `outgoing/FOLDER/NAME` in the
//! skill's `HOME`, where the skill may have put symlinks. None of those can lead out of the `HOME`.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cap_std::{
    ambient_authority,
    fs::{Dir, DirEntry, MetadataExt, OpenOptions, OpenOptionsExt},
};

use super::{bounds::MAX_ENTRIES, ownership::NewOwner};
use crate::{
    domain::ids::random_id,
    platform::{directory::open_file_without_blocking, files::private_dir, user::UserIds},
};

const OUTGOING_DIR: &str = "outgoing";

/// The `TMPDIR` of a confined channel, in its `HOME`. The host cannot see its `/tmp`.
pub const TEMPORARY_DIR: &str = "nonnaclaw-tmp";

/// How far the `HOME` is above a copy.
const LEVELS_BELOW_HOME: usize = 3;

/// A copy that is removed when this is dropped, unless it is kept.
pub struct OutgoingCopy(PathBuf);

impl OutgoingCopy {
    /// The copy belongs to the owner of `home`, which is the user that the skill runs as.
    pub fn create(home: &Path, name: &str, content: &mut dyn Read) -> Result<Self> {
        private_dir(home)?;
        let root = Dir::open_ambient_dir(home, ambient_authority())?;
        let folder_path = Path::new(OUTGOING_DIR).join(format!("file-{}", random_id()));
        root.create_dir_all(&folder_path)
            .context("cannot write to outgoing/ in the skill's HOME")?;
        let copy = Self(home.join(&folder_path).join(name));
        let folder = root.open_dir(folder_path)?;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        let mut file = folder.open_with(name, &options)?;
        io::copy(content, &mut file)?;
        file.sync_all()?;

        let metadata = root.dir_metadata()?;
        let user = UserIds {
            uid: metadata.uid(),
            gid: metadata.gid(),
        };
        if let Some(owner) = NewOwner::if_needed(user) {
            owner.take_entry(&root, OUTGOING_DIR)?;
            owner.take_tree(&folder)?;
        }
        Ok(copy)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for OutgoingCopy {
    fn drop(&mut self) {
        let _ = remove_copy(&self.0);
    }
}

/// Returns `None` if the copy is larger than `max_bytes`.
pub fn read_copy(copy: &Path, max_bytes: u64) -> Result<Option<Vec<u8>>> {
    let (home, relative) = open_home_of(copy)?;
    let file = open_file_without_blocking(&home, relative)?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "its copy is not a regular file");
    if metadata.len() > max_bytes {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Removes a copy with its folder.
pub fn remove_copy(copy: &Path) -> Result<()> {
    let (home, relative) = open_home_of(copy)?;
    Ok(home.remove_dir_all(relative.parent().unwrap_or(relative))?)
}

/// Removes the copies and temporary files that are older than `max_age`, but not the `needed`
/// folders.
pub fn prune_copies(home: &Path, max_age: Duration, needed: &HashSet<&OsStr>) {
    let Ok(home) = Dir::open_ambient_dir(home, ambient_authority()) else {
        return;
    };
    let age = |entry: &DirEntry| {
        let modified = entry.metadata().ok()?.modified().ok()?;
        modified.into_std().elapsed().ok()
    };
    for name in [OUTGOING_DIR, TEMPORARY_DIR] {
        let Ok(directory) = home.open_dir(name) else {
            continue;
        };
        let entries = directory.entries().into_iter().flatten().flatten();
        for entry in entries.take(MAX_ENTRIES) {
            let name = entry.file_name();
            if age(&entry) > Some(max_age) && !needed.contains(&*name) {
                // What one skill has made impossible to remove must not end the upkeep.
                let _ = entry
                    .remove_file()
                    .or_else(|_| directory.remove_dir_all(name));
            }
        }
    }
}

fn open_home_of(copy: &Path) -> Result<(Dir, &Path)> {
    let home = copy.ancestors().nth(LEVELS_BELOW_HOME);
    let home = home.context("it is not in a skill's HOME")?;
    let directory = Dir::open_ambient_dir(home, ambient_authority())?;
    Ok((directory, copy.strip_prefix(home)?))
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_symlink_in_the_place_of_outgoing_leads_nowhere() {
        let home = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        let create = || OutgoingCopy::create(home.path(), "a", &mut "text".as_bytes());
        let copy = create().unwrap();
        assert_eq!(read_copy(copy.path(), 4).unwrap().unwrap(), b"text");
        assert_eq!(read_copy(copy.path(), 3).unwrap(), None);

        let outgoing = home.path().join(OUTGOING_DIR);
        let moved = outside.path().join("moved");
        fs::rename(&outgoing, &moved).unwrap();
        symlink(&moved, outgoing).unwrap();
        assert!(create().is_err());
        assert!(read_copy(copy.path(), 4).is_err());
        assert!(remove_copy(copy.path()).is_err());
        prune_copies(home.path(), Duration::ZERO, &HashSet::new());
        assert_eq!(fs::read_dir(moved).unwrap().count(), 1);
    }
}
