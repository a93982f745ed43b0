//! A skill's reach, with the line that grants each part.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::loading::origin_of;
use crate::{
    config::{
        Loaded,
        desired::{Desired, Group},
        key,
        skill_access::{self, Kind, SkillAccess},
    },
    domain::names::BridgeId,
};

/// One thing that a group or a skill can see or do.
#[derive(Serialize)]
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

#[derive(Serialize)]
pub struct SkillReach {
    /// The skill's name, or `skill/scope` for a scope's own server.
    pub skill: BridgeId,
    pub access: Vec<Row>,
}

/// The reach of each server outside the sandbox that carries the group's chats or calls.
pub fn of_group(loaded: &Loaded, desired: &Desired, group: &Group) -> Vec<SkillReach> {
    let of_scopes = group.scopes.values().map(|scope| scope.bridge.clone());
    let channels = group.chats.iter();
    let channels = channels.filter_map(|chat| desired.channels.get_key_value(chat.skill()));
    let of_chats = channels.map(|(name, _)| BridgeId::of_skill(name));
    let mut ids: BTreeSet<_> = of_scopes.chain(of_chats).collect();
    ids.retain(|id| desired.bridges.contains_key(id));
    let describe = |skill: BridgeId| {
        let list = skill_access::of_bridge(desired, &skill);
        let access = list.iter().map(|access| row(loaded, access)).collect();
        SkillReach { skill, access }
    };
    ids.into_iter().map(describe).collect()
}

pub fn row(loaded: &Loaded, access: &SkillAccess) -> Row {
    let mut key = access.key.clone();
    if matches!(access.kind, Kind::RunBy(_)) && loaded.origin(&key).is_none() {
        key = key::of(&["defaults", "mounts"]);
    }
    Row {
        access: access.kind.to_string(),
        origins: vec![origin_of(loaded, &key)],
    }
}
