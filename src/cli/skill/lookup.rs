//! Finds one skill in the config.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::{
    cli::global::Global,
    config::{
        self,
        desired::{Desired, Skill},
    },
    domain::names::{ChatId, Name},
};

pub(super) struct FoundSkill {
    /// With its secrets read.
    pub skill: Skill,
    pub desired: Arc<Desired>,
    /// The chats that groups have on this skill.
    pub chats: Vec<ChatId>,
}

/// Fails if the config is invalid, or has no such skill.
pub(super) fn find_skill(name: &Name, global: &Global) -> Result<FoundSkill> {
    let mut loaded = config::load(&global.source_with_secrets());
    let skill = loaded.skills.remove(name);
    let desired = loaded.into_desired()?;
    let skill = skill.with_context(|| {
        format!("the config has no enabled skill `{name}`; see `nonnaclaw skill list`")
    })?;
    let chats = desired
        .groups
        .values()
        .flat_map(|group| &group.chats)
        .filter(|chat| chat.skill() == &**name)
        .cloned()
        .collect();
    Ok(FoundSkill {
        skill,
        desired: desired.into(),
        chats,
    })
}
