//! Holds the paths that a sandbox is to be given against the real file system.

use std::{
    fs,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    config::desired::{Desired, Mount},
    rules::mount::{holds_credentials, refusal},
};

/// A tree with more entries than this cannot be checked at each start.
const MAX_ENTRIES: usize = 1_000_000;

const SYSTEM_PATHS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/ssl/certs
    /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs /etc/fonts /etc/os-release";

pub struct Checker {
    private: Vec<PathBuf>,
    /// Every group's writable mounts.
    writable: Vec<PathBuf>,
}

impl Checker {
    pub fn new(desired: &Desired) -> Self {
        let settings = &desired.settings;
        let private = settings.private_paths.iter().chain([&settings.state_dir]).chain(&settings.sandbox.socket);
        // A private file is hidden both where its name is and where that leads.
        let real = |path: &PathBuf| {
            let beside = path
                .parent()
                .zip(path.file_name())
                .and_then(|(parent, name)| Some(parent.canonicalize().ok()?.join(name)));
            [Some(path.clone()), beside, path.canonicalize().ok()]
        };
        let mounts = desired.groups.values().flat_map(|group| &group.mounts).filter(|mount| mount.write);
        let writable = mounts.filter_map(|mount| mount.host.canonicalize().ok()).collect();
        Self { private: private.flat_map(real).flatten().collect(), writable }
    }

    /// Where a declared mount really is, if it may be mounted.
    pub fn mount(&self, mount: &Mount) -> Result<PathBuf> {
        self.check(&mount.host, usize::MAX).with_context(|| format!("the mount {} is refused", mount.host.display()))
    }

    /// The system paths, each with where it really is. These trees are large and are the system's
    /// own, so only their first level is searched.
    pub fn system_paths(&self, desired: &Desired) -> Result<Vec<(PathBuf, PathBuf)>> {
        let usual = || SYSTEM_PATHS.split_whitespace().map(PathBuf::from).filter(|path| path.exists()).collect();
        let check = |path: PathBuf| {
            let real =
                self.check(&path, 1).with_context(|| format!("the system path {} is refused", path.display()))?;
            Ok((path, real))
        };
        desired.settings.sandbox.system_paths.clone().unwrap_or_else(usual).into_iter().map(check).collect()
    }

    fn check(&self, path: &Path, depth: usize) -> Result<PathBuf> {
        let real = path.canonicalize()?;
        if let Some(why) = refusal(&real, &self.private).or_else(|| refusal(path, &[])) {
            bail!(why);
        }
        let parents = path
            .ancestors()
            .skip(1)
            .filter_map(|parent| parent.canonicalize().ok())
            .chain(real.parent().map(Into::into));
        for parent in parents.filter(|_| !self.writable.is_empty()) {
            if let Some(outer) = self.writable.iter().find(|outer| parent.starts_with(outer)) {
                bail!("it lies in the writable mount {}, where an agent could swap it for a symlink", outer.display());
            }
        }
        search(&real, depth)?;
        Ok(real)
    }
}

/// Looks for what a tree would expose. A socket answers even through a read-only mount.
fn search(root: &Path, depth: usize) -> Result<()> {
    ensure!(!fs::metadata(root)?.file_type().is_socket(), "it is a socket");
    let (mut folders, mut entries) = (vec![(root.to_owned(), 1)], 0);
    while let Some((folder, level)) = folders.pop() {
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            entries += 1;
            ensure!(entries <= MAX_ENTRIES, "it holds more than {MAX_ENTRIES} files; mount a smaller part");
            ensure!(!holds_credentials(&folder, &entry.file_name()), "it would expose {}", entry.path().display());
            let kind = entry.file_type()?;
            ensure!(!kind.is_socket(), "it would expose the socket {}", entry.path().display());
            if kind.is_dir() && level < depth {
                folders.push((entry.path(), level + 1));
            }
        }
    }
    Ok(())
}
