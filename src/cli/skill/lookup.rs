//! Finds one skill in the config.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::{
    cli::global::Global,
    config::{
        self,
        desired::{Desired, Skill},
    },
    domain::{
        names::{ChatId, Name},
        redact,
    },
};

pub(super) struct FoundSkill {
    /// With its secrets read.
    pub skill: Skill,
    pub desired: Arc<Desired>,
    /// The chats that groups have on this skill.
    pub chats: Vec<ChatId>,
}

impl FoundSkill {
    pub fn is_confined(&self) -> bool {
        let process = self.skill.server.process();
        process.is_some_and(|process| process.container.is_some())
    }

    /// Has the skill's secrets hidden in all output. The ids of `chats` stay readable.
    pub fn redact_secrets(&self, chats: &[ChatId]) {
        let of_server = self.skill.server.transport.secrets();
        let services = self.skill.services.values();
        let secrets = of_server
            .chain(services.flat_map(|service| service.secrets()))
            .filter_map(|secret| secret.expose().ok());
        let chat_ids: String = chats.iter().map(ChatId::id).collect();
        redact::learn(secrets, &chat_ids);
    }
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
