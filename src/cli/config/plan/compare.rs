//! Works out what differs between two versions of a config.

use std::{collections::BTreeSet, fmt::Display};

use serde::Serialize;
use serde_json::Value;

use super::{
    files,
    reach::{self, ReachChange},
    stranded,
};
use crate::{
    cli::config::lock::changed_tools,
    config::{
        Loaded, access,
        desired::Desired,
        diff::{Change, Changes, Diff, diff},
        key,
    },
    doctor::stranded::Stranded,
    domain::{names::Name, text::clip},
};

/// A longer value is cut in the list of changed keys.
const MAX_VALUE_LENGTH: usize = 200;

/// The number of parts in the key of a named table, such as `groups.main`.
const NAMED_TABLE_DEPTH: usize = 2;

/// The old or the new config.
pub struct Version {
    /// The keys as they are written, with every layer merged.
    pub merged: Value,
    pub desired: Desired,
}

/// An entry of `start`, `stop`, `restart` or `update` is a kind and a name, such as "group main".
#[derive(Default, Serialize)]
pub struct Plan {
    pub access: Vec<AccessChange>,
    pub reach: Vec<ReachChange>,
    pub start: Vec<String>,
    pub stop: Vec<String>,
    pub restart: Vec<String>,
    /// What gets its new settings while it keeps running.
    pub update: Vec<String>,
    /// Each changed key, with its old and its new value.
    pub keys: Vec<String>,
    /// The instructions and the playbooks whose text changes.
    pub edited: Vec<String>,
    pub lock: Vec<String>,
    pub needs_restart: Vec<&'static str>,
    /// Each is a kind and two names, such as "group main to family".
    pub rename: Vec<String>,
    pub stranded: Vec<Stranded>,
}

#[derive(Serialize)]
pub struct AccessChange {
    pub group: String,
    pub gains: Vec<String>,
    pub loses: Vec<String>,
}

/// How something that is running gets new settings.
#[derive(Clone, Copy)]
enum OnChange {
    Restart,
    Update,
}

impl Plan {
    /// `new_files` tells where each key of `new` is written.
    pub fn between(old: &Version, new: &Version, new_files: &Loaded) -> Self {
        let diff = diff(&old.desired, &new.desired);
        let renames = &new.desired.settings.renames;
        let mut old_lock = old.desired.settings.lock.clone();
        if let Some(lock) = &mut old_lock {
            renames.iter().for_each(|rename| rename.apply_to_lock(lock));
        }
        let new_lock = new.desired.settings.lock.as_ref();
        let mut plan = Self {
            access: affected_groups(&diff, &old.desired)
                .into_iter()
                .filter_map(|group| access_change(group, &old.desired, &new.desired))
                .collect(),
            reach: reach::between(&old.desired, &new.desired, new_files),
            keys: changed_keys(&[], &old.merged, &new.merged),
            edited: files::between(&old.desired, &new.desired),
            lock: changed_tools(old_lock.as_ref(), new_lock),
            rename: renames
                .iter()
                .filter(|rename| !old.desired.settings.renames.contains(rename))
                .map(ToString::to_string)
                .collect(),
            stranded: stranded::between(&old.desired, &new.desired),
            needs_restart: diff.needs_restart,
            ..Self::default()
        };
        plan.add("service", &diff.services, OnChange::Restart);
        plan.add("skill", &diff.bridges, OnChange::Restart);
        plan.add("channel", &diff.channels, OnChange::Update);
        plan.add("group", &diff.groups, OnChange::Update);
        plan.add("schedule", &diff.schedules, OnChange::Update);
        plan
    }

    fn add<K: Display, T>(&mut self, kind: &str, changes: &Changes<K, T>, on_change: OnChange) {
        for (name, change) in changes {
            let list = match (change, on_change) {
                (Change::Start(_), _) => &mut self.start,
                (Change::Stop(_), _) => &mut self.stop,
                (Change::Restart { .. }, OnChange::Restart) => &mut self.restart,
                (Change::Restart { .. }, OnChange::Update) => &mut self.update,
            };
            list.push(format!("{kind} {name}"));
        }
    }
}

/// The groups that change, or that have a schedule which does, since it can name a model.
fn affected_groups<'a>(diff: &'a Diff, old: &'a Desired) -> BTreeSet<&'a Name> {
    let before = diff
        .schedules
        .keys()
        .filter_map(|name| old.schedules.get(name));
    let after = diff.schedules.values().filter_map(Change::after);
    let of_schedules = before.chain(after).map(|schedule| &schedule.group);
    diff.groups.keys().chain(of_schedules).collect()
}

/// Returns `None` if the group's access stays the same.
fn access_change(group: &str, old: &Desired, new: &Desired) -> Option<AccessChange> {
    // A renamed group is compared with what it had under its old name.
    let renames = new.settings.renames.iter();
    let of_groups = renames.filter_map(|rename| Some((rename.from.group()?, &rename.to)));
    let is_pending = |(from, to): &(&Name, &Name)| {
        old.groups.contains_key(*from)
            && !old.groups.contains_key(*to)
            && new.groups.contains_key(*to)
    };
    let mut old_name = group;
    for (from, to) in of_groups.filter(is_pending) {
        if **from == *group {
            return None;
        }
        if **to == *group {
            old_name = from;
        }
    }
    let before = access_lines(old, old_name);
    let after = access_lines(new, group);
    let gains = difference(&after, &before);
    let loses = difference(&before, &after);
    if gains.is_empty() && loses.is_empty() {
        return None;
    }
    Some(AccessChange {
        group: group.to_owned(),
        gains,
        loses,
    })
}

fn access_lines(desired: &Desired, group: &str) -> Vec<String> {
    let Some(group) = desired.groups.get(group) else {
        return vec![];
    };
    access::of_group(desired, group)
        .into_iter()
        .map(|access| access.text)
        .collect()
}

/// The `lines` that are not in `others`.
fn difference(lines: &[String], others: &[String]) -> Vec<String> {
    lines
        .iter()
        .filter(|line| !others.contains(line))
        .cloned()
        .collect()
}

/// One line for each value at or below `path` that differs.
fn changed_keys(path: &[String], old: &Value, new: &Value) -> Vec<String> {
    if old == new {
        return vec![];
    }
    let name = key::dotted(path);
    if !is_table_or_unset(old) || !is_table_or_unset(new) {
        return vec![format!(
            "{name}: {} -> {}",
            show_value(old),
            show_value(new)
        )];
    }
    // A whole skill, scope or group that is added or removed gets only one line.
    if path.len() == NAMED_TABLE_DEPTH {
        if old.is_null() {
            return vec![format!("{name} is added")];
        }
        if new.is_null() {
            return vec![format!("{name} is removed")];
        }
    }
    let fields: BTreeSet<&String> = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|table| table.keys())
        .collect();
    fields
        .into_iter()
        .flat_map(|field| changed_keys(&key::join(path, &[field]), &old[field], &new[field]))
        .collect()
}

fn is_table_or_unset(value: &Value) -> bool {
    value.is_object() || value.is_null()
}

fn show_value(value: &Value) -> String {
    if value.is_null() {
        return "unset".into();
    }
    clip(&value.to_string(), MAX_VALUE_LENGTH)
}
