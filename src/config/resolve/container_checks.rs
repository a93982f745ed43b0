//! Checks the keys that describe a skill's container.

use std::{collections::BTreeSet, path::PathBuf};

use super::group_checks::{check_host, check_image_and_memory};
use crate::config::{
    key,
    network_entry::{NAMED_HOSTS, expand_variables},
    paths::STATE_PLACEHOLDER,
    problem::Problems,
    types::{Network, Place, Skill},
};

/// A value that is valid both as a part of a host's name and as a port.
const SAMPLE_VALUE: &str = "1";

pub fn check_container_keys(name: &str, skill: &Skill, problems: &mut Problems) {
    let table = ["skills", name];
    if skill.url.is_some() && skill.place == Some(Place::Container) {
        let message =
            "a skill with a `url` has no server to confine, and its services run on the host";
        problems
            .error(&["skills", name, "place"], message)
            .fix("remove this key");
    }
    if skill.place() != Place::Container {
        warn_of_container_keys(name, skill, problems);
    }
    check_image_and_memory(&table, &skill.image, &skill.memory, problems);
    if let Some(Network::Hosts(entries)) = &skill.network {
        for (index, entry) in entries.iter().enumerate() {
            let key = key::join(&table, &["network", &index.to_string()]);
            check_network_entry(&key, entry, problems);
        }
    }
    let mut listed = BTreeSet::new();
    for (index, path) in skill.paths.iter().enumerate() {
        let key = key::join(&table, &["paths", &index.to_string()]);
        // A preset's paths start from `cwd`, which is HOME by default.
        if path.host.starts_with(STATE_PLACEHOLDER) && skill.from.is_none() {
            problems
                .error(&key, "a skill always has its own HOME")
                .fix("remove this entry");
        } else if !listed.insert(&path.host) {
            problems
                .error(&key, "this path is listed twice")
                .fix("remove one entry");
        }
    }
}

/// A skill with such an entry would not start.
pub fn refuse_secret_files(name: &str, skill: &Skill, files: &[PathBuf], problems: &mut Problems) {
    if skill.place() != Place::Container {
        return;
    }
    for (index, path) in skill.paths.iter().enumerate() {
        if let Some(file) = files.iter().find(|file| file.starts_with(&path.host)) {
            let key = ["skills", name, "paths", &index.to_string()];
            let message = format!("no sandbox may see {}, which has secrets", file.display());
            problems
                .error(&key, message)
                .fix("name another path, and pass a secret in `env`");
        }
    }
}

fn check_network_entry(key: &[String], entry: &str, problems: &mut Problems) {
    if entry == NAMED_HOSTS {
        return;
    }
    if !entry.contains(['{', '}']) {
        check_host(key, entry, problems);
        return;
    }
    let sample = expand_variables(entry, |_| Some(SAMPLE_VALUE));
    if sample.is_none_or(|sample| sample.contains(['{', '}', '/'])) {
        problems
            .error(key, format!("{entry:?} is not a host pattern"))
            .fix("write a variable as {env.NAME} or {env.NAME:-default}, with no scheme or path");
    }
}

fn warn_of_container_keys(name: &str, skill: &Skill, problems: &mut Problems) {
    let keys = [
        ("paths", !skill.paths.is_empty()),
        ("network", skill.network.is_some()),
        ("image", skill.image.is_some()),
        ("memory", skill.memory.is_some()),
    ];
    let fix = match skill.url {
        Some(_) => "remove it",
        None => "remove it, or write place = \"container\"",
    };
    for (key_name, _) in keys.into_iter().filter(|(_, is_set)| *is_set) {
        let message = "this has no effect, because the skill has no container of its own";
        problems.warn(&["skills", name, key_name], message).fix(fix);
    }
}
