//! The settings that a group has itself, or takes from `[defaults]` or `[registration]`.

use std::collections::BTreeSet;

use super::Resolver;
use crate::{
    config::{
        desired::Mount,
        key,
        types::{
            GroupSettings, NetworkLevel, Trigger, {self},
        },
    },
    domain::names::TERMINAL,
    policy::address::Network,
};

/// Below this, the agent itself does not start.
const MIN_MEMORY: u64 = 16 << 20;

/// `own`, with what it leaves out taken from `base`.
pub fn inherit(own: &GroupSettings, base: &GroupSettings) -> GroupSettings {
    macro_rules! each {
        ($($field:ident)*) => { GroupSettings { $($field: own.$field.as_ref().or(base.$field.as_ref()).cloned()),* } };
    }
    each!(model engine scopes trigger senders follow_up instructions network mounts image memory cpus pids
        daily_tokens max_steps turn_timeout)
}

pub fn network(keys: Option<&types::Network>) -> Network {
    match keys {
        Some(types::Network::Level(NetworkLevel::Public)) => Network::Public,
        Some(types::Network::Hosts(hosts)) if !hosts.is_empty() => {
            Network::Hosts(hosts.iter().filter_map(|host| host.parse().ok()).collect())
        }
        _ => Network::None,
    }
}

pub fn mount(keys: &types::Mount) -> Mount {
    let last = || {
        keys.host
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    };
    Mount {
        host: keys.host.clone(),
        name: keys.name.as_ref().map_or_else(last, ToString::to_string),
        write: keys.write,
    }
}

/// Reads a size such as "512m" or "2GiB". Units are powers of 1,024, as container runtimes have them.
pub fn bytes(size: &str) -> Option<u64> {
    let size = size.to_lowercase();
    let (number, unit) =
        size.split_at(size.find(|c: char| c.is_alphabetic()).unwrap_or(size.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| {
        ["", "b", "ib"]
            .iter()
            .any(|end| unit.strip_suffix(end) == Some(known))
    })?;
    let bytes = number.trim().parse::<f64>().ok()? * 1024f64.powi(power as i32);
    (MIN_MEMORY as f64..i64::MAX as f64)
        .contains(&bytes)
        .then_some(bytes as u64)
}

impl Resolver<'_> {
    /// Checks one table's own values, so that a fault in `[defaults]` is reported once, and there.
    pub(super) fn check_settings(&mut self, table: &[&str], keys: &GroupSettings) {
        let config = self.config;
        let item = |list: &str, at: usize| key::join(table, &[list, &at.to_string()]);
        if let Some(model) = keys
            .model
            .as_ref()
            .filter(|model| !config.models.contains_key(*model))
        {
            self.problems.dangling(
                &key::join(table, &["model"]),
                "model",
                model,
                config.models.keys(),
            );
        }
        for (at, scope) in keys
            .scopes
            .iter()
            .flatten()
            .enumerate()
            .filter(|(_, name)| !config.scopes.contains_key(*name))
        {
            self.problems
                .dangling(&item("scopes", at), "scope", scope, config.scopes.keys());
        }
        for (at, sender) in keys.senders.iter().flatten().enumerate() {
            if sender.skill() != TERMINAL && !config.skills.contains_key(sender.skill()) {
                self.problems.dangling(
                    &item("senders", at),
                    "skill",
                    sender.skill(),
                    config.skills.keys(),
                );
            }
        }
        if let Some(types::Network::Hosts(hosts)) = &keys.network {
            for (at, host) in hosts.iter().enumerate() {
                if let Err(why) = host.parse::<crate::policy::address::HostPattern>() {
                    self.problems
                        .error(&item("network", at), why)
                        .fix("write the host alone, with no scheme or path");
                }
            }
        }
        let mut names = BTreeSet::new();
        for (at, mount) in keys.mounts.iter().flatten().map(mount).enumerate() {
            if mount.name.is_empty() || !names.insert(mount.name) {
                self.problems
                    .error(&item("mounts", at), "this mount has no name of its own")
                    .fix("add `name = \"NAME\"`");
            }
        }
        let blank = matches!(&keys.trigger, Some(Trigger::Word(word)) if word.trim().is_empty());
        let faults = [
            ("trigger", blank, "write a word, or false for every message"),
            (
                "image",
                keys.image
                    .as_ref()
                    .is_some_and(|image| image.trim().is_empty()),
                "name an image",
            ),
            (
                "memory",
                keys.memory
                    .as_ref()
                    .is_some_and(|size| bytes(size).is_none()),
                "write a size from \"16m\", such as \"2g\"",
            ),
            (
                "cpus",
                keys.cpus.is_some_and(|cpus| cpus < 0.01),
                "write at least 0.01",
            ),
            (
                "turn_timeout",
                keys.turn_timeout.is_some_and(|span| span.0.is_zero()),
                "write a duration such as \"15m\"",
            ),
        ];
        for (name, _, fix) in faults.into_iter().filter(|(_, wrong, _)| *wrong) {
            self.problems
                .error(&key::join(table, &[name]), "this value cannot work")
                .fix(fix);
        }
    }
}
