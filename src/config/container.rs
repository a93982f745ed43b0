//! The container that a skill's programs run in: all that the config lets them reach.

use std::path::PathBuf;

use super::key::Key;
use crate::{
    domain::names::{BridgeId, Name},
    policy::{
        address::{HostPattern, Network},
        installation::is_script,
    },
};

/// These hold the host's tools, and nothing of the user's.
pub const SYSTEM_DIRS: [&str; 4] = ["/usr", "/bin", "/nix/store", "/etc/ssl/certs"];

#[derive(Debug, Clone, PartialEq)]
pub struct SkillContainer {
    pub skill: Name,
    /// The skill's name, or `skill/scope` for a scope's own server.
    pub id: BridgeId,
    /// The `HOME` of each of its programs.
    pub homes: Vec<PathBuf>,
    /// Absent for the host's own tools.
    pub image: Option<String>,
    /// Where its package is, once that is installed. The host follows no path inside it.
    pub package_dir: Option<PathBuf>,
    /// The server, the services and the setup step. It sees their installations. With an image
    /// there are none, since the host has no part of them.
    pub programs: Vec<Program>,
    pub paths: Vec<NamedPath>,
    pub network: Network,
    /// The entries of `network`, each with where it comes from.
    pub hosts: Vec<NamedHost>,
    /// The key of its first secret, if a host that a secret names is added to `network`.
    pub secret_with_hosts: Option<Key>,
    /// The groups that can write a path which it sees, and so can make it run their code.
    pub run_by: Vec<Name>,
    pub limits: Limits,
}

/// What the container of a skill or of a group may use.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    pub memory_bytes: u64,
    pub cpus: Option<f64>,
    pub pids: u32,
}

/// As much of a program as tells where it is installed.
#[derive(Debug, Clone, PartialEq)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// Its own `PATH`, if the config gives it one.
    pub search_path: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NamedHost {
    pub pattern: HostPattern,
    /// The key that names it. For the default, this is a `network` that no file has.
    pub key: Key,
}

/// A host path that the config names for a skill.
#[derive(Debug, Clone, PartialEq)]
pub struct NamedPath {
    /// Absolute, with its symlinks still in it.
    pub host: PathBuf,
    pub naming: Naming,
    /// The key that names it.
    pub key: Key,
}

impl NamedPath {
    /// Whether the config lets the skill write it. A working directory is only read.
    pub fn is_writable(&self) -> bool {
        let key: Vec<_> = self.key.iter().map(String::as_str).collect();
        let is_cwd = matches!(
            key[..],
            ["skills", _, "cwd"]
                | ["skills", _, "setup", "cwd"]
                | ["skills", _, "services", _, "cwd"]
        );
        !is_cwd && self.naming != Naming::Declared { write: false }
    }

    /// As [`Self::is_writable`], but not for a script or a system path that is only mentioned.
    pub fn is_writable_data(&self) -> bool {
        let is_code =
            is_script(&self.host) || SYSTEM_DIRS.iter().any(|dir| self.host.starts_with(dir));
        self.is_writable() && !(self.naming == Naming::Mentioned && is_code)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// An entry of `paths`.
    Declared { write: bool },
    /// An argument, a variable or a pin that has the form of a path. It may be something else.
    Mentioned,
}
