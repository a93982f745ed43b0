//! Reads and changes a workspace's files on its owner's behalf.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cap_std::{
    ambient_authority,
    fs::{Dir, MetadataExt, Permissions, PermissionsExt},
};

use super::{Workspace, copy::PERMISSION_BITS, ownership::NewOwner, walk::walk};
use crate::{
    domain::ids::random_id,
    platform::unlocked::{UnlockedDir, is_gone},
};

/// A file that is replaced stays open to its owner, whatever an agent had made its mode.
const OWNER_READ_WRITE: u32 = 0o600;

impl Workspace {
    /// `None` if the directory is missing.
    pub fn open_existing(path: &Path) -> Result<Option<Self>> {
        match Dir::open_ambient_dir(path, ambient_authority()) {
            Ok(root) => Ok(Some(Self { root })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot open {}", path.display())),
        }
    }

    /// The regular files at any depth below `folder`, in the order of their names.
    pub fn files_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let directory = match self.root.open_dir(Path::new(".").join(folder)) {
            Err(error) if is_gone(&error) => return Ok(Vec::new()),
            opened => UnlockedDir::open(&opened?, ".".as_ref())?,
        };
        let mut files = Vec::new();
        walk(directory, folder.to_owned(), |entry, parent| {
            let path = parent.join(entry.name);
            files.extend(entry.metadata.is_file().then(|| path.clone()));
            Ok(Some(path))
        })?;
        Ok(files)
    }

    /// A missing file reads as an empty one.
    pub fn read_text(&self, path: &Path, max_bytes: u64) -> Result<String> {
        let bytes = self.read_bytes(path, max_bytes)?;
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    pub fn read_bytes(&self, path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
        let mut file = match self.open_file(path) {
            Err(error) if error.downcast_ref().is_some_and(is_missing) => return Ok(Vec::new()),
            opened => opened?,
        };
        let length = file.get_ref().metadata()?.len();
        ensure!(length <= max_bytes, "it is larger than {max_bytes} bytes");
        file.set_limit(max_bytes);
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The file holds either all of its old content or all of the new, and keeps its permissions. If
    /// it is a symlink to another file of the workspace, that file is changed.
    pub fn replace(&self, path: &Path, content: &[u8]) -> Result<()> {
        let path = self.root.canonicalize(path).unwrap_or(path.into());
        let name = path.file_name().context("it is not a file")?;
        let parent = Path::new(".").join(path.with_file_name(""));
        let folder = self.root.open_dir(parent)?;
        let temporary = format!(".{}", random_id());
        let write = || {
            let mut file = folder.create(&temporary)?;
            if let Ok(old) = folder.metadata(name) {
                let mode = (old.mode() & PERMISSION_BITS) | OWNER_READ_WRITE;
                file.set_permissions(Permissions::from_mode(mode))?;
            }
            file.write_all(content)?;
            file.sync_all()?;
            if let Some(owner) = NewOwner::if_needed(self.user()?) {
                owner.take_entry(&folder, &temporary)?;
            }
            folder.rename(&temporary, &folder, name)
        };
        Ok(write().inspect_err(|_| drop(folder.remove_file(&temporary)))?)
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.root.is_file(path)
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        match self.root.remove_file(path) {
            Err(error) if is_missing(&error) => Ok(()),
            removed => Ok(removed?),
        }
    }
}

fn is_missing(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

#[cfg(test)]
mod tests {
    use std::{
        fs::{self, Permissions},
        os::unix::fs::PermissionsExt,
    };

    use super::Workspace;

    #[test]
    fn a_file_that_is_replaced_keeps_its_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes");
        let workspace = Workspace::open(folder.path()).unwrap();
        for (before, after) in [(0o600, 0o600), (0o664, 0o664), (0o4500, 0o700)] {
            fs::write(&path, "old").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(before)).unwrap();
            workspace.replace("notes".as_ref(), b"new").unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"new");
            let mode = path.metadata().unwrap().permissions().mode();
            assert_eq!(mode & 0o7777, after);
        }
    }
}
