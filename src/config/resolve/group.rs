//! Resolves `[groups]`.

use std::{collections::HashMap, sync::Arc};

use super::{
    group_checks::{check_group, check_settings},
    group_settings::{GroupBuilder, Groups, inherit},
    secrets::SecretReader,
    values::report_unavailable_skill,
};
use crate::{
    config::{
        desired::Group,
        problem::Problems,
        types::{self, Config},
    },
    domain::names::{ChatId, Name},
};

/// The group that each chat is in.
pub type ChatOwners<'a> = HashMap<&'a ChatId, &'a Name>;

/// Resolves every enabled group that the config declares.
pub fn resolve_declared(
    config: &Config,
    builder: &GroupBuilder,
    secrets: &mut SecretReader,
    problems: &mut Problems,
) -> Groups {
    check_shared_settings(config, problems);
    let mut groups = Groups::new();
    let mut owners = ChatOwners::new();
    for (name, keys) in &config.groups {
        if !keys.enable {
            continue;
        }
        check_settings(config, &["groups", name], &keys.settings, problems);
        check_chats(config, name, keys, &mut owners, problems);
        let usable_chats = keys.chats.iter().filter(|chat| is_on_channel(config, chat));
        let settings = inherit(&keys.settings, &config.defaults);
        let group = Group {
            admin: keys.admin,
            registered: false,
            chats: usable_chats.cloned().collect(),
            token: keys.token.as_ref().map(|token| secrets.read(token)),
            ..builder.build(name, settings, builder.files.of_group(name))
        };
        check_group(config, &group, keys, problems);
        groups.insert(name.clone(), Arc::new(group));
    }
    groups
}

/// Whether the chat's skill is enabled and can read messages.
pub fn is_on_channel(config: &Config, chat: &ChatId) -> bool {
    enabled_skill(config, chat).is_some_and(|skill| skill.inbound.is_some())
}

fn enabled_skill<'a>(config: &'a Config, chat: &ChatId) -> Option<&'a types::Skill> {
    config.skills.get(chat.skill()).filter(|skill| skill.enable)
}

/// Checks `[defaults]` and `[registration]`.
fn check_shared_settings(config: &Config, problems: &mut Problems) {
    check_settings(config, &["defaults"], &config.defaults, problems);
    check_settings(config, &["registration"], &config.registration, problems);
    if let Some(mounts) = &config.registration.mounts
        && !mounts.is_empty()
    {
        let message = "a registered group cannot have mounts";
        problems
            .error(&["registration", "mounts"], message)
            .fix("declare the group");
    }
}

fn check_chats<'a>(
    config: &Config,
    name: &'a Name,
    keys: &'a types::Group,
    owners: &mut ChatOwners<'a>,
    problems: &mut Problems,
) {
    for (index, chat) in keys.chats.iter().enumerate() {
        let key = ["groups", name, "chats", &index.to_string()];
        if let Some(owner) = owners.insert(chat, name) {
            problems
                .error(&key, format!("this chat is already in the group `{owner}`"))
                .fix("keep it in one");
        }
        check_channel_of_chat(config, &key, chat, keys, problems);
    }
}

fn check_channel_of_chat(
    config: &Config,
    key: &[&str],
    chat: &ChatId,
    group: &types::Group,
    problems: &mut Problems,
) {
    let skill_name = chat.skill();
    let Some(skill) = enabled_skill(config, chat) else {
        report_unavailable_skill(config, key, skill_name, problems);
        return;
    };
    let Some(inbound) = &skill.inbound else {
        problems
            .error(key, format!("`{skill_name}` is not a channel"))
            .fix(format!("add [skills.{skill_name}.inbound]"));
        return;
    };
    if group.admin && !inbound.senders_are_verified() {
        let message =
            format!("senders on `{skill_name}` can be forged, so it cannot carry an admin group");
        problems
            .error(key, message)
            .fix("move this chat to a group that is not admin");
    } else if skill.outbound.is_none() {
        problems
            .warn(key, "no reply can be sent here")
            .fix(format!("add [skills.{skill_name}.outbound]"));
    }
}
