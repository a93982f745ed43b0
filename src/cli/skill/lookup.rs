//! Finds one skill in the config.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::{
    cli::global::Global,
    config::{
        self,
        desired::{Settings, Skill},
    },
    domain::names::{ChatId, Name},
};

/// Returns one skill of a valid config with its secrets read, the config's settings, and the chats
/// that groups have on this skill.
pub(super) fn declared(
    name: &Name,
    global: &Global,
) -> Result<(Skill, Arc<Settings>, Vec<ChatId>)> {
    let mut loaded = config::load(&global.source(true));
    let skill = loaded.skills.remove(name);
    let desired = loaded.into_desired()?;
    let skill = skill.with_context(|| {
        format!("the config has no enabled skill `{name}`; see `nonnaclaw skill list`")
    })?;
    let chats = desired
        .groups
        .values()
        .flat_map(|group| &group.chats)
        .filter(|chat| chat.skill() == &**name);
    Ok((skill, desired.settings.clone(), chats.cloned().collect()))
}
