//! Draws groups, with their scopes and skills, as a Mermaid flowchart.

use std::collections::BTreeSet;

use crate::{config::desired::Group, policy::address::Network};

const WEB_NODE: &str = "web((\"the web\"))";

#[derive(Clone, Copy)]
enum NodeKind {
    Group,
    AdminGroup,
    Scope,
    Skill,
}

pub fn flowchart<'a>(groups: impl IntoIterator<Item = &'a Group>) -> String {
    let mut lines = BTreeSet::new();
    for group in groups {
        add_group(group, &mut lines);
    }
    let mut text = String::from("flowchart LR");
    for line in lines {
        text += &format!("\n  {line}");
    }
    text
}

fn add_group(group: &Group, lines: &mut BTreeSet<String>) {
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

/// A node's id, followed by its label inside the brackets that give it its shape. A name has only
/// letters, digits and single `-` or `_`, so the label needs no escaping.
fn node(kind: NodeKind, name: &str) -> String {
    let (prefix, open, close) = match kind {
        NodeKind::Group => ("group", "[", "]"),
        NodeKind::AdminGroup => ("group", "{{", "}}"),
        NodeKind::Scope => ("scope", "([", "])"),
        NodeKind::Skill => ("skill", "[(", ")]"),
    };
    let id = name.replace('-', "__");
    format!("{prefix}_{id}{open}\"{name}\"{close}")
}
