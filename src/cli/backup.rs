//! Makes a copy of the state directory that a daemon can start from.

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cap_std::{ambient_authority, fs::Dir};
use jiff::Timestamp;

use super::{global::Global, import, output};
use crate::{
    config::registered,
    domain::state_dir::StateDir,
    platform::{
        files::{private_dir, sync_file_system},
        user::own_uid,
    },
    sandbox::workspace::copy_tree,
    store,
};

/// What is copied besides the database. Sockets and logs are not worth keeping.
const COPIED_ENTRIES: [&str; 8] = [
    "groups",
    "homes",
    "global",
    "skills",
    "scopes",
    "logins",
    registered::FILE,
    import::record::FILE,
];

const STAGING_NAME: &str = "incomplete-backup";

const OWNER_ONLY_MODE: u32 = 0o700;

pub fn run(target: &Path, global: &Global) -> Result<()> {
    let file = global.source().file;
    ensure!(
        global.config.is_none() || file.exists(),
        "there is no config {}",
        file.display()
    );
    let state_dir = global.state_dir();
    backup(&state_dir, target)?;
    output::note(&format!(
        "Copied {} to {}.",
        state_dir.path().display(),
        target.display()
    ));
    Ok(())
}

/// The copy of the database is consistent, even while a daemon runs. The other files are copied
/// one after another.
fn backup(state_dir: &StateDir, target: &Path) -> Result<()> {
    ensure!(
        state_dir.database().exists(),
        "there is no database in {}",
        state_dir.path().display()
    );
    let staging = Staging::create(state_dir, target)?;
    copy_state(state_dir, &staging.path)
        .and_then(|()| staging.publish())
        .inspect_err(|_| {
            let _ = fs::remove_dir_all(&staging.path);
        })
        .context("no backup was made")
}

fn copy_state(state_dir: &StateDir, directory: &Path) -> Result<()> {
    let database = StateDir::new(directory).database();
    store::backup(&state_dir.database(), &database, Timestamp::now())
        .context("cannot copy the database")?;

    let from = Dir::open_ambient_dir(state_dir.path(), ambient_authority())?;
    let to = Dir::open_ambient_dir(directory, ambient_authority())?;
    copy_tree(&from, &to, &|name| {
        COPIED_ENTRIES.iter().any(|entry| name == *entry)
    })?;
    Ok(sync_file_system(directory)?)
}

/// The directory in which a backup is made until it is whole. It lies beside the target, or inside
/// one that exists, since that may be a disk of its own.
struct Staging {
    path: PathBuf,
    target: PathBuf,
    _lock: File,
}

impl Staging {
    /// Clears away what an earlier backup to the same target left when it was killed.
    fn create(state_dir: &StateDir, target: &Path) -> Result<Self> {
        let cannot_create = || format!("cannot create {}", target.display());
        let target = resolve(target).with_context(cannot_create)?;
        let real_state_dir = state_dir.path().canonicalize()?;
        let is_inside_source = COPIED_ENTRIES
            .iter()
            .any(|entry| target.starts_with(real_state_dir.join(entry)));
        ensure!(
            !is_inside_source,
            "a backup cannot lie inside what it copies"
        );

        let path = if target.exists() {
            ensure!(
                holds_only_staging(&target),
                "{} exists, and is not an empty directory",
                target.display()
            );
            target.join(STAGING_NAME)
        } else {
            target.with_added_extension(STAGING_NAME)
        };
        private_dir(&path).with_context(cannot_create)?;
        let metadata = fs::symlink_metadata(&path)?;
        ensure!(
            metadata.is_dir() && metadata.uid() == own_uid(),
            "{} is in the way; remove it",
            path.display()
        );
        let lock = File::open(&path)?;
        ensure!(
            !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
            "another backup to {} is running",
            target.display()
        );
        for entry in path.read_dir()? {
            let left = entry?.path();
            fs::remove_file(&left).or_else(|_| fs::remove_dir_all(&left))?;
        }
        Ok(Self {
            path,
            target,
            _lock: lock,
        })
    }

    fn publish(&self) -> Result<()> {
        if self.path.starts_with(&self.target) {
            // A directory that already existed may have wider permissions.
            fs::set_permissions(&self.target, Permissions::from_mode(OWNER_ONLY_MODE))?;
            for entry in COPIED_ENTRIES {
                if self.path.join(entry).symlink_metadata().is_ok() {
                    fs::rename(self.path.join(entry), self.target.join(entry))?;
                }
            }
            // The database goes last, so a directory that has it has everything.
            let database = |directory| StateDir::new(directory).database();
            fs::rename(database(&self.path), database(&self.target))?;
            fs::remove_dir(&self.path)?;
        } else {
            fs::rename(&self.path, &self.target)?;
        }
        Ok(sync_file_system(&self.target)?)
    }
}

/// `target` with its symlinks resolved. It need not exist, and its parent is created.
fn resolve(target: &Path) -> Result<PathBuf> {
    if target.exists() {
        return Ok(target.canonicalize()?);
    }
    let target = std::path::absolute(target)?;
    let name = target.file_name().context("it has no name")?;
    let parent = target.parent().context("it has no parent")?;
    private_dir(parent)?;
    Ok(parent.canonicalize()?.join(name))
}

fn holds_only_staging(path: &Path) -> bool {
    path.read_dir().is_ok_and(|mut entries| {
        entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == STAGING_NAME))
    })
}
