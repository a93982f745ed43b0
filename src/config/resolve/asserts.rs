//! Checks `[asserts]`: that each is written correctly, and that no group breaks it.

use super::{
    ban::{Ban, BanList},
    group_settings::Groups,
    schedule::Schedules,
    transcription::NAME_IN_ASSERTS,
};
use crate::{
    config::{
        desired::Group,
        key::{self, Key},
        model_use,
        problem::Problems,
        types::{Assert, Config, GroupSettings, Never, Skill},
    },
    domain::names::matches_pattern,
    policy::address::Network,
};

/// One way in which a group breaks an assert.
struct Violation {
    /// The key that grants what is forbidden.
    key: Key,
    /// Completes a sentence about the group, such as "reaches the web".
    description: String,
}

/// The keys of a group that can break an assert.
#[derive(Clone, Copy)]
enum Setting {
    Admin,
    Chats,
    Model,
    Network,
    Mounts,
    Scopes,
}

impl Setting {
    fn key_name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Chats => "chats",
            Self::Model => "model",
            Self::Network => "network",
            Self::Mounts => "mounts",
            Self::Scopes => "scopes",
        }
    }

    fn is_inherited_by(self, own: &GroupSettings, defaults: &GroupSettings) -> bool {
        match self {
            Self::Admin | Self::Chats => false,
            Self::Model => own.model.is_none() && defaults.model.is_some(),
            Self::Network => own.network.is_none(),
            Self::Mounts => own.mounts.is_none(),
            Self::Scopes => own.scopes.is_none(),
        }
    }
}

/// `future_group` stands for any group that may be registered later.
pub fn check_all(
    config: &Config,
    groups: &Groups,
    schedules: &Schedules,
    future_group: Option<&Group>,
    problems: &mut Problems,
) {
    for (name, assert) in &config.asserts {
        check_is_not_empty(config, name, assert, problems);
        check_model_patterns(config, name, &assert.never, problems);
        let bans = parse_bans(config, name, &assert.never, problems);
        for group in covered_groups(assert, groups, future_group) {
            let mut violations = find_violations(config, group, &assert.never, &bans);
            violations.extend(forbidden_models(config, group, schedules, &assert.never));
            for violation in violations {
                let message = describe_violation(name, assert, group, &violation);
                problems
                    .error(&violation.key, message)
                    .fix(format!("take that away, or change [asserts.{name}]"));
            }
        }
    }
}

/// An assert that covers no group or forbids nothing always holds. A misspelt name has that effect.
fn check_is_not_empty(config: &Config, name: &str, assert: &Assert, problems: &mut Problems) {
    let mut check_pattern = |list: &str, index: usize, pattern: &str| {
        if pattern != "*"
            && !config
                .groups
                .keys()
                .any(|group| matches_pattern(pattern, group))
        {
            let key = ["asserts", name, list, &index.to_string()];
            problems.undeclared(&key, "group", pattern, config.groups.keys());
        }
    };
    for (index, pattern) in assert.groups.iter().enumerate() {
        check_pattern("groups", index, pattern);
    }
    for (index, group) in assert.except.iter().enumerate() {
        check_pattern("except", index, group);
    }
    if assert.groups.is_empty() {
        problems
            .error(&["asserts", name, "groups"], "the assert covers no group")
            .fix("remove this key for all");
    }
    if assert.never == Never::default() {
        problems
            .error(&["asserts", name, "never"], "the assert forbids nothing")
            .fix("add a key such as `never.web = true`");
    }
}

fn check_model_patterns(config: &Config, name: &str, never: &Never, problems: &mut Problems) {
    let allowed = never.models_other_than.as_deref().unwrap_or_default();
    for (list, patterns) in [("models", &*never.models), ("models_other_than", allowed)] {
        for (index, pattern) in patterns.iter().enumerate() {
            let mut declared = config.models.keys();
            let is_known = pattern == "*"
                || declared.any(|model| matches_pattern(pattern, model))
                || (config.transcription.is_some() && matches_pattern(pattern, NAME_IN_ASSERTS));
            if !is_known {
                let key = ["asserts", name, "never", list, &index.to_string()];
                problems.undeclared(&key, "model", pattern, config.models.keys());
            }
        }
    }
}

fn parse_bans<'a>(
    config: &Config,
    name: &str,
    never: &'a Never,
    problems: &mut Problems,
) -> Vec<Ban<'a>> {
    let lists = [
        (BanList::Tools, &never.tools),
        (BanList::Unapproved, &never.unapproved),
        (BanList::Unpinned, &never.unpinned),
    ];
    let mut bans = Vec::new();
    for (list, items) in lists {
        for (index, item) in items.iter().enumerate() {
            let key = [
                "asserts",
                name,
                "never",
                list.key_name(),
                &index.to_string(),
            ];
            let Some(ban) = Ban::parse(list, item) else {
                let message = format!("this is not of the form \"{}\"", list.item_form());
                problems
                    .error(&key, message)
                    .fix("write * for any skill or tool");
                continue;
            };
            if ban.skill != "*"
                && !config
                    .skills
                    .keys()
                    .any(|skill| matches_pattern(ban.skill, skill))
            {
                problems.undeclared(&key, "skill", ban.skill, config.skills.keys());
            }
            bans.push(ban);
        }
    }
    bans
}

fn covered_groups<'a>(
    assert: &Assert,
    groups: &'a Groups,
    future_group: Option<&'a Group>,
) -> Vec<&'a Group> {
    let mut covered = Vec::new();
    for (name, group) in groups {
        let is_listed = assert
            .groups
            .iter()
            .any(|pattern| matches_pattern(pattern, name));
        if is_listed && !assert.except.contains(name) {
            covered.push(group.as_ref());
        }
    }
    if assert.groups.iter().any(|pattern| pattern == "*") {
        covered.extend(future_group);
    }
    covered
}

fn find_violations(config: &Config, group: &Group, never: &Never, bans: &[Ban]) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut add = |setting, description| {
        violations.push(Violation {
            key: granting_key(config, group, setting),
            description,
        })
    };
    if never.admin && group.admin {
        add(Setting::Admin, "is admin".into());
    }
    if never.web && group.network != Network::None {
        add(Setting::Network, "reaches the web".into());
    }
    for mount in &group.mounts {
        if never.writable_mount && mount.write {
            add(
                Setting::Mounts,
                format!("can write {}", mount.host.display()),
            );
        }
    }
    for (name, scope) in &group.scopes {
        for call in bans.iter().flat_map(|ban| ban.forbidden_calls(scope)) {
            let description = format!("can call {call} through the scope `{name}`");
            add(Setting::Scopes, description);
        }
    }
    if never.host_skill {
        let of_scopes = group
            .scopes
            .values()
            .map(|it| (Setting::Scopes, &*it.skill));
        let of_chats = group.chats.iter().map(|it| (Setting::Chats, it.skill()));
        for (setting, skill) in of_scopes.chain(of_chats) {
            if config.skills.get(skill).is_some_and(Skill::runs_on_host) {
                add(
                    setting,
                    format!("uses the skill `{skill}`, which runs on the host"),
                );
            }
        }
    }
    violations
}

fn forbidden_models(
    config: &Config,
    group: &Group,
    schedules: &Schedules,
    never: &Never,
) -> Vec<Violation> {
    if never.models.is_empty() && never.models_other_than.is_none() {
        return Vec::new();
    }
    let is_forbidden = |name: &str| {
        let is_in = |list: &[String]| list.iter().any(|item| matches_pattern(item, name));
        is_in(&never.models) || !never.models_other_than.as_deref().is_none_or(is_in)
    };
    let transcriber = group.transcriber.as_ref();
    let of_transcriber = transcriber
        .filter(|server| server.is_declared && is_forbidden(NAME_IN_ASSERTS))
        .map(|_| Violation {
            key: key::of(&["transcription"]),
            description: format!("sends its voice notes to the model `{NAME_IN_ASSERTS}`"),
        });
    model_use::with_schedules(group, schedules)
        .filter(|used| is_forbidden(used.id()))
        .map(|used| Violation {
            key: used
                .keys()
                .pop()
                .unwrap_or_else(|| granting_key(config, group, Setting::Model)),
            description: format!("talks to the model `{}`{}", used.id(), used.condition()),
        })
        .chain(of_transcriber)
        .collect()
}

fn describe_violation(name: &str, assert: &Assert, group: &Group, violation: &Violation) -> String {
    let reason = match &assert.description {
        Some(description) => format!(" ({description})"),
        None => String::new(),
    };
    let subject = if group.registered {
        "a registered group".into()
    } else {
        format!("`{}`", group.name)
    };
    let description = &violation.description;
    format!("this breaks the assert `{name}`{reason}: {subject} {description}")
}

/// The key from which a group has a setting.
fn granting_key(config: &Config, group: &Group, setting: Setting) -> Key {
    let name = setting.key_name();
    if group.registered {
        return key::of(&["registration", name]);
    }
    match config.groups.get(&group.name) {
        Some(keys) if !setting.is_inherited_by(&keys.settings, &config.defaults) => {
            key::of(&["groups", &group.name, name])
        }
        _ => key::of(&["defaults", name]),
    }
}
