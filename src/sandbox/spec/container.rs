//! The spec itself, and the parts of it that any sandbox has.

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::Result;

use super::image::{HostToolsImage, Image};
use crate::{
    config::desired::{Desired, Limits},
    domain::owner::Owner,
    platform::user::UserIds,
    sandbox::mounts::Checker,
};

pub type Environment = BTreeMap<String, String>;

#[derive(Clone, PartialEq)]
pub struct Spec {
    pub owner: Owner,
    pub image: Image,
    pub command: Vec<String>,
    pub working_dir: PathBuf,
    pub env: Environment,
    pub user: UserIds,
    pub binds: Vec<Bind>,
    pub tmpfs: Vec<Tmpfs>,
    pub limits: Limits,
    /// No process can make a larger file, in any directory.
    pub max_file_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

impl Access {
    pub(super) fn writable_if(writable: bool) -> Self {
        if writable {
            Self::ReadWrite
        } else {
            Self::ReadOnly
        }
    }
}

/// A bind mount: the container sees the host's `source` at `target`.
#[derive(Clone, PartialEq)]
pub struct Bind {
    pub source: PathBuf,
    pub target: PathBuf,
    pub access: Access,
    /// Whether the mounts under the source are included. They are not made read-only.
    pub recursive: bool,
}

impl Bind {
    /// A read-only bind leaves out the mounts under its source, because they would stay writable.
    pub(super) fn new(
        source: impl Into<PathBuf>,
        target: impl Into<PathBuf>,
        access: Access,
    ) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
            access,
            recursive: access == Access::ReadWrite,
        }
    }
}

/// A file system in memory.
#[derive(Clone, PartialEq)]
pub struct Tmpfs {
    pub target: &'static str,
    /// The mount options, separated by commas.
    pub options: &'static str,
}

/// Every sandbox's private `/tmp`.
pub const TMP: Tmpfs = Tmpfs {
    target: "/tmp",
    options: "rw,exec,nosuid,nodev,mode=1777,size=1g",
};

/// The variables that every sandbox has.
pub fn base_environment(desired: &Desired, home: &str) -> Environment {
    let zone = desired.settings.zone.iana_name().unwrap_or("UTC");
    Environment::from([
        ("HOME".into(), home.into()),
        ("LANG".into(), "C.UTF-8".into()),
        ("TZ".into(), zone.into()),
        ("USER".into(), "agent".into()),
    ])
}

/// Gives a sandbox the host's tools: adds their mounts and variables, and returns the image that
/// goes with them.
pub fn add_host_tools(
    desired: &Desired,
    checker: &Checker,
    binds: &mut Vec<Bind>,
    environment: &mut Environment,
) -> Result<Image> {
    let search_path = &desired.settings.sandbox.path;
    let joined = env::join_paths(search_path)?;
    environment.insert("PATH".into(), joined.to_string_lossy().into());
    if let Ok(zone_directory) = env::var("TZDIR") {
        environment.insert("TZDIR".into(), zone_directory);
    }

    let system_paths = checker.system_paths(desired)?;
    let (image, to_mount) = HostToolsImage::build(system_paths, search_path)?;
    binds.extend(to_mount.into_iter().map(|path| Bind {
        source: path.real,
        target: path.named,
        access: Access::ReadOnly,
        recursive: true,
    }));
    Ok(Image::HostTools(image))
}
