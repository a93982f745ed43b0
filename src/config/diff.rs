//! The difference between two configs. `plan` prints it and the reconciler applies it.

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use super::desired::{Channel, Desired, Group, Process, Schedule, Server, Settings};
use crate::domain::names::{BridgeId, Name, ServiceId};

#[derive(Debug, PartialEq)]
pub enum Change<T> {
    Start(Arc<T>),
    Restart { old: Arc<T>, new: Arc<T> },
    Stop(Arc<T>),
}

pub type Changes<K, T> = BTreeMap<K, Change<T>>;

#[derive(Debug, PartialEq)]
pub struct Diff {
    /// The new settings, if they differ.
    pub settings: Option<Arc<Settings>>,
    /// The changed keys that only take effect when the daemon restarts.
    pub needs_restart: Vec<&'static str>,
    pub services: Changes<ServiceId, Process>,
    pub bridges: Changes<BridgeId, Server>,
    pub channels: Changes<Name, Channel>,
    pub groups: Changes<Name, Group>,
    pub schedules: Changes<Name, Schedule>,
}

impl<T> Change<T> {
    /// What runs after the change.
    pub fn after(&self) -> Option<&Arc<T>> {
        match self {
            Self::Start(new) | Self::Restart { new, .. } => Some(new),
            Self::Stop(_) => None,
        }
    }
}

/// The changed keys that only take effect when the daemon restarts.
pub fn needs_restart(old: &Settings, new: &Settings) -> Vec<&'static str> {
    let mut keys = Vec::new();
    if old.state_dir != new.state_dir {
        keys.push("daemon.state_dir");
    }
    if old.sandbox.runtime != new.sandbox.runtime {
        keys.push("sandbox.runtime");
    }
    if old.sandbox.socket != new.sandbox.socket {
        keys.push("sandbox.socket");
    }
    keys
}

pub fn diff(old: &Desired, new: &Desired) -> Diff {
    Diff {
        settings: (old.settings != new.settings).then(|| new.settings.clone()),
        needs_restart: needs_restart(&old.settings, &new.settings),
        services: changes(&old.services, &new.services),
        bridges: changes(&old.bridges, &new.bridges),
        channels: changes(&old.channels, &new.channels),
        groups: changes(&old.groups, &new.groups),
        schedules: changes(&old.schedules, &new.schedules),
    }
}

fn describe<K: Display, T>(kind: &str, changes: &Changes<K, T>) -> impl Iterator<Item = String> {
    changes.iter().map(move |(name, change)| match change {
        Change::Start(_) => format!("{kind} {name} added"),
        Change::Restart { .. } => format!("{kind} {name} changed"),
        Change::Stop(_) => format!("{kind} {name} removed"),
    })
}

impl Diff {
    /// How many things change.
    pub fn count(&self) -> usize {
        self.describe().count()
    }

    /// Each thing that changes, as in "group family added".
    pub fn describe(&self) -> impl Iterator<Item = String> {
        let settings = self.settings.iter().map(|_| "settings changed".to_owned());
        settings
            .chain(describe("service", &self.services))
            .chain(describe("skill", &self.bridges))
            .chain(describe("channel", &self.channels))
            .chain(describe("group", &self.groups))
            .chain(describe("schedule", &self.schedules))
    }

    /// `old` after these changes. Whatever did not change keeps its `Arc`.
    pub fn apply_to(&self, old: &Desired) -> Desired {
        Desired {
            settings: self.settings.as_ref().unwrap_or(&old.settings).clone(),
            services: with_changes(&old.services, &self.services),
            bridges: with_changes(&old.bridges, &self.bridges),
            channels: with_changes(&old.channels, &self.channels),
            groups: with_changes(&old.groups, &self.groups),
            schedules: with_changes(&old.schedules, &self.schedules),
        }
    }
}

fn changes<K: Ord + Clone, T: PartialEq>(
    old: &BTreeMap<K, Arc<T>>,
    new: &BTreeMap<K, Arc<T>>,
) -> Changes<K, T> {
    let mut changes = Changes::new();
    for (key, old_value) in old {
        if !new.contains_key(key) {
            changes.insert(key.clone(), Change::Stop(old_value.clone()));
        }
    }
    for (key, new_value) in new {
        let change = match old.get(key) {
            None => Change::Start(new_value.clone()),
            Some(old_value) if old_value == new_value => continue,
            Some(old_value) => Change::Restart {
                old: old_value.clone(),
                new: new_value.clone(),
            },
        };
        changes.insert(key.clone(), change);
    }
    changes
}

fn with_changes<K: Ord + Clone, T>(
    old: &BTreeMap<K, Arc<T>>,
    changes: &Changes<K, T>,
) -> BTreeMap<K, Arc<T>> {
    let mut map = old.clone();
    for (key, change) in changes {
        match change.after() {
            Some(new) => map.insert(key.clone(), new.clone()),
            None => map.remove(key),
        };
    }
    map
}
