//! The container that a skill's programs run in: all that the config lets them reach.

use std::path::PathBuf;

use super::{desired::Limits, key::Key};
use crate::{
    domain::names::{BridgeId, Name},
    policy::address::{HostPattern, Network},
};

#[derive(Debug, Clone, PartialEq)]
pub struct SkillContainer {
    pub skill: Name,
    /// The skill's name, or `skill/scope` for a scope's own server.
    pub id: BridgeId,
    /// The `HOME` of each of its programs.
    pub homes: Vec<PathBuf>,
    /// Absent for the host's own tools.
    pub image: Option<String>,
    /// The server, the services and the setup step. It sees their installations.
    pub programs: Vec<Program>,
    pub paths: Vec<NamedPath>,
    pub network: Network,
    /// The entries of `network`, each with where it comes from.
    pub hosts: Vec<NamedHost>,
    /// The groups that can write a path which it sees, and so can make it run their code.
    pub run_by: Vec<Name>,
    pub limits: Limits,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// An entry of `paths`.
    Declared { write: bool },
    /// An argument, a variable or a pin that has the form of a path. It may be something else.
    Mentioned,
}
