//! Works out how the reach of each skill changes.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::{
    config::{
        Loaded,
        desired::Desired,
        explanation::{Row, skill_row},
        skill_access::{self, SkillAccess},
    },
    domain::names::BridgeId,
};

#[derive(Serialize)]
pub struct ReachChange {
    pub skill: BridgeId,
    /// Whether the skill reaches anything that it did not before.
    pub widens: bool,
    pub gains: Vec<Row>,
    pub loses: Vec<String>,
}

/// `new_files` tells where each key of `new` is written.
pub fn between(old: &Desired, new: &Desired, new_files: &Loaded) -> Vec<ReachChange> {
    let ids: BTreeSet<_> = old.bridges.keys().chain(new.bridges.keys()).collect();
    let mut changes = Vec::new();
    for id in ids {
        let before = skill_access::of_bridge(old, id);
        let after = skill_access::of_bridge(new, id);
        let gains = only_in(&after, &before);
        let loses = only_in(&before, &after);
        if gains.is_empty() && loses.is_empty() {
            continue;
        }
        changes.push(ReachChange {
            skill: id.clone(),
            widens: gains.iter().any(|gain| gain.kind.widens(&before)),
            gains: gains
                .iter()
                .map(|gain| skill_row(new_files, gain))
                .collect(),
            loses: loses.iter().map(|loss| loss.kind.to_string()).collect(),
        });
    }
    changes
}

fn only_in<'a>(list: &'a [SkillAccess], other: &[SkillAccess]) -> Vec<&'a SkillAccess> {
    let is_in_other = |access: &SkillAccess| other.iter().any(|it| it.kind == access.kind);
    list.iter().filter(|access| !is_in_other(access)).collect()
}
