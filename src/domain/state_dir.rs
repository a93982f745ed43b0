//! What is where in the state directory.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;

use super::owner::Owner;
use crate::platform::files::{private_dir, private_file};

#[derive(Debug, Clone, PartialEq)]
pub struct StateDir(PathBuf);

#[derive(Debug, thiserror::Error)]
#[error("another daemon is already running on {}", .0.display())]
pub struct AlreadyClaimed(PathBuf);

impl StateDir {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("nonnaclaw.db")
    }

    /// The directory that holds every group's workspace.
    pub fn workspaces(&self) -> PathBuf {
        self.0.join("groups")
    }

    pub fn workspace(&self, group: &str) -> PathBuf {
        self.workspaces().join(group)
    }

    /// The directory that holds every agent's `HOME`.
    pub fn homes(&self) -> PathBuf {
        self.0.join("homes")
    }

    /// The `HOME` of a group's agent.
    pub fn home(&self, group: &str) -> PathBuf {
        self.homes().join(group)
    }

    /// The directory that holds every skill's `HOME`.
    pub fn skill_homes(&self) -> PathBuf {
        self.0.join("skills")
    }

    pub fn skill_home(&self, skill: &str) -> PathBuf {
        self.skill_homes().join(skill)
    }

    /// The directory that holds every skill's OAuth logins.
    pub fn all_logins(&self) -> PathBuf {
        self.0.join("logins")
    }

    /// Holds the OAuth logins of a skill and of its scopes.
    pub fn logins(&self, skill: &str) -> PathBuf {
        self.all_logins().join(skill)
    }

    /// The directories that hold a group's or a skill's data.
    pub fn dirs_of(&self, owner: &Owner) -> Vec<PathBuf> {
        match owner {
            Owner::Group(name) => vec![self.workspace(name), self.home(name)],
            Owner::Skill(name) => vec![self.skill_home(name), self.logins(name)],
        }
    }

    /// The directory that holds every skill's installed packages.
    pub fn packages(&self) -> PathBuf {
        self.0.join("packages")
    }

    /// The memory that all groups share.
    pub fn global(&self) -> PathBuf {
        self.0.join("global")
    }

    /// What was typed at `nonnaclaw chat`.
    pub fn chat_history(&self) -> PathBuf {
        self.0.join("chat-history")
    }

    /// What a skill's processes print.
    pub fn log(&self, skill: &str) -> PathBuf {
        self.0.join("logs").join(format!("{skill}.log"))
    }

    /// Holds sockets, and nothing that outlives the daemon.
    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// Holds the owner's socket. Its sandbox sees this directory as [`crate::wire::paths::RUN`].
    pub fn socket_dir(&self, owner: &Owner) -> PathBuf {
        let parent = match owner {
            Owner::Group(_) => "groups",
            Owner::Skill(_) => "skills",
        };
        self.run().join(parent).join(&**owner.name())
    }

    /// Makes the directory private, and reserves it for this process until the file is dropped.
    pub fn claim(&self) -> anyhow::Result<File> {
        let context = || format!("cannot use the state directory {}", self.0.display());
        private_dir(&self.run()).with_context(context)?;
        fs::set_permissions(&self.0, fs::Permissions::from_mode(0o700)).with_context(context)?;
        let lock_file = private_file()
            .write(true)
            .open(self.0.join("daemon.lock"))
            .with_context(context)?;
        match lock_file.try_lock() {
            Ok(()) => Ok(lock_file),
            Err(TryLockError::WouldBlock) => Err(AlreadyClaimed(self.0.clone()).into()),
            Err(TryLockError::Error(error)) => Err(error).with_context(context),
        }
    }
}
