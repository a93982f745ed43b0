//! Draws groups, with their models, scopes and skills, as a Mermaid flowchart.

use std::collections::BTreeSet;

use crate::{
    config::{
        Loaded,
        desired::{Desired, Group},
        explanation::{SkillReach, skills_of},
        model_use::{self, ModelUse},
    },
    policy::address::Network,
};

const WEB_NODE: &str = "web((\"the web\"))";

#[derive(Clone, Copy)]
enum NodeKind {
    Group,
    AdminGroup,
    Hook,
    Model,
    Scope,
    Skill,
}

pub fn flowchart<'a>(
    loaded: &Loaded,
    desired: &Desired,
    groups: impl IntoIterator<Item = &'a Group>,
) -> String {
    let mut lines = BTreeSet::new();
    for group in groups {
        add_group(desired, group, &mut lines);
        lines.extend(skills_of(loaded, desired, group).iter().map(reach_edge));
    }
    let mut text = String::from("flowchart LR");
    for line in lines {
        text += &format!("\n  {line}");
    }
    text
}

fn add_group(desired: &Desired, group: &Group, lines: &mut BTreeSet<String>) {
    let kind = if group.admin {
        NodeKind::AdminGroup
    } else {
        NodeKind::Group
    };
    let group_node = node(kind, &group.name);
    for chat in &group.chats {
        let skill_node = node(NodeKind::Skill, chat.skill());
        lines.insert(format!("{group_node} -. chats .- {skill_node}"));
    }
    for name in group.hooks.keys() {
        lines.insert(format!("{} --> {group_node}", node(NodeKind::Hook, name)));
    }
    for used in model_use::with_schedules(group, &desired.schedules) {
        let model_node = node(NodeKind::Model, used.id());
        lines.insert(format!("{group_node} {} {model_node}", model_arrow(&used)));
    }
    for (name, scope) in &group.scopes {
        let scope_node = node(NodeKind::Scope, name);
        let skill_node = node(NodeKind::Skill, &scope.skill);
        lines.insert(format!("{group_node} --> {scope_node}"));
        lines.insert(format!("{scope_node} --> {skill_node}"));
    }
    if group.network != Network::None {
        lines.insert(format!("{group_node} --> {WEB_NODE}"));
    }
    lines.insert(group_node);
}

/// Joins a skill, or a scope that has its own server, to a note that lists its reach.
fn reach_edge(reach: &SkillReach) -> String {
    let owner = match reach.skill.split_once('/') {
        Some((_, scope)) => node(NodeKind::Scope, scope),
        None => node(NodeKind::Skill, &reach.skill),
    };
    let rows = reach.access.iter();
    let rows: Vec<_> = rows.map(|row| escape(&row.to_string())).collect();
    let id = reach.skill.replace('-', "__").replace('/', "___");
    format!("{owner} -.- reach_{id}[\"{}\"]", rows.join("<br/>"))
}

/// Writes each character that could mean something to Mermaid as its number.
fn escape(text: &str) -> String {
    let escape_letter = |letter: char| {
        if letter.is_alphanumeric() || " /.,:-()'".contains(letter) {
            letter.to_string()
        } else {
            format!("#{};", u32::from(letter))
        }
    };
    text.chars().map(escape_letter).collect()
}

fn model_arrow(used: &ModelUse) -> String {
    match (used.schedule, used.is_fallback()) {
        (None, false) => "-->".into(),
        (None, true) => "-.->|\"fallback\"|".into(),
        (Some(schedule), false) => format!("-->|\"schedule {schedule}\"|"),
        (Some(schedule), true) => format!("-.->|\"fallback in schedule {schedule}\"|"),
    }
}

/// A node's id, followed by its label inside the brackets that give it its shape. A name has only
/// letters, digits and single `-` or `_`, so the label needs no escaping.
fn node(kind: NodeKind, name: &str) -> String {
    let (prefix, open, close) = match kind {
        NodeKind::Group => ("group", "[", "]"),
        NodeKind::AdminGroup => ("group", "{{", "}}"),
        NodeKind::Hook => ("hook", ">", "]"),
        NodeKind::Model => ("model", "[/", "/]"),
        NodeKind::Scope => ("scope", "([", "])"),
        NodeKind::Skill => ("skill", "[(", ")]"),
    };
    let id = name.replace('-', "__");
    format!("{prefix}_{id}{open}\"{name}\"{close}")
}
