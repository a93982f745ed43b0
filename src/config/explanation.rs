//! What a group and its skills can reach, with the line that grants each part.

use std::{collections::BTreeSet, fmt, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    access::{self, Access},
    desired::{Desired, Group},
    key::{self, Key},
    loader::{DEFAULT_ORIGIN, Loaded},
    playbook::Pattern,
    skill_access::{self, Kind, SkillAccess},
};
use crate::domain::names::{BridgeId, Name};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub group: Name,
    pub registered: bool,
    pub access: Vec<Row>,
    pub skills: Vec<SkillReach>,
}

impl Explanation {
    /// `loaded` only says where each key is written.
    pub fn of(loaded: &Loaded, desired: &Desired, group: &Group) -> Self {
        let all = access::of_group(desired, group).into_iter();
        let rows = all
            .chain(access::schedules(desired, group))
            .map(|access| Row {
                origins: origins(loaded, group, &access),
                access: access.text,
            });
        Self {
            group: group.name.clone(),
            registered: group.registered,
            access: rows.collect(),
            skills: skills_of(loaded, desired, group),
        }
    }
}

/// One thing that a group or a skill can see or do.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub access: String,
    /// The places in the config that grant it.
    pub origins: Vec<String>,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.access, self.origins.join(", "))
    }
}

#[derive(Serialize, Deserialize)]
pub struct SkillReach {
    /// The skill's name, or `skill/scope` for a scope's own server.
    pub skill: BridgeId,
    pub access: Vec<Row>,
}

/// The reach of each server outside the sandbox that carries the group's chats or calls.
pub fn skills_of(loaded: &Loaded, desired: &Desired, group: &Group) -> Vec<SkillReach> {
    let of_scopes = group.scopes.values().map(|scope| scope.bridge.clone());
    let channels = group.chats.iter();
    let channels = channels.filter_map(|chat| desired.channels.get_key_value(chat.skill()));
    let of_chats = channels.map(|(name, _)| BridgeId::of_skill(name));
    let mut ids: BTreeSet<_> = of_scopes.chain(of_chats).collect();
    ids.retain(|id| desired.bridges.contains_key(id));
    let describe = |skill: BridgeId| {
        let list = skill_access::of_bridge(desired, &skill);
        let access = list
            .iter()
            .map(|access| skill_row(loaded, access))
            .collect();
        SkillReach { skill, access }
    };
    ids.into_iter().map(describe).collect()
}

pub fn skill_row(loaded: &Loaded, access: &SkillAccess) -> Row {
    let mut key = access.key.clone();
    if matches!(access.kind, Kind::RunBy(_)) && loaded.origin(&key).is_none() {
        key = key::of(&["defaults", "mounts"]);
    }
    Row {
        access: access.kind.to_string(),
        origins: vec![loaded.describe_origin(&key)],
    }
}

/// The place of the setting that grants `access`, and then the places that set its terms.
fn origins(loaded: &Loaded, group: &Group, access: &Access) -> Vec<String> {
    let mut origins = vec![];
    if let Some((setting, item)) = access.setting.split_first() {
        origins.push(
            match setting_key(&loaded.merged, group, setting, item.first()) {
                Some(key) => loaded.describe_origin(&key),
                None => DEFAULT_ORIGIN.into(),
            },
        );
    }
    let details = access.detail.iter().filter_map(|key| loaded.origin(key));
    origins.extend(details.map(|place| place.to_string()));
    origins.dedup();
    if origins.is_empty() {
        origins.push(DEFAULT_ORIGIN.into());
    }
    origins
}

/// The key from which a group gets a setting, or one item of a setting that is a list.
/// Returns `None` if the config does not set it.
fn setting_key(merged: &Value, group: &Group, setting: &str, item: Option<&String>) -> Option<Key> {
    for table in settings_tables(group) {
        let mut key = key::join(&table, &[setting]);
        let Some(value) = key::get(merged, &key).filter(|value| !value.is_null()) else {
            continue;
        };
        if let Some(index) = item.and_then(|item| index_in_list(setting, value, item)) {
            key.push(index.to_string());
        }
        return Some(key);
    }
    None
}

/// The tables that a group's settings come from. An earlier one overrides a later one.
fn settings_tables(group: &Group) -> Vec<Key> {
    if group.registered {
        vec![key::of(&["registration"])]
    } else {
        vec![key::of(&["groups", &group.name]), key::of(&["defaults"])]
    }
}

/// The index of `item` in the list as it is written, which includes items that are switched off.
/// A mount is identified by its `host`, and a playbook by a pattern that matches its folder.
fn index_in_list(setting: &str, list: &Value, item: &str) -> Option<usize> {
    let is_item = |written: &Value| match written.as_str() {
        Some(pattern) if setting == "playbooks" => {
            let folders = Pattern::new(Path::new(pattern)).folders();
            folders.is_ok_and(|folders| folders.contains(&item.into()))
        }
        _ => written == item || written["host"] == item,
    };
    list.as_array()?.iter().position(is_item)
}
