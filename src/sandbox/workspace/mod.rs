//! The host's only access to files that a sandbox controls. No path here can lead out of the
//! workspace, and no FIFO can block it.

mod bounds;
mod copy;
mod edit;
pub mod outgoing;
mod ownership;
mod remove;
mod walk;

use std::{
    fs::File,
    io::{self, Read, Take},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cap_std::{
    ambient_authority,
    fs::{Dir, DirEntry, MetadataExt, OpenOptions},
};

pub(super) use self::walk::{Entry, walk};
use self::{bounds::MAX_ENTRIES, ownership::NewOwner};
pub use self::{copy::copy_tree, remove::remove_tree};
use crate::{
    domain::ids::random_id,
    platform::{
        directory::open_file_without_blocking,
        files::private_dir,
        unlocked::UnlockedDir,
        user::{ROOT_ID, UserIds, unprivileged_user},
    },
    wire::paths,
};

const MIB: u64 = 1 << 20;

/// The size in bytes of the largest attachment, received or sent.
pub const MAX_FILE_BYTES: u64 = 100 * MIB;

/// When a group's attachments take more than this, the oldest are removed.
const MAX_TOTAL_ATTACHMENT_BYTES: u64 = 2048 * MIB;

pub const ATTACHMENTS_DIR: &str = "attachments";

const RANDOM_DIGITS_IN_NAME: usize = 8;
const MAX_NAME_BYTES: usize = 120;

/// The name under which the attachment at `path` was sent. `None` for any other file.
pub fn name_as_sent(path: &str) -> Option<&str> {
    let name = path.strip_prefix(&format!("{}/{ATTACHMENTS_DIR}/", paths::GROUP))?;
    let (random, sent) = name.split_once('-')?;
    (random.len() == RANDOM_DIGITS_IN_NAME).then_some(sent)
}

#[derive(Debug, thiserror::Error)]
#[error("it is larger than the limit of {} MiB", MAX_FILE_BYTES / MIB)]
pub struct FileTooLarge;

pub struct Workspace {
    root: Dir,
}

impl Workspace {
    /// Opens a directory, and creates it first if it is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        private_dir(path)?;
        let root = Dir::open_ambient_dir(path, ambient_authority())?;
        Ok(Self { root })
    }

    /// Opens a regular file, at a path inside this directory.
    pub fn open_file(&self, path: &Path) -> Result<Take<File>> {
        let file = open_file_without_blocking(&self.root, path)?;
        let metadata = file.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(metadata.len() <= MAX_FILE_BYTES, FileTooLarge);
        Ok(file.into_std().take(MAX_FILE_BYTES))
    }

    /// As [`Self::open_file`], for a path as the group's agent would write it.
    pub fn open_as_named_inside(&self, path: &str) -> Result<Take<File>> {
        let path = Path::new(path);
        self.open_file(path.strip_prefix(paths::GROUP).unwrap_or(path))
    }

    /// Stores an attachment under a new name, and returns its path inside the sandbox.
    pub fn attach(&self, name: &str, content: &mut dyn Read) -> Result<String> {
        self.root.create_dir_all(ATTACHMENTS_DIR)?;
        let attachments = self
            .root
            .open_dir(ATTACHMENTS_DIR)
            .context("cannot open attachments/")?;

        let random = &random_id()[..RANDOM_DIGITS_IN_NAME];
        let name = format!("{random}-{}", plain_name(name));
        let mut options = OpenOptions::new();
        options.write(true).create_new(true);
        let mut file = attachments.open_with(&name, &options)?;
        if let Err(error) = io::copy(content, &mut file).and_then(|_| file.sync_all()) {
            let _ = attachments.remove_file(&name);
            return Err(error.into());
        }

        if let Some(owner) = NewOwner::if_needed(self.user()?) {
            owner.take_entry(&self.root, ATTACHMENTS_DIR)?;
            owner.take_entry(&attachments, &name)?;
        }
        self.prune(Duration::MAX)?;
        Ok(format!("{}/{ATTACHMENTS_DIR}/{name}", paths::GROUP))
    }

    /// Removes the attachments that are older than `retention`, and the oldest of the others if
    /// they take too much space.
    pub fn prune(&self, retention: Duration) -> io::Result<()> {
        let Ok(entries) = self.root.read_dir(ATTACHMENTS_DIR) else {
            return Ok(());
        };
        let mut attachments: Vec<_> = entries
            .flatten()
            .take(MAX_ENTRIES)
            .filter_map(Attachment::from_entry)
            .collect();
        attachments.sort_by_key(|attachment| attachment.age);
        let mut total_bytes = 0u64;
        for attachment in attachments {
            total_bytes = total_bytes.saturating_add(attachment.bytes);
            if attachment.age > retention || total_bytes > MAX_TOTAL_ATTACHMENT_BYTES {
                attachment.entry.remove_file()?;
            }
        }
        Ok(())
    }

    /// Gives `user` whatever root has put here, such as an edited memory or a restored backup.
    pub fn give_to(&self, user: UserIds) -> io::Result<()> {
        match NewOwner::if_needed(user) {
            Some(owner) => owner.take_tree(&self.root),
            None => Ok(()),
        }
    }

    /// Gives `user` every entry, however deep, if the directory itself belongs to another user.
    pub fn give_whole_tree_to(path: &Path, user: UserIds) -> Result<()> {
        let Some(owner) = NewOwner::if_needed(user) else {
            return Ok(());
        };
        if Self::open(path)?.root.dir_metadata()?.uid() == user.uid {
            return Ok(());
        }
        walk(UnlockedDir::open_path(path)?, (), |entry, ()| {
            owner.take_entry(entry.parent, entry.name).map(Some)
        })
    }

    /// The user that this workspace belongs to. It still belongs to root if no sandbox has run
    /// here.
    fn user(&self) -> io::Result<UserIds> {
        let metadata = self.root.dir_metadata()?;
        if metadata.uid() == ROOT_ID {
            return Ok(unprivileged_user());
        }
        Ok(UserIds {
            uid: metadata.uid(),
            gid: metadata.gid(),
        })
    }
}

struct Attachment {
    entry: DirEntry,
    age: Duration,
    bytes: u64,
}

impl Attachment {
    /// Returns `None` for anything but a regular file.
    fn from_entry(entry: DirEntry) -> Option<Self> {
        let metadata = entry.metadata().ok()?;
        if !metadata.is_file() {
            return None;
        }
        // The kernel dates files by the machine's clock, so their age is measured by it too.
        let modified = metadata.modified().ok()?.into_std();
        Some(Self {
            entry,
            age: modified.elapsed().unwrap_or_default(),
            bytes: metadata.len(),
        })
    }
}

/// The end of a file name, without any character that has a meaning in a shell or a path.
pub fn plain_name(name: &str) -> String {
    let file_name = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let excess = file_name.len().saturating_sub(MAX_NAME_BYTES);
    let end = &file_name[file_name.ceil_char_boundary(excess)..];
    let replaced = end.replace(|character| !is_safe_in_name(character), "_");
    match replaced.trim_start_matches(['.', '-']) {
        "" => "file".into(),
        plain => plain.into(),
    }
}

fn is_safe_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '.' | '-')
}
