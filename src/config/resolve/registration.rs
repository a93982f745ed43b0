//! Resolves the groups that an admin registered from a chat. They take `[registration]` as their
//! settings.

use std::{io::ErrorKind, path::Path, sync::Arc};

use super::{
    group::{ChatOwners, is_on_channel},
    group_models::check_group_models,
    group_settings::{GroupBuilder, Groups},
};
use crate::{
    config::{
        desired::{Group, Settings},
        problem::Problems,
        registered::{self, Registered},
        types::{Config, GroupSettings},
    },
    domain::names::{ChatId, Name},
};

const TABLE: &[&str] = &["registration"];

/// A stand-in for any group that may be registered later. If `[registration]` sets anything, it is
/// checked like a real group, so that registering one cannot break the config.
pub fn future_group(
    config: &Config,
    builder: &GroupBuilder,
    problems: &mut Problems,
) -> Option<Group> {
    let name = "registration".parse().ok()?;
    let group = build(config, builder, &name);
    if config.registration != GroupSettings::default() {
        check_group_models(TABLE, &group, problems);
    }
    Some(group)
}

/// A registered group that does not fit the config is left out with a warning. It is not an error,
/// because the operator must stay free to change the config.
pub fn resolve_registered(
    config: &Config,
    builder: &GroupBuilder,
    settings: &Settings,
    problems: &mut Problems,
) -> Groups {
    let mut groups = Groups::new();
    let mut registered = read_registered(&settings.state_dir, problems);
    if registered.is_empty() {
        return groups;
    }
    for rename in &settings.renames {
        registered::rename_chats(&mut registered, rename);
    }
    let mut owners = declared_chat_owners(config);
    for (name, chats) in &registered {
        let mut warn = |key: &[&str], what_happens: &str| {
            problems.warn(key, format!("the registered group `{name}` {what_happens}"));
        };
        if let Some(other) = conflicting_group(config, &owners, name, chats) {
            warn(&["groups", other], &format!("is replaced by `{other}`"));
            continue;
        }
        if let Some(chat) = chats.iter().find(|chat| !is_on_channel(config, chat)) {
            let skill = chat.skill();
            warn(
                TABLE,
                &format!("is off, because `{skill}` is not a channel"),
            );
            continue;
        }
        let mut group = build(config, builder, name);
        if group.model.is_none() {
            warn(TABLE, "is off, because it has no model");
            continue;
        }
        check_group_models(TABLE, &group, problems);
        group.chats = chats.clone();
        owners.extend(chats.iter().map(|chat| (chat, name)));
        groups.insert(name.clone(), Arc::new(group));
    }
    groups
}

fn build(config: &Config, builder: &GroupBuilder, name: &Name) -> Group {
    let files = builder.files.registration.clone();
    builder.build(name, config.registration.clone(), files)
}

fn read_registered(state_dir: &Path, problems: &mut Problems) -> Registered {
    registered::read(state_dir).unwrap_or_else(|error| {
        // Whoever checks a config need not have access to its state directory.
        let state_dir_is_inaccessible = matches!(
            error.kind(),
            ErrorKind::PermissionDenied | ErrorKind::NotADirectory
        );
        if !state_dir_is_inaccessible {
            let file = registered::file(state_dir);
            problems.warn(TABLE, format!("cannot read {}: {error}", file.display()));
        }
        Registered::new()
    })
}

/// Groups that are switched off keep their chats too.
fn declared_chat_owners(config: &Config) -> ChatOwners<'_> {
    let mut owners = ChatOwners::new();
    for (name, keys) in &config.groups {
        owners.extend(keys.chats.iter().map(|chat| (chat, name)));
    }
    owners
}

/// The group that has this name, had it before, or has one of these chats.
fn conflicting_group<'a>(
    config: &'a Config,
    owners: &ChatOwners<'a>,
    name: &'a Name,
    chats: &[ChatId],
) -> Option<&'a Name> {
    if config.groups.contains_key(name) {
        return Some(name);
    }
    let mut declared = config.groups.iter();
    if let Some((renamed, _)) = declared.find(|(_, keys)| keys.renamed_from.as_ref() == Some(name))
    {
        return Some(renamed);
    }
    chats.iter().find_map(|chat| owners.get(chat).copied())
}
