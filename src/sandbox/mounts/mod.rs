//! Checks the paths that a sandbox is to be given against the real file system.

mod scan;

use std::{
    collections::{BTreeSet, HashSet},
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use self::scan::{Depth, WritableTree, scan};
use crate::{
    config::desired::{Desired, Mount},
    platform::{process::own_binary, symlinks::trace},
    policy::mount::{one_contains_the_other, refusal},
};

/// Those of these that exist are the system paths, unless the config lists its own.
const DEFAULT_SYSTEM_PATHS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/fonts",
    "/etc/os-release",
];

/// A path that holds some of the host's tools.
#[derive(Debug, Clone)]
pub struct SystemPath {
    /// The path as it was given. A sandbox sees it here.
    pub named: PathBuf,
    /// The same path with its symlinks resolved.
    pub real: PathBuf,
}

/// A path that may be mounted.
pub struct CheckedMount {
    /// The path with its symlinks resolved.
    pub real: PathBuf,
    /// What a sandbox must not see of it. This may be all of it.
    pub hidden: Vec<PathBuf>,
}

pub struct Checker {
    /// What no sandbox may see.
    private_paths: Vec<PathBuf>,
    /// All that some sandbox can write: the state directory, and every group's writable mounts.
    writable_paths: Vec<PathBuf>,
    writable_mounts: Vec<WritableTree>,
    /// The programs that the host runs, and the directories that it runs them in. An agent that
    /// could change one of these could run its own code on the host.
    program_paths: Vec<PathBuf>,
    /// Where channels keep the messages and files of all their chats.
    channel_paths: Vec<PathBuf>,
}

impl Checker {
    pub fn new(desired: &Desired) -> Self {
        // Only a declared mount is compared with the programs, so without one we need not find
        // them.
        let program_paths = if declared_mounts(desired).next().is_some() {
            with_aliases(&program_paths(desired))
        } else {
            Vec::new()
        };
        let channels = desired.channels.values();
        Self {
            private_paths: with_aliases(&private_paths(desired)),
            writable_paths: writable_paths(desired),
            writable_mounts: writable_mounts(desired),
            program_paths,
            channel_paths: with_aliases(channels.flat_map(|channel| &channel.file_roots)),
        }
    }

    /// Where a declared mount really is, if it may be mounted.
    pub fn check_mount(&self, mount: &Mount) -> Result<CheckedMount> {
        self.resolve_and_check(mount)
            .with_context(|| format!("the mount {} is refused", mount.host.display()))
    }

    /// The system paths, if all of them may be mounted. These trees are large and belong to the
    /// system, so only their first level is searched.
    pub fn system_paths(&self, desired: &Desired) -> Result<Vec<SystemPath>> {
        let configured = desired.settings.sandbox.system_paths.clone();
        let mut checked = Vec::new();
        for named in configured.unwrap_or_else(default_system_paths) {
            let real = self
                .check_path(&named)
                .and_then(|real| scan(&real, Depth::FirstLevel, &[]).map(|_| real))
                .with_context(|| format!("the system path {} is refused", named.display()))?;
            checked.push(SystemPath { named, real });
        }
        Ok(checked)
    }

    fn resolve_and_check(&self, mount: &Mount) -> Result<CheckedMount> {
        let real = self.check_path(&mount.host)?;
        if mount.write
            && let Some(program) = first_inside(&self.program_paths, &real)
        {
            bail!(
                "an agent could change {}, which the host runs or runs in",
                program.display()
            );
        }
        if let Some(channel_path) = first_inside(&self.channel_paths, &real) {
            bail!(
                "it would expose {}, where a channel keeps all its chats' files",
                channel_path.display()
            );
        }
        let hidden = scan(&real, Depth::WholeTree, &self.writable_mounts)?;
        Ok(CheckedMount { real, hidden })
    }

    /// Makes the checks that mounts and system paths share, and returns where the path really is.
    fn check_path(&self, path: &Path) -> Result<PathBuf> {
        let real = path.canonicalize()?;
        if let Some(reason) = refusal(&real, &self.private_paths).or_else(|| refusal(path, &[])) {
            bail!(reason);
        }
        for directory in directories_on_the_way(path) {
            if let Some(writable) = first_containing(&self.writable_paths, &directory) {
                bail!(
                    "it leads through {}, where an agent could plant a symlink",
                    writable.display()
                );
            }
        }
        Ok(real)
    }
}

/// The first of `paths` that is `outer` or lies in it.
fn first_inside<'a>(paths: &'a [PathBuf], outer: &Path) -> Option<&'a PathBuf> {
    paths.iter().find(|path| path.starts_with(outer))
}

/// The first of `paths` that is `inner` or contains it.
fn first_containing<'a>(paths: &'a [PathBuf], inner: &Path) -> Option<&'a PathBuf> {
    paths.iter().find(|path| inner.starts_with(path))
}

/// The directories in which a change could make `path` lead somewhere else.
fn directories_on_the_way(path: &Path) -> Vec<PathBuf> {
    let mut entries = HashSet::new();
    trace(path, &mut entries);
    let parents_of_entries = entries.iter().filter_map(|entry| entry.parent());
    let mut directories: Vec<_> = parents_of_entries.map(PathBuf::from).collect();
    let ancestors = path.ancestors().skip(1);
    directories.extend(ancestors.filter_map(|ancestor| ancestor.canonicalize().ok()));
    directories
}

/// Each path in up to three forms: as it is given, with the symlinks of its parent resolved, and
/// with all symlinks resolved.
fn with_aliases<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let mut aliases = Vec::new();
    for path in paths {
        aliases.push(path.clone());
        aliases.extend(with_real_parent(path));
        aliases.extend(path.canonicalize().ok());
    }
    aliases
}

fn with_real_parent(path: &Path) -> Option<PathBuf> {
    let parent = path.parent()?.canonicalize().ok()?;
    Some(parent.join(path.file_name()?))
}

fn declared_mounts(desired: &Desired) -> impl Iterator<Item = &Mount> {
    desired.groups.values().flat_map(|group| &group.mounts)
}

fn default_system_paths() -> Vec<PathBuf> {
    let paths = DEFAULT_SYSTEM_PATHS.iter().map(PathBuf::from);
    paths.filter(|path| path.exists()).collect()
}

fn private_paths(desired: &Desired) -> Vec<PathBuf> {
    let settings = &desired.settings;
    let mut paths = Vec::new();
    paths.extend(settings.private_paths.iter().cloned());
    paths.push(settings.state_dir.clone());
    paths.extend(settings.sandbox.socket.clone());
    paths.extend(env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from));
    paths
}

fn writable_paths(desired: &Desired) -> Vec<PathBuf> {
    declared_mounts(desired)
        .filter(|mount| mount.write)
        .map(|mount| &mount.host)
        .chain([&desired.settings.state_dir])
        .filter_map(|path| path.canonicalize().ok())
        .collect()
}

fn writable_mounts(desired: &Desired) -> Vec<WritableTree> {
    let real_path = |mount: &Mount| mount.host.canonicalize().ok();
    let all: Vec<_> = declared_mounts(desired).filter_map(real_path).collect();
    let writable = declared_mounts(desired).filter(|mount| mount.write);
    let to_tree = |path: PathBuf| {
        let views = all
            .iter()
            .filter(|other| one_contains_the_other(other, &path));
        let is_shared = views.count() > 1;
        WritableTree { path, is_shared }
    };
    writable.filter_map(real_path).map(to_tree).collect()
}

fn program_paths(desired: &Desired) -> BTreeSet<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut paths: BTreeSet<_> = env::split_paths(&search_path).collect();
    paths.insert(own_binary().into());
    for (_, process) in desired.processes() {
        paths.insert(process.cwd.clone());
        // An argument that names a file may be a script.
        for word in process.args.iter().chain([&process.command]) {
            let path = process.cwd.join(word);
            if path.is_file() {
                paths.insert(path);
            }
        }
    }
    paths
}
