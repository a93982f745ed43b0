//! Reads a well-shaped config for meaning: follows every name, fills in every default, and gathers
//! every problem. After an error the result is only good for finding more.

mod asserts;
mod group;
mod mapping;
mod model;
mod schedule;
mod scope;
mod secrets;
mod settings;
mod skill;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::tz::TimeZone;

pub use self::mapping::Mappings;
use self::secrets::Secrets;
use super::{
    Source, absolute,
    desired::{Desired, Group, Settings, Skill},
    lock,
    problem::{Problems, did_you_mean},
    registered,
    types::Config,
};
use crate::domain::names::{BridgeId, Name};

struct Resolver<'a> {
    config: &'a Config,
    state_dir: PathBuf,
    secrets: Secrets<'a>,
    problems: &'a mut Problems,
}

/// Adds each further file that it looks at to `files`.
pub fn resolve(
    config: &Config,
    source: &Source,
    globs: &[PathBuf],
    files: &mut Vec<PathBuf>,
    problems: &mut Problems,
) -> (Desired, BTreeMap<Name, Skill>) {
    let daemon = &config.daemon;
    let state_dir = daemon
        .state_dir
        .clone()
        .unwrap_or_else(super::default_state_dir);
    let lock_file = daemon
        .lock_file
        .clone()
        .unwrap_or_else(|| absolute(&source.file).with_file_name("nonnaclaw.lock"));
    files.push(lock_file.clone());
    let secrets = Secrets::new(source.secrets, daemon.env_file.as_deref(), files);
    let mut resolver = Resolver {
        config,
        state_dir: state_dir.clone(),
        secrets,
        problems,
    };

    resolver.check_daemon();
    let lock = resolver.lock(&lock_file);
    let zone = config
        .assistant
        .timezone
        .as_ref()
        .and_then(|name| resolver.zone(&["assistant", "timezone"], name));
    let zone = zone.unwrap_or_else(TimeZone::system);
    let skills = resolver.skills();
    let (models, scopes) = (resolver.models(), resolver.scopes(&skills));
    let groups = resolver.groups(&models, &scopes);
    let schedules = resolver.schedules(&groups, &zone);
    resolver.warn_of_unused();

    let settings = Settings {
        name: config.assistant.name.clone(),
        zone,
        listen: daemon.listen,
        allowed_hosts: daemon.allowed_hosts.clone(),
        allowed_origins: daemon.allowed_origins.clone(),
        retention: daemon.retention.0,
        drain: daemon.drain.0,
        approval_timeout: daemon.approval_timeout.0,
        sandbox: config.sandbox.clone(),
        lock_file,
        lock,
        // With a glob's directory, an agent could add a layer of its own.
        private_paths: files
            .iter()
            .chain(globs)
            .cloned()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        state_dir,
    };
    files.push(registered::file(&settings.state_dir));
    (
        Desired {
            schedules,
            ..running(settings, &skills, groups)
        },
        skills,
    )
}

/// The groups, with the channels, bridges and services that they and the skills call for.
fn running(
    settings: Settings,
    skills: &BTreeMap<Name, Skill>,
    groups: BTreeMap<Name, Arc<Group>>,
) -> Desired {
    let mut desired = Desired::nothing(settings.into());
    let mut channels: BTreeMap<_, _> = skills
        .iter()
        .filter_map(|(name, skill)| Some((name.clone(), skill.channel.clone()?)))
        .collect();
    desired.bridges.extend(
        channels
            .keys()
            .map(|name| (BridgeId::of_skill(name), skills[name].server.clone())),
    );
    let mut used: BTreeSet<Name> = channels.keys().cloned().collect();
    for group in groups.values() {
        for chat in &group.chats {
            if let Some(channel) = channels.get_mut(chat.skill()) {
                channel.chats.insert(chat.clone(), group.name.clone());
            }
        }
        for scope in group
            .scopes
            .values()
            .filter(|scope| !scope.runs_in_sandbox())
        {
            desired
                .bridges
                .insert(scope.bridge.clone(), scope.server.clone());
            used.insert(scope.skill.clone());
        }
    }
    desired.services = used
        .iter()
        .flat_map(|name| skills[name].services.clone())
        .collect();
    Desired {
        channels: channels
            .into_iter()
            .map(|(name, channel)| (name, channel.into()))
            .collect(),
        groups,
        ..desired
    }
}

impl Resolver<'_> {
    fn zone(&mut self, key: &[&str], name: &str) -> Option<TimeZone> {
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
        if zone.is_none() {
            let known: Vec<_> = jiff::tz::db()
                .available()
                .map(|zone| zone.to_string())
                .collect();
            let fix = did_you_mean(name, known.iter().map(String::as_str));
            self.problems
                .error(key, format!("{name:?} is not a time zone"))
                .fix(fix.unwrap_or_else(|| "write an IANA zone such as \"Europe/Rome\"".into()));
        }
        zone
    }

    fn url(&mut self, key: &[&str], text: &str) -> Option<url::Url> {
        let url = url::Url::parse(text)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        if url.is_none() {
            self.problems
                .error(key, "this is not a web address")
                .fix("write one that starts with https:// or http://");
        }
        url
    }

    /// A lock file that cannot be read must not pass for none, which would lock nothing.
    fn lock(&mut self, file: &Path) -> Option<super::desired::Lock> {
        lock::read(file).unwrap_or_else(|error| {
            self.problems
                .error(
                    &["daemon", "lock_file"],
                    format!("cannot read {}: {error}", file.display()),
                )
                .fix("restore it, or remove it and run `nonnaclaw lock`");
            None
        })
    }

    fn check_daemon(&mut self) {
        let Config {
            assistant, daemon, ..
        } = self.config;
        if assistant.name.trim().is_empty() {
            self.problems
                .error(&["assistant", "name"], "the name is empty")
                .fix("write a name such as \"Nonna\"");
        }
        for (name, list) in [
            ("allowed_hosts", &daemon.allowed_hosts),
            ("allowed_origins", &daemon.allowed_origins),
        ] {
            if daemon.listen.is_none() && !list.is_empty() {
                self.problems
                    .warn(&["daemon", name], "this has no effect with no port open")
                    .fix("set `daemon.listen`");
            }
        }
    }

    fn warn_of_unused(&mut self) {
        let config = self.config;
        let tables = config
            .groups
            .values()
            .map(|group| &group.settings)
            .chain([&config.defaults, &config.registration]);
        let listed: BTreeSet<_> = tables
            .clone()
            .flat_map(|table| table.scopes.iter().flatten())
            .collect();
        for (name, _) in config
            .scopes
            .iter()
            .filter(|(name, scope)| scope.enable && !listed.contains(name))
        {
            self.problems
                .warn(&["scopes", name], "no group has this scope")
                .fix("add it to a group's `scopes`");
        }
        let scoped: BTreeSet<_> = config
            .scopes
            .values()
            .filter_map(|scope| scope.skill.as_ref())
            .collect();
        for (name, skill) in &config.skills {
            if skill.enable && skill.inbound.is_none() && !scoped.contains(name) {
                self.problems
                    .warn(&["skills", name], "nothing uses this skill")
                    .fix("give a group a scope of it");
            }
        }
        let named: BTreeSet<_> = tables.filter_map(|table| table.model.as_ref()).collect();
        for name in config
            .models
            .keys()
            .filter(|name| &***name != model::DEFAULT && !named.contains(name))
        {
            self.problems
                .warn(&["models", name], "no group uses this model")
                .fix("name it as a group's `model`");
        }
    }
}
