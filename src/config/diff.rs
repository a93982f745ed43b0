//! The difference between two configs. `plan` prints it and the reconciler applies it.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    config::desired::{Channel, Desired, Group, Process, Schedule, Server, Settings},
    domain::names::{BridgeId, Name},
};

#[derive(Debug, PartialEq)]
pub enum Change<T> {
    Start(Arc<T>),
    Restart { old: Arc<T>, new: Arc<T> },
    Stop(Arc<T>),
}

pub type Changes<K, T> = BTreeMap<K, Change<T>>;

#[derive(Debug, PartialEq)]
pub struct Diff {
    pub settings: Option<Arc<Settings>>,
    pub needs_restart: Vec<&'static str>,
    pub services: Changes<crate::domain::names::ServiceId, Process>,
    pub bridges: Changes<BridgeId, Server>,
    pub channels: Changes<Name, Channel>,
    pub groups: Changes<Name, Group>,
    pub schedules: Changes<Name, Schedule>,
}

impl<T> Change<T> {
    /// What is there afterwards.
    pub fn after(&self) -> Option<&Arc<T>> {
        match self {
            Self::Start(new) | Self::Restart { new, .. } => Some(new),
            Self::Stop(_) => None,
        }
    }
}

/// The keys that differ, of those that a running daemon cannot follow.
pub fn needs_restart(old: &Settings, new: &Settings) -> Vec<&'static str> {
    let fixed = [
        ("daemon.state_dir", old.state_dir != new.state_dir),
        (
            "sandbox.runtime",
            old.sandbox.runtime != new.sandbox.runtime,
        ),
        ("sandbox.socket", old.sandbox.socket != new.sandbox.socket),
    ];
    fixed
        .into_iter()
        .filter_map(|(key, changed)| changed.then_some(key))
        .collect()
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

impl Diff {
    /// How many things change.
    pub fn count(&self) -> usize {
        let maps = [
            self.services.len(),
            self.bridges.len(),
            self.channels.len(),
            self.groups.len(),
            self.schedules.len(),
        ];
        usize::from(self.settings.is_some()) + maps.iter().sum::<usize>()
    }

    /// `old` after these changes. What did not change is the same value as before.
    pub fn apply_to(&self, old: &Desired) -> Desired {
        Desired {
            settings: self.settings.as_ref().unwrap_or(&old.settings).clone(),
            services: patched(&old.services, &self.services),
            bridges: patched(&old.bridges, &self.bridges),
            channels: patched(&old.channels, &self.channels),
            groups: patched(&old.groups, &self.groups),
            schedules: patched(&old.schedules, &self.schedules),
        }
    }
}

fn changes<K: Ord + Clone, T: PartialEq>(
    old: &BTreeMap<K, Arc<T>>,
    new: &BTreeMap<K, Arc<T>>,
) -> Changes<K, T> {
    let stopped = old.iter().filter(|(key, _)| !new.contains_key(key));
    let stopped = stopped.map(|(key, old)| (key.clone(), Change::Stop(old.clone())));
    let changed = new.iter().filter_map(|(key, new)| match old.get(key) {
        None => Some((key.clone(), Change::Start(new.clone()))),
        Some(old) => (old != new).then(|| {
            (
                key.clone(),
                Change::Restart {
                    old: old.clone(),
                    new: new.clone(),
                },
            )
        }),
    });
    stopped.chain(changed).collect()
}

fn patched<K: Ord + Clone, T>(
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
