//! One skill's installations on disk.
//!
//! A virtual environment cannot be moved, so each installation is made in place, in a directory
//! with a new name. It counts only once it has its record, which is written last. Whoever uses it
//! holds a shared lock on the record, and whoever adds or removes one holds the store's lock.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{task::spawn_blocking, time::sleep};

use super::installation::{Installation, Record};
use crate::{
    config::{desired::Desired, install::InstallRequest, json_file, package::Package},
    domain::{ids::random_id, names::Name, owner::Owner, state_dir::StateDir},
    platform::files::{private_dir, sync_file_system},
    sandbox::workspace::remove_tree,
};

const RECORD: &str = "installed.json";
/// Names the installation that a daemon ran last.
const LAST_RUN: &str = "last-run.json";
const LOCK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct PackageStore(PathBuf);

/// An installation that is being made. No container sees `root` itself.
pub struct Draft {
    root: PathBuf,
    pub files: PathBuf,
    /// The installer's `HOME`, which is not kept.
    pub scratch: PathBuf,
}

impl PackageStore {
    pub fn new(state_dir: &StateDir, skill: &str) -> Self {
        Self(state_dir.packages().join(skill))
    }

    /// Of several that would do, this prefers the one that a daemon ran last.
    pub fn find(&self, request: &InstallRequest) -> Option<Installation> {
        let candidates = self.last_run_dir().into_iter().chain(self.directories());
        candidates
            .filter_map(|directory| open(&directory))
            .find(|installation| installation.record.satisfies(request))
    }

    /// What a daemon ran last, if that is any version of `package`.
    pub fn last_run(&self, package: &Package) -> Option<Installation> {
        let installation = open(&self.last_run_dir()?)?;
        let old = &installation.record.package;
        (old.registry == package.registry && old.name == package.name).then_some(installation)
    }

    pub fn note_run(&self, installation: &Installation) -> Result<()> {
        let directory = installation.record.files.parent();
        Ok(json_file::write(&self.0.join(LAST_RUN), &directory)?)
    }

    /// Keeps other processes from adding and removing installations, until the file is dropped.
    pub async fn lock(&self) -> Result<File> {
        let context = || format!("cannot use {}", self.0.display());
        private_dir(&self.0).with_context(context)?;
        let directory = File::open(&self.0).with_context(context)?;
        loop {
            match directory.try_lock() {
                Ok(()) => return Ok(directory),
                Err(TryLockError::WouldBlock) => sleep(LOCK_INTERVAL).await,
                Err(TryLockError::Error(error)) => return Err(error).with_context(context),
            }
        }
    }

    /// The caller holds the lock.
    pub fn new_draft(&self) -> Result<Draft> {
        let root = self.0.join(random_id());
        let draft = Draft {
            files: root.join("files"),
            scratch: root.join("scratch"),
            root,
        };
        private_dir(&draft.files)?;
        private_dir(&draft.scratch)?;
        Ok(draft)
    }

    /// Removes what failed installers left, as far as that can be done. The caller holds the lock.
    pub async fn remove_drafts(&self) {
        let mut drafts = self.directories();
        drafts.retain(|directory| !directory.join(RECORD).exists());
        for draft in drafts {
            let _ = spawn_blocking(move || remove_tree(&draft)).await;
        }
    }

    /// Removes each installation that no process uses, and returns how many are left.
    pub async fn remove_unused(&self) -> Result<usize> {
        let _lock = self.lock().await?;
        let mut in_use = 0;
        for directory in self.directories() {
            let path = directory.join(RECORD);
            let Ok(record) = File::open(&path) else {
                continue;
            };
            match record.try_lock() {
                Ok(()) => fs::remove_file(path)?,
                Err(_) => in_use += 1,
            }
        }
        self.remove_drafts().await;
        Ok(in_use)
    }

    fn last_run_dir(&self) -> Option<PathBuf> {
        let directory: PathBuf = json_file::read(&self.0.join(LAST_RUN)).ok()??;
        Some(self.0.join(directory.file_name()?))
    }

    fn directories(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        paths.filter(|path| path.is_dir()).collect()
    }
}

impl Draft {
    /// The files reach the disk before the record does, so that a crash leaves all or nothing.
    pub async fn commit(self, record: Record) -> Result<Installation> {
        let commit = move || {
            remove_tree(&self.scratch)?;
            sync_file_system(&self.root)?;
            json_file::write(&self.root.join(RECORD), &record)?;
            open(&self.root).context("its record cannot be read")
        };
        spawn_blocking(commit).await?
    }
}

/// `None` if the installation is not whole, was moved, or has lost its interpreter.
fn open(directory: &Path) -> Option<Installation> {
    let path = directory.join(RECORD);
    let in_use = File::open(&path).ok()?;
    in_use.try_lock_shared().ok()?;
    // It is read by its path, in case it was removed before it was locked.
    let record: Record = json_file::read(&path).ok()??;
    let is_usable = record.files.starts_with(directory) && record.interpreter.exists();
    is_usable.then(|| Installation::new(record, in_use))
}

pub fn is_installed(state_dir: &StateDir, skill: &str, request: &InstallRequest) -> bool {
    PackageStore::new(state_dir, skill).find(request).is_some()
}

/// Removes the packages of the skills that are gone, or that now run without one.
pub async fn remove_undeclared(desired: &Desired) -> Result<()> {
    let settings = &desired.settings;
    let state_dir = StateDir::new(&settings.state_dir);
    let entries = fs::read_dir(state_dir.packages()).into_iter().flatten();
    let names = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for skill in names.collect::<Vec<Name>>() {
        let is_dormant = settings.dormant.contains(&Owner::Skill(skill.clone()));
        if !is_dormant && !settings.packages.contains_key(&skill) {
            PackageStore::new(&state_dir, &skill)
                .remove_unused()
                .await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    async fn add(store: &PackageStore, package: &str) -> Installation {
        let draft = store.new_draft().unwrap();
        let record = Record {
            constraints: Vec::new(),
            package: package.parse().unwrap(),
            dependencies: [].into(),
            files: draft.files.clone(),
            interpreter: "/".into(),
            programs: vec![],
        };
        draft.commit(record).await.unwrap()
    }

    #[tokio::test]
    async fn only_a_version_of_the_same_package_stands_in_for_a_new_one() {
        let directory = tempfile::tempdir().unwrap();
        let store = PackageStore(directory.path().into());
        let last_run = |package: &str| store.last_run(&package.parse().unwrap());
        let old = add(&store, "npm:notes@1.0.0").await;
        assert!(last_run("npm:notes@2.0.0").is_none());
        store.note_run(&old).unwrap();
        assert!(last_run("npm:notes@2.0.0").is_some());
        assert!(last_run("npm:other@2.0.0").is_none());
        assert!(last_run("pypi:notes==2.0.0").is_none());
    }

    #[tokio::test]
    async fn pruning_keeps_what_is_in_use_and_follows_no_symlink() {
        let directory = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("kept"), "").unwrap();
        let store = PackageStore(directory.path().into());
        let in_use = add(&store, "npm:notes@2.0.0").await;
        let unused = add(&store, "npm:notes@1.0.0").await.record.files;
        symlink(outside.path(), unused.join("link")).unwrap();
        fs::set_permissions(&unused, fs::Permissions::from_mode(0o555)).unwrap();
        let unfinished = store.new_draft().unwrap();

        assert_eq!(store.remove_unused().await.unwrap(), 1);
        assert!(in_use.record.files.exists());
        assert!(!unused.exists() && !unfinished.root.exists());
        assert!(outside.path().join("kept").exists());
    }
}
