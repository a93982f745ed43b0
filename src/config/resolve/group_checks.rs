//! Checks a group's settings, each by itself and in combination.

use std::collections::BTreeSet;

use super::{
    group_models::check_group_models,
    group_settings::{Groups, parse_size, resolve_mount},
    model::DEFAULT_MODEL,
    scope::Scopes,
    values::{is_blank, warn_if_not_listening},
};
use crate::{
    config::{
        desired::Group,
        key::{self, Key},
        problem::Problems,
        types::{self, Config, GroupSettings, Network, Trigger},
    },
    domain::names::TERMINAL,
    policy::{address::HostPattern, pin, scope::Policy},
};

const MIN_CPUS: f64 = 0.01;

/// Checks the values that are written in one table, without those that it inherits. A mistake in
/// `[defaults]` is then reported once, and there.
pub fn check_settings(
    config: &Config,
    table: &[&str],
    settings: &GroupSettings,
    problems: &mut Problems,
) {
    check_names_are_declared(config, table, settings, problems);
    if let Some(Network::Hosts(hosts)) = &settings.network {
        for (index, host) in hosts.iter().enumerate() {
            check_host(&item_key(table, "network", index), host, problems);
        }
    }
    if let Some(mounts) = &settings.mounts {
        check_mount_names(table, mounts, problems);
    }
    check_simple_values(table, settings, problems);
}

/// Checks a declared group as a whole, after it has inherited its defaults.
pub fn check_group(config: &Config, group: &Group, keys: &types::Group, problems: &mut Problems) {
    let name = &*group.name;
    if !keys.chats.is_empty() {
        if group.admin && group.senders.is_none() {
            let message = "an admin group with chats must say who may write";
            problems
                .error(&["groups", name, "senders"], message)
                .fix("add `senders = [\"skill:id\"]`");
        }
        require_model(config, name, keys, problems);
    }
    check_group_models(&["groups", name], group, problems);
    if group.token.is_some() {
        warn_if_not_listening(config, &["groups", name, "token"], problems);
    }
    if keys.settings.follow_up.is_some() && group.trigger.is_none() {
        let message = "this has no effect with no trigger";
        problems
            .warn(&["groups", name, "follow_up"], message)
            .fix("remove it");
    }
    check_chat_pins(group, problems);
}

/// Reports a group that names no model while there is no default one. A model that is named but
/// not declared is reported where it is named.
pub fn require_model(config: &Config, name: &str, keys: &types::Group, problems: &mut Problems) {
    let names_a_model = keys.settings.model.is_some() || config.defaults.model.is_some();
    if !names_a_model && !config.models.contains_key(DEFAULT_MODEL) {
        let message = "the group needs a model, and there is no `default`";
        problems
            .error(&["groups", name, "model"], message)
            .fix("declare [models.default], or name another with `model`");
    }
}

/// Warns of each rule that asks for approval, if there is no chat in which to ask.
pub fn check_approvers(groups: &Groups, scopes: &Scopes, problems: &mut Problems) {
    let has_admin_chat = groups
        .values()
        .any(|group| group.admin && !group.chats.is_empty());
    if has_admin_chat {
        return;
    }
    for (name, scope) in scopes {
        for (tool, rule) in &scope.policy.rules {
            if rule.approve {
                let key = ["scopes", name, "rules", tool, "approve"];
                let message =
                    "no admin group has a chat, so only the terminal and the web page can approve";
                problems
                    .warn(&key, message)
                    .fix("give an admin group a chat");
            }
        }
    }
}

fn check_names_are_declared(
    config: &Config,
    table: &[&str],
    settings: &GroupSettings,
    problems: &mut Problems,
) {
    if let Some(model) = &settings.model
        && !config.models.contains_key(model)
    {
        let key = key::join(table, &["model"]);
        problems.undeclared(&key, "model", model, config.models.keys());
    }
    for (index, scope) in settings.scopes.iter().flatten().enumerate() {
        if !config.scopes.contains_key(scope) {
            let key = item_key(table, "scopes", index);
            problems.undeclared(&key, "scope", scope, config.scopes.keys());
        }
    }
    for (index, sender) in settings.senders.iter().flatten().enumerate() {
        let skill = sender.skill();
        if skill != TERMINAL && !config.skills.contains_key(skill) {
            let key = item_key(table, "senders", index);
            problems.undeclared(&key, "skill", skill, config.skills.keys());
        }
    }
}

pub fn check_host(key: &[String], host: &str, problems: &mut Problems) {
    if let Err(message) = host.parse::<HostPattern>() {
        problems
            .error(key, message)
            .fix("write the host alone, with no scheme or path");
    }
}

pub fn check_image_and_memory(
    table: &[&str],
    image: &Option<String>,
    memory: &Option<String>,
    problems: &mut Problems,
) {
    if image.as_deref().is_some_and(is_blank) {
        refuse_value(table, "image", "name an image", problems);
    }
    if memory
        .as_ref()
        .is_some_and(|size| parse_size(size).is_none())
    {
        let fix = "write a size from \"16m\", such as \"2g\"";
        refuse_value(table, "memory", fix, problems);
    }
}

fn refuse_value(table: &[&str], name: &str, fix: &str, problems: &mut Problems) {
    let key = key::join(table, &[name]);
    problems.error(&key, "this value cannot work").fix(fix);
}

fn check_mount_names(table: &[&str], mounts: &[types::Mount], problems: &mut Problems) {
    let mut taken = BTreeSet::new();
    for (index, mount) in mounts.iter().enumerate() {
        let name = resolve_mount(mount).name;
        if name.is_empty() || !taken.insert(name) {
            let key = item_key(table, "mounts", index);
            problems
                .error(&key, "this mount has no name of its own")
                .fix("add `name = \"NAME\"`");
        }
    }
}

fn check_simple_values(table: &[&str], settings: &GroupSettings, problems: &mut Problems) {
    check_image_and_memory(table, &settings.image, &settings.memory, problems);
    let mut refuse = |name: &str, fix: &str| refuse_value(table, name, fix, problems);
    if let Some(Trigger::Word(word)) = &settings.trigger
        && is_blank(word)
    {
        refuse("trigger", "write a word, or false for every message");
    }
    if let Some(size) = &settings.disk
        && parse_size(size).is_none()
    {
        refuse("disk", "write a size from \"16m\", such as \"5g\"");
    }
    if settings.cpus.is_some_and(|cpus| cpus < MIN_CPUS) {
        refuse("cpus", "write at least 0.01");
    }
    if settings.turn_timeout.is_some_and(|span| span.0.is_zero()) {
        refuse("turn_timeout", "write a duration such as \"15m\"");
    }
}

/// A pin to `{chat}` needs a chat on the scope's skill.
fn check_chat_pins(group: &Group, problems: &mut Problems) {
    for (scope_name, scope) in &group.scopes {
        let skill = &*scope.skill;
        if is_pinned_to_chat(&scope.policy) && !group.chats.iter().any(|chat| chat.skill() == skill)
        {
            let message = format!(
                "`{scope_name}` is pinned to {{chat}}, but the group has no chat on `{skill}`"
            );
            problems
                .warn(&["groups", &group.name, "scopes"], message)
                .fix("add a chat, or remove the scope");
        }
    }
}

fn is_pinned_to_chat(policy: &Policy) -> bool {
    let rule_pins = policy.rules.values().flat_map(|rule| rule.pin.values());
    rule_pins.chain(policy.pin.values()).any(pin::uses_chat)
}

fn item_key(table: &[&str], list: &str, index: usize) -> Key {
    key::join(table, &[list, &index.to_string()])
}
