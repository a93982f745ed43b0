//! The paths of the config that a mount is checked against.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::PathBuf,
};

use crate::{
    config::{
        container::SkillContainer,
        desired::{Desired, Mount},
    },
    platform::process::own_binary,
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

pub fn declared_mounts(desired: &Desired) -> impl Iterator<Item = &Mount> {
    desired.groups.values().flat_map(|group| &group.mounts)
}

pub fn named_system_paths(desired: &Desired) -> Vec<PathBuf> {
    let defaults = DEFAULT_SYSTEM_PATHS.iter().map(PathBuf::from);
    let configured = desired.settings.sandbox.system_paths.clone();
    configured.unwrap_or_else(|| defaults.filter(|path| path.exists()).collect())
}

pub fn private_paths(desired: &Desired) -> Vec<PathBuf> {
    let settings = &desired.settings;
    let mut paths = Vec::new();
    paths.extend(settings.private_paths.iter().cloned());
    paths.push(settings.state_dir.clone());
    paths.extend(settings.sandbox.socket.clone());
    paths.extend(env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from));
    paths
}

/// The container of each confined skill, once. `own` replaces the one with its id.
pub fn containers<'a>(
    desired: &'a Desired,
    own: Option<&'a SkillContainer>,
) -> Vec<&'a SkillContainer> {
    let processes = desired.processes();
    let running = processes.filter_map(|(_, process)| process.container.as_deref());
    let by_id = BTreeMap::from_iter(running.chain(own).map(|it| (&it.id, it)));
    by_id.into_values().collect()
}

pub fn program_paths(desired: &Desired) -> BTreeSet<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut paths: BTreeSet<_> = env::split_paths(&search_path).collect();
    paths.insert(own_binary().into());
    let processes = desired.processes().map(|(_, process)| process);
    for process in processes.filter(|process| process.container.is_none()) {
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
