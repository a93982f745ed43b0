//! What is where in the state directory.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::config::desired::Settings;

#[derive(Debug, Clone, PartialEq)]
pub struct Layout(pub PathBuf);

#[derive(Debug, thiserror::Error)]
#[error("another daemon is already running on {}", .0.display())]
pub struct Claimed(PathBuf);

impl Layout {
    pub fn of(settings: &Settings) -> Self {
        Self(settings.state_dir.clone())
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("nonnaclaw.db")
    }

    pub fn workspace(&self, group: &str) -> PathBuf {
        self.0.join("groups").join(group)
    }

    /// The agent's `HOME`.
    pub fn home(&self, group: &str) -> PathBuf {
        self.0.join("homes").join(group)
    }

    pub fn global(&self) -> PathBuf {
        self.0.join("global")
    }

    /// The output of a skill's processes. `id` is the skill's name, or that and `/` and more.
    pub fn log(&self, id: &str) -> PathBuf {
        self.0
            .join("logs")
            .join(format!("{}.log", id.split('/').next().unwrap_or(id)))
    }

    /// Sockets, and nothing that outlives the daemon.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// The directory that a group's sandbox sees as [`crate::wire::paths::RUN`].
    pub fn door(&self, group: &str) -> PathBuf {
        self.run().join("groups").join(group)
    }

    /// Makes the directory private and takes it for this process, until the file is dropped.
    pub fn claim(&self) -> anyhow::Result<File> {
        let context = || format!("cannot use the state directory {}", self.0.display());
        private_dir(&self.run()).with_context(context)?;
        fs::set_permissions(&self.0, fs::Permissions::from_mode(0o700)).with_context(context)?;
        let file = private_file()
            .write(true)
            .open(self.0.join("daemon.lock"))
            .with_context(context)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(Claimed(self.0.clone()).into()),
            Err(TryLockError::Error(error)) => Err(error).with_context(context),
        }
    }
}

pub fn private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that create a file for the daemon's user alone.
pub fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600).create(true);
    options
}

/// Who the agent is. It is never root, so a daemon that is gives it an id that no person has.
pub fn agent_ids() -> (u32, u32) {
    match rustix::process::geteuid().as_raw() {
        0 => (65532, 65532),
        uid => (uid, rustix::process::getegid().as_raw()),
    }
}
