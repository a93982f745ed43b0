//! Which groups have a sandbox, and which should have one.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use indexmap::IndexSet;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    config::desired::{Desired, Group},
    domain::names::Name,
    sandbox::{blueprint::Blueprint, prepared::Prepared, running::Sandbox},
};

/// A ready sandbox that dies sooner than this may do so again, so it is not replaced at once.
const MIN_READY_LIFE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct State {
    pub entries: HashMap<Name, Entry>,
    /// The groups whose sandbox is in use, or is being started for use.
    pub leased: HashSet<Name>,
    /// The group whose ready sandbox was started last, and a token that is cancelled when that start
    /// is over.
    pub last_start: Option<(Name, CancellationToken)>,
    /// For each group, the token that is cancelled when its last container is gone.
    pub removals: HashMap<Name, CancellationToken>,
    /// These get no ready sandbox until they have had a turn, or the config changes.
    pub not_to_start: HashSet<Name>,
    /// These get none until they are expected again.
    dormant: HashSet<Name>,
    /// The group that was used last comes last.
    recently_used: IndexSet<Name>,
}

pub struct Entry {
    pub sandbox: Arc<Sandbox>,
    pub blueprint: Blueprint,
    /// What it was started from.
    pub prepared: Prepared,
    pub stage: Stage,
    /// When it was started, or last used.
    pub since: Instant,
}

pub enum Stage {
    Ready,
    Used { is_leased: watch::Sender<bool> },
}

impl State {
    pub fn alive(&self, group: &Name) -> Option<&Entry> {
        let entry = self.entries.get(group);
        entry.filter(|entry| entry.sandbox.is_alive())
    }

    pub fn used(&self, group: &Name) -> Option<&Entry> {
        let entry = self.alive(group);
        entry.filter(|entry| matches!(entry.stage, Stage::Used { .. }))
    }

    pub fn note_use(&mut self, group: Name) {
        self.dormant.remove(&group);
        self.recently_used.shift_remove(&group);
        self.recently_used.insert(group);
    }

    /// The group's used sandbox, if its settings and its directories are the same. Any other used one ends.
    pub fn reuse(&mut self, blueprint: &Blueprint) -> Option<Arc<Sandbox>> {
        let entry = self.entries.get(blueprint.name())?;
        let Stage::Used { is_leased } = &entry.stage else {
            return None;
        };
        let desired = blueprint.desired();
        if entry.sandbox.is_alive()
            && entry.blueprint.matches(desired)
            && entry.prepared.is_current_in(&desired.settings.state_dir)
        {
            is_leased.send_replace(true);
            return Some(entry.sandbox.clone());
        }
        self.remove(blueprint.name());
        None
    }

    /// The group's ready sandbox, if it was started from the same as `current`. Any other ends.
    pub fn take_ready(&mut self, group: &Name, current: Option<&Prepared>) -> Option<Arc<Sandbox>> {
        if let Some(entry) = self.alive(group)
            && Some(&entry.prepared) == current
        {
            return Some(entry.sandbox.clone());
        }
        self.remove(group);
        None
    }

    pub fn release(&mut self, group: &Name) {
        self.leased.remove(group);
        self.note_use(group.clone());
        match self.entries.get_mut(group) {
            Some(entry) => {
                self.not_to_start.remove(group);
                entry.since = Instant::now();
                if let Stage::Used { is_leased } = &entry.stage {
                    is_leased.send_replace(false);
                }
            }
            // The turn's own start has failed, or was stopped.
            None => drop(self.not_to_start.insert(group.clone())),
        }
    }

    /// Ends idle sandboxes that are outdated, expired or in the way. Returns when the next expires.
    pub fn evict(&mut self, desired: &Desired) -> Option<Instant> {
        let can_start = |group: &&Arc<Group>| !self.not_to_start.contains(&group.name);
        let candidates = self.by_recent_use(desired).filter(can_start);
        let wanted = Vec::from_iter(candidates.take(self.room(desired)));
        let idle_time = desired.settings.sandbox.idle.0;
        let mut unwanted = Vec::new();
        let mut expiries = Vec::new();
        for (name, entry) in &self.entries {
            if self.leased.contains(name) {
                continue;
            }
            let is_ready = matches!(entry.stage, Stage::Ready);
            let is_alive = entry.sandbox.is_alive();
            let age = entry.since.elapsed();
            if is_ready && !is_alive && age < MIN_READY_LIFE {
                self.dormant.insert(name.clone());
            }
            let has_place = wanted.iter().any(|group| group.name == *name);
            // Only the runtime could tell whether a named image has been replaced since.
            let can_expire = !is_ready || entry.blueprint.group().image.is_some();
            let is_expired = can_expire && age >= idle_time;
            if is_ready && is_expired {
                self.dormant.insert(name.clone());
            }
            if !has_place || !is_alive || is_expired || !entry.blueprint.matches(desired) {
                unwanted.push(name.clone());
            } else if can_expire {
                expiries.extend(entry.since.checked_add(idle_time));
            }
        }
        unwanted.iter().for_each(|group| self.remove(group));
        expiries.into_iter().min()
    }

    /// The place of a group that cannot start is not passed on, or a runtime that is down would be
    /// tried for every group.
    pub fn next_to_start(&self, desired: &Arc<Desired>) -> Option<Blueprint> {
        let mut wanted = self.by_recent_use(desired).take(self.room(desired));
        let group = wanted.find(|group| {
            !self.entries.contains_key(&group.name)
                && !self.not_to_start.contains(&group.name)
                && !self.dormant.contains(&group.name)
        })?;
        Some(Blueprint::of_group(desired.clone(), group.clone()))
    }

    /// How many sandboxes may run besides those of turns.
    fn room(&self, desired: &Desired) -> usize {
        let limits = &desired.settings.sandbox;
        if limits.idle.0.is_zero() {
            return 0;
        }
        (limits.max_running as usize).saturating_sub(self.leased.len())
    }

    /// The groups that could have a turn and have none, the most recently used first. Those with a
    /// used sandbox come before all, so that mere talk in another chat ends no background job. Those
    /// that have never been used come last.
    fn by_recent_use<'a>(&self, desired: &'a Desired) -> impl Iterator<Item = &'a Arc<Group>> {
        let recent = self.recently_used.iter().rev();
        let used = recent.filter_map(|name| desired.groups.get(name));
        let with_sandbox = used
            .clone()
            .filter(|group| self.used(&group.name).is_some());
        let without_sandbox = used.filter(|group| self.used(&group.name).is_none());
        let all = desired.groups.values();
        let unused = all.filter(|group| !self.recently_used.contains(&group.name));
        let in_order = with_sandbox.chain(without_sandbox).chain(unused);
        in_order.filter(|group| group.model.is_some() && !self.leased.contains(&group.name))
    }

    fn remove(&mut self, group: &Name) {
        if let Some(entry) = self.entries.remove(group) {
            entry.sandbox.end();
            let removed = entry.sandbox.removed().clone();
            self.removals.insert(group.clone(), removed);
        }
    }
}
