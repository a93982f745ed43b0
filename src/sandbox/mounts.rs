//! Holds the paths that a sandbox is to be given against the real file system.

use std::{
    collections::{BTreeSet, HashSet},
    env, fs,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    config::desired::{Desired, Mount},
    platform::{process::own_binary, symlinks::trace},
    policy::mount::{holds_credentials, refusal},
};

/// A tree with more entries than this cannot be checked at each start.
const MAX_ENTRIES: usize = 1_000_000;

const SYSTEM_PATHS: &str =
    "/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/ssl/certs
    /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs
    /etc/fonts /etc/os-release";

pub struct Checker {
    private: Vec<PathBuf>,
    /// All that some sandbox can write: the state directory, and every group's writable mounts.
    writable: Vec<PathBuf>,
    /// What the host runs, and where. An agent that could change it would run on the host.
    programs: Vec<PathBuf>,
    /// Where channels keep every chat's messages and files.
    stores: Vec<PathBuf>,
}

/// Each path where its name is, and wherever that leads.
fn whereabouts<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let places = |path: &PathBuf| {
        let beside = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        [Some(path.clone()), beside(), path.canonicalize().ok()]
    };
    paths.into_iter().flat_map(places).flatten().collect()
}

fn programs(desired: &Desired) -> BTreeSet<PathBuf> {
    let mut paths: BTreeSet<_> =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    paths.insert(own_binary().into());
    for (_, process) in desired.processes() {
        let files = process
            .args
            .iter()
            .chain([&process.command])
            .map(|word| process.cwd.join(word));
        paths.extend(
            files
                .filter(|file| file.is_file())
                .chain([process.cwd.clone()]),
        );
    }
    paths
}

impl Checker {
    pub fn new(desired: &Desired) -> Self {
        let (settings, credentials) = (
            &desired.settings,
            env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from),
        );
        let private = settings
            .private_paths
            .iter()
            .chain([&settings.state_dir])
            .chain(&settings.sandbox.socket);
        let mounts: Vec<_> = desired
            .groups
            .values()
            .flat_map(|group| &group.mounts)
            .collect();
        let writable = mounts
            .iter()
            .filter(|mount| mount.write)
            .map(|mount| &mount.host)
            .chain([&settings.state_dir]);
        Self {
            private: whereabouts(private.chain(&credentials)),
            writable: writable
                .filter_map(|path| path.canonicalize().ok())
                .collect(),
            programs: if mounts.is_empty() {
                vec![]
            } else {
                whereabouts(&programs(desired))
            },
            stores: whereabouts(
                desired
                    .channels
                    .values()
                    .flat_map(|channel| &channel.file_roots),
            ),
        }
    }

    /// Where a declared mount really is, if it may be mounted.
    pub fn mount(&self, mount: &Mount) -> Result<PathBuf> {
        let check = || {
            let real = self.check(&mount.host, usize::MAX)?;
            if let Some(program) = self
                .programs
                .iter()
                .find(|program| mount.write && program.starts_with(&real))
            {
                bail!(
                    "an agent could change {}, which the host runs or runs in",
                    program.display()
                );
            }
            if let Some(store) = self.stores.iter().find(|store| store.starts_with(&real)) {
                bail!(
                    "it would expose {}, where a channel keeps all its chats' files",
                    store.display()
                );
            }
            Ok(real)
        };
        check().with_context(|| format!("the mount {} is refused", mount.host.display()))
    }

    /// The system paths, each with where it really is. These trees are large and are the system's
    /// own, so only their first level is searched.
    pub fn system_paths(&self, desired: &Desired) -> Result<Vec<(PathBuf, PathBuf)>> {
        let usual = || {
            SYSTEM_PATHS
                .split_whitespace()
                .map(PathBuf::from)
                .filter(|path| path.exists())
                .collect()
        };
        let check = |path: PathBuf| {
            let real = self
                .check(&path, 1)
                .with_context(|| format!("the system path {} is refused", path.display()))?;
            Ok((path, real))
        };
        desired
            .settings
            .sandbox
            .system_paths
            .clone()
            .unwrap_or_else(usual)
            .into_iter()
            .map(check)
            .collect()
    }

    fn check(&self, path: &Path, depth: usize) -> Result<PathBuf> {
        let real = path.canonicalize()?;
        if let Some(why) = refusal(&real, &self.private).or_else(|| refusal(path, &[])) {
            bail!(why);
        }
        let mut hops = HashSet::new();
        trace(path, &mut hops);
        let named = path
            .ancestors()
            .skip(1)
            .filter_map(|parent| parent.canonicalize().ok());
        for parent in hops
            .iter()
            .filter_map(|hop| hop.parent().map(PathBuf::from))
            .chain(named)
        {
            if let Some(outer) = self.writable.iter().find(|outer| parent.starts_with(outer)) {
                bail!(
                    "it leads through {}, where an agent could plant a symlink",
                    outer.display()
                );
            }
        }
        search(&real, depth)?;
        Ok(real)
    }
}

/// Looks for what a tree would expose. A socket answers even through a read-only mount.
fn search(root: &Path, depth: usize) -> Result<()> {
    ensure!(
        !fs::metadata(root)?.file_type().is_socket(),
        "it is a socket"
    );
    let (mut folders, mut entries) = (vec![(root.to_owned(), 1)], 0);
    while let Some((folder, level)) = folders.pop() {
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            entries += 1;
            ensure!(
                entries <= MAX_ENTRIES,
                "it holds more than {MAX_ENTRIES} files; mount a smaller part"
            );
            ensure!(
                !holds_credentials(&folder, &entry.file_name()),
                "it would expose {}",
                entry.path().display()
            );
            let kind = entry.file_type()?;
            ensure!(
                !kind.is_socket(),
                "it would expose the socket {}",
                entry.path().display()
            );
            if kind.is_dir() && level < depth {
                folders.push((entry.path(), level + 1));
            }
        }
    }
    Ok(())
}
