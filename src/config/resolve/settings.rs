//! Resolves `[assistant]`, `[daemon]` and `[sandbox]`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use jiff::tz::TimeZone;

use super::{
    packages, renames,
    values::{is_blank, parse_zone, warn_if_not_listening},
};
use crate::config::{
    desired::Settings,
    install::LockedPackages,
    lock::{self, LockFile},
    paths::{absolute, default_state_dir},
    problem::Problems,
    types::{Alerts, Config},
};
use crate::domain::names::ChatId;

const DEFAULT_LOCK_FILE: &str = "nonnaclaw.lock";

/// Leaves `private_paths` and `dormant` empty, because they are only known at the end.
pub fn resolve(config: &Config, config_file: &Path, problems: &mut Problems) -> Settings {
    check(config, problems);
    let daemon = &config.daemon;
    let lock_file = match &daemon.lock_file {
        Some(file) => file.clone(),
        None => absolute(config_file).with_file_name(DEFAULT_LOCK_FILE),
    };
    let renames = renames::resolve_all(config, problems);
    let (mut lock, locked_packages) = match read_lock(&lock_file, problems) {
        Some(content) => (Some(content.bridges), content.packages),
        None => (None, LockedPackages::new()),
    };
    if let Some(lock) = &mut lock {
        renames.iter().for_each(|rename| rename.apply_to_lock(lock));
    }
    let zone = match &config.assistant.timezone {
        Some(name) => parse_zone(&["assistant", "timezone"], name, problems),
        None => None,
    };
    Settings {
        name: config.assistant.name.clone(),
        zone: zone.unwrap_or_else(TimeZone::system),
        alerts: config
            .assistant
            .alerts
            .clone()
            .unwrap_or(Alerts::Default(true)),
        state_dir: daemon.state_dir.clone().unwrap_or_else(default_state_dir),
        listen: daemon.listen,
        allowed_hosts: daemon.allowed_hosts.clone(),
        allowed_origins: daemon.allowed_origins.clone(),
        retention: daemon.retention.0,
        drain: daemon.drain.0,
        approval_timeout: daemon.approval_timeout.0,
        sandbox: config.sandbox.clone(),
        lock_file,
        lock,
        packages: packages::resolve_all(config, &locked_packages, problems),
        locked_packages,
        private_paths: Vec::new(),
        renames,
        dormant: BTreeSet::new(),
    }
}

/// The paths that no mount may expose, sorted. The globs are among them, because an agent that can
/// write to a glob's directory could add a layer of its own.
pub fn private_paths(files: &[PathBuf], globs: &[PathBuf]) -> Vec<PathBuf> {
    let unique: BTreeSet<_> = files.iter().chain(globs).collect();
    unique.into_iter().cloned().collect()
}

fn check(config: &Config, problems: &mut Problems) {
    if is_blank(&config.assistant.name) {
        problems
            .error(&["assistant", "name"], "the name is empty")
            .fix("write a name such as \"Nonna\"");
    }
    if let Some(Alerts::Chat(chat)) = &config.assistant.alerts {
        check_alerts_chat(config, chat.skill(), problems);
        warn_of_misspelt_alerts_chat(config, chat, problems);
    }
    if !config.daemon.allowed_hosts.is_empty() {
        warn_if_not_listening(config, &["daemon", "allowed_hosts"], problems);
    }
    if !config.daemon.allowed_origins.is_empty() {
        warn_if_not_listening(config, &["daemon", "allowed_origins"], problems);
    }
}

fn check_alerts_chat(config: &Config, skill: &str, problems: &mut Problems) {
    let key = ["assistant", "alerts"];
    match config.skills.get(skill) {
        None => problems.undeclared(&key, "skill", skill, config.skills.keys()),
        Some(keys) if !keys.enable => {
            problems
                .error(&key, format!("the skill `{skill}` is switched off"))
                .fix("name a chat on another skill, or write false");
        }
        Some(keys) if keys.outbound.is_none() => {
            problems
                .error(&key, format!("`{skill}` cannot send messages"))
                .fix(format!("add [skills.{skill}.outbound]"));
        }
        Some(_) => {}
    }
}

/// Alerts may have a chat of their own, so only an id that is nearly a declared one is suspect.
fn warn_of_misspelt_alerts_chat(config: &Config, chat: &ChatId, problems: &mut Problems) {
    let chats = config.groups.values().flat_map(|group| &group.chats);
    let on_same_skill = chats.filter(|declared| declared.skill() == chat.skill());
    let alike = on_same_skill.map(|declared| (strsim::osa_distance(chat, declared), declared));
    if let Some((1, declared)) = alike.min() {
        problems
            .warn(&["assistant", "alerts"], "no group has this chat")
            .fix(format!("did you mean `{declared}`?"));
    }
}

/// A lock file that cannot be read is an error. Treating it as absent would unlock every tool.
fn read_lock(file: &Path, problems: &mut Problems) -> Option<LockFile> {
    lock::read(file).unwrap_or_else(|error| {
        let message = format!("cannot read {}: {error}", file.display());
        problems
            .error(&["daemon", "lock_file"], message)
            .fix("restore it, or remove it and run `nonnaclaw lock`");
        None
    })
}
