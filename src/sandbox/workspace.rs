//! The host's only access to files that a sandbox controls. No path here can lead out of the
//! workspace, and no FIFO can block it.

use std::{
    ffi::OsStr,
    io::{
        Read, {self},
    },
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use cap_std::{
    ambient_authority,
    fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt},
};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid};

use crate::{
    platform::{files::private_dir, user::agent_ids},
    wire::paths,
};

/// The largest attachment, in or out.
pub const MAX_FILE: u64 = 100 << 20;

/// Past this, a group's oldest downloads make room.
const MAX_ATTACHMENTS: u64 = 2 << 30;

const MAX_DEPTH: usize = 100;

const ATTACHMENTS: &str = "attachments";

pub struct Workspace(Dir);

impl Workspace {
    pub fn open(path: &Path) -> io::Result<Self> {
        private_dir(path)?;
        Dir::open_ambient_dir(path, ambient_authority()).map(Self)
    }

    /// Opens a regular file, at a path inside this directory.
    pub fn file(&self, path: &Path) -> anyhow::Result<io::Take<std::fs::File>> {
        let file = open_without_blocking(&self.0, path)?;
        let metadata = file.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(
            metadata.len() <= MAX_FILE,
            "it is larger than the limit of {} MiB",
            MAX_FILE >> 20
        );
        Ok(file.into_std().take(MAX_FILE))
    }

    /// Stores a download under a fresh name, and returns its path inside the sandbox.
    pub fn attach(&self, name: &str, content: &mut dyn Read) -> anyhow::Result<String> {
        self.0.create_dir_all(ATTACHMENTS)?;
        let folder = self
            .0
            .open_dir(ATTACHMENTS)
            .context("cannot open attachments/")?;
        let name = format!(
            "{}-{}",
            &crate::domain::ids::random_id()[..8],
            plain_name(name)
        );
        let mut file = folder.open_with(&name, OpenOptions::new().write(true).create_new(true))?;
        io::copy(content, &mut file)?;
        file.sync_all()?;
        let owner = self.0.dir_metadata().map(|own| {
            if own.uid() == 0 {
                agent_ids()
            } else {
                (own.uid(), own.gid())
            }
        })?;
        give(&self.0, ATTACHMENTS.as_ref(), owner)?;
        give(&folder, name.as_ref(), owner)?;
        self.prune(Duration::MAX)?;
        Ok(format!("{}/{ATTACHMENTS}/{name}", paths::GROUP))
    }

    /// Removes downloads that are older than `retention`, or past the bound.
    pub fn prune(&self, retention: Duration) -> io::Result<()> {
        let Ok(entries) = self.0.read_dir(ATTACHMENTS) else {
            return Ok(());
        };
        let dated = |entry: cap_std::fs::DirEntry| {
            let metadata = entry
                .metadata()
                .ok()
                .filter(|metadata| metadata.is_file())?;
            let age = SystemTime::now()
                .duration_since(metadata.modified().ok()?.into_std())
                .unwrap_or_default();
            Some((age, metadata.len(), entry))
        };
        let mut files: Vec<_> = entries.flatten().take(100_000).filter_map(dated).collect();
        files.sort_by_key(|(age, ..)| *age);
        let mut total = 0u64;
        for (age, size, entry) in files {
            total = total.saturating_add(size);
            if age > retention || total > MAX_ATTACHMENTS {
                entry.remove_file()?;
            }
        }
        Ok(())
    }

    /// Gives the agent whatever root has put here, such as an edited memory or a restored backup.
    pub fn hand_over(&self, owner: (u32, u32)) -> io::Result<()> {
        if rustix::process::geteuid().is_root() {
            hand_over(&self.0, owner, 0)
        } else {
            Ok(())
        }
    }
}

fn open_without_blocking(dir: &Dir, path: &Path) -> io::Result<cap_std::fs::File> {
    dir.open_with(
        path,
        OpenOptions::new()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits().cast_signed()),
    )
}

fn subdirectory(dir: &Dir, name: &OsStr) -> io::Result<Dir> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(Dir::from_std_file(
        rustix::fs::openat(dir, name, flags, Mode::empty())?.into(),
    ))
}

/// Copies the `wanted` entries of a directory. Symlinks stay symlinks; FIFOs and sockets are left out.
pub fn copy_tree(from: &Dir, to: &Dir, wanted: &dyn Fn(&OsStr) -> bool) -> anyhow::Result<()> {
    copy_level(from, to, wanted, 0)
}

fn copy_level(
    from: &Dir,
    to: &Dir,
    wanted: &dyn Fn(&OsStr) -> bool,
    depth: usize,
) -> anyhow::Result<()> {
    ensure!(
        depth < MAX_DEPTH,
        "directories are nested more than {MAX_DEPTH} deep"
    );
    for entry in from.entries()? {
        let name = entry?.file_name();
        // It may have been removed since it was listed.
        let Some(metadata) = from.symlink_metadata(&name).ok().filter(|_| wanted(&name)) else {
            continue;
        };
        let copy = || {
            if metadata.is_dir() {
                to.create_dir_all(&name)?;
                copy_level(
                    &subdirectory(from, &name)?,
                    &to.open_dir(&name)?,
                    &|_| true,
                    depth + 1,
                )?;
            } else if metadata.is_symlink() {
                to.symlink_contents(from.read_link_contents(&name)?, &name)?;
            } else if metadata.is_file() {
                let mut copy = to
                    .open_with(
                        &name,
                        OpenOptions::new()
                            .write(true)
                            .create_new(true)
                            .mode(metadata.mode() & 0o777),
                    )?
                    .into_std();
                io::copy(
                    &mut open_without_blocking(from, name.as_ref())?
                        .into_std()
                        .take(metadata.len()),
                    &mut copy,
                )?;
            }
            anyhow::Ok(())
        };
        copy().with_context(|| crate::domain::text::one_line(&name.to_string_lossy()))?;
    }
    Ok(())
}

fn hand_over(dir: &Dir, owner: (u32, u32), depth: usize) -> io::Result<()> {
    for entry in dir.entries()?.flatten().take(100_000) {
        let Some(metadata) = entry
            .metadata()
            .ok()
            .filter(|metadata| metadata.uid() != owner.0)
        else {
            continue;
        };
        if metadata.is_dir() && depth < MAX_DEPTH {
            hand_over(&subdirectory(dir, &entry.file_name())?, owner, depth + 1)?;
        } else {
            give(dir, entry.file_name().as_ref(), owner)?;
        }
    }
    give(dir, ".".as_ref(), owner)
}

fn give(dir: &Dir, name: &Path, (uid, gid): (u32, u32)) -> io::Result<()> {
    // Any other daemon is the agent's user already, and a hardened unit forbids it the call.
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    Ok(rustix::fs::chownat(
        dir,
        name,
        Some(uid),
        Some(gid),
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}

/// The end of a file name, with nothing in it that a shell or a path would read.
pub fn plain_name(name: &str) -> String {
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(120))..];
    let plain = name.replace(
        |c: char| !c.is_alphanumeric() && !matches!(c, '.' | '-'),
        "_",
    );
    let plain = plain.trim_start_matches(['.', '-']);
    if plain.is_empty() { "file" } else { plain }.into()
}
