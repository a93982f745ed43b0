//! All that a group can see and do, in words. `explain` lists it, and `plan` compares two lists.

use super::{
    desired::{Desired, Group, Scope, Server},
    key::{
        Key, {self},
    },
};
use crate::{
    domain::names::{fits, is_glob},
    policy::{address::Network, scope::Policy},
    wire::{Engine, paths},
};

pub struct Access {
    pub text: String,
    /// The group's setting that grants it, and the item if that is a list. Empty if there is none.
    pub setting: Key,
    /// The keys elsewhere that set its terms.
    pub detail: Vec<Key>,
}

pub fn of(group: &Group) -> Vec<Access> {
    let mut all = vec![];
    let mut add = |setting: &[&str], text: String| {
        all.push(Access {
            text,
            setting: key::of(setting),
            detail: vec![],
        })
    };
    if group.admin {
        add(&["admin"], "is admin: acts for any group, registers groups, approves calls, writes the global memory".into());
    }
    group.chats.iter().for_each(|chat| {
        add(
            &["chats", chat],
            format!("reads and writes the chat {chat}"),
        )
    });
    match &group.senders {
        _ if group.chats.is_empty() => {}
        None => add(&["senders"], "answers anyone in its chats".into()),
        Some(senders) => senders
            .iter()
            .for_each(|sender| add(&["senders", sender], format!("answers {sender}"))),
    }
    if let Some(token) = &group.token {
        add(
            &["token"],
            format!(
                "serves outside clients that have the token in {}",
                token.source
            ),
        );
    }
    if let Some(model) = &group.model {
        add(
            &["model"],
            format!("talks to the model {} at {}", model.shown.name, model.url),
        );
    }
    match &group.network {
        Network::None => {}
        Network::Public => add(&["network"], "reaches the public web".into()),
        Network::Hosts(hosts) => hosts
            .iter()
            .for_each(|host| add(&["network"], format!("reaches the host {host}"))),
    }
    for mount in &group.mounts {
        let (verb, host) = (
            if mount.write {
                "reads and writes"
            } else {
                "reads"
            },
            mount.host.to_string_lossy(),
        );
        add(
            &["mounts", &host],
            format!("{verb} {host} as {}/{}", paths::EXTRA, mount.name),
        );
    }
    if group.engine == Engine::ClaudeCode {
        add(&["engine"], "runs Claude Code".into());
    }
    group
        .image
        .iter()
        .for_each(|image| add(&["image"], format!("runs in the image {image}")));
    add(
        &[],
        "has a shell, its own files, state and tasks, and reads the global memory".into(),
    );
    all.extend(
        group
            .scopes
            .iter()
            .flat_map(|(name, scope)| of_scope(name, scope)),
    );
    all
}

pub fn schedules<'a>(desired: &'a Desired, group: &'a Group) -> impl Iterator<Item = Access> + 'a {
    desired
        .schedules
        .iter()
        .filter(|(_, schedule)| schedule.group == group.name)
        .map(|(name, schedule)| Access {
            text: format!("runs the schedule {name} ({})", schedule.when),
            setting: vec![],
            detail: vec![key::of(&["schedules", name])],
        })
}

fn of_scope(name: &str, scope: &Scope) -> Vec<Access> {
    let Scope { skill, policy, .. } = scope;
    let access = |text: String, detail: &[&[&str]]| Access {
        text: format!("{text} (scope {name})"),
        setting: key::of(&["scopes", name]),
        detail: detail
            .iter()
            .map(|rest| key::join(&["scopes", name], rest))
            .collect(),
    };
    let tools: indexmap::IndexSet<_> = match &policy.ceiling {
        Some(ceiling) => ceiling.keys().collect(),
        None => policy.tools.iter().chain(policy.rules.keys()).collect(),
    };
    let calls = tools
        .into_iter()
        .filter(|tool| policy.reaches(tool))
        .map(|tool| {
            let at = policy
                .tools
                .iter()
                .position(|pattern| fits(pattern, tool))
                .unwrap_or(0)
                .to_string();
            access(
                format!("calls {skill}:{tool}{}", terms(policy, tool)),
                &[&["tools", &at], &["pin"], &["rules", tool]],
            )
        });
    let resources = scope.resources.iter().map(|uri| {
        access(
            format!("reads the resources {uri} of {skill}"),
            &[&["resources"]],
        )
    });
    let prompts = scope.prompts.iter().map(|name| {
        access(
            format!("gets the prompts {name} of {skill}"),
            &[&["prompts"]],
        )
    });
    let account = account(&scope.server).map(|with| {
        access(
            format!("acts on {skill} with {with}"),
            &[&["env"], &["headers"]],
        )
    });
    calls
        .chain(resources)
        .chain(prompts)
        .chain(account)
        .collect()
}

/// The terms of a tool, or of all that a glob matches.
fn terms(policy: &Policy, tool: &str) -> String {
    let pins = policy
        .pins_of(tool)
        .0
        .into_iter()
        .map(|(path, value)| format!("{} = {value}", key::dotted(&path)));
    let rule = policy.rules.get(tool);
    let lists = [
        rule.and_then(|rule| rule.args.as_ref()),
        policy.ceiling_of(tool).and_then(|top| top.args.as_ref()),
    ];
    let lists: Vec<_> = lists
        .into_iter()
        .flatten()
        .map(|list| format!("[{}]", list.join(", ")))
        .collect();
    // A tool with a rule has a line of its own, so a rule that goes away shows as a gain here.
    let apart = policy
        .rules
        .keys()
        .chain(&policy.reserved)
        .filter(|other| is_glob(tool) && fits(tool, other));
    let clauses = [
        (
            " other than ",
            apart.cloned().collect::<Vec<_>>().join(", "),
        ),
        (" with ", pins.collect::<Vec<_>>().join(", ")),
        (", choosing only from ", lists.join(" and also from ")),
        (
            ", after ",
            if rule.is_some_and(|rule| rule.approve) {
                "approval".into()
            } else {
                String::new()
            },
        ),
    ];
    clauses
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(lead, text)| format!("{lead}{text}"))
        .collect()
}

/// Whose secrets a server acts with.
fn account(server: &Server) -> Option<String> {
    let sources: Vec<_> = server
        .transport
        .secrets()
        .map(|secret| secret.source.to_string())
        .collect();
    (!sources.is_empty()).then(|| sources.join(" and "))
}
