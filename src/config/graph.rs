//! What leads to what: from groups through scopes and skills to hosts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    desired::{Desired, Group},
    skill_access::{self, Kind},
};
use crate::{
    domain::names::BridgeId,
    policy::address::{HostPattern, Network},
};

const PUBLIC: &str = "the public web";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NodeKind {
    Group,
    Scope,
    Skill,
    Host,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Node {
    pub kind: NodeKind,
    pub name: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Edge {
    pub from: Node,
    pub to: Node,
}

impl Node {
    pub fn new(kind: NodeKind, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }
}

/// The edges on all ways that start at a group.
pub fn edges_of(desired: &Desired, group: &Group) -> BTreeSet<Edge> {
    let mut edges = BTreeSet::new();
    let mut join = |from: &Node, to: &Node| {
        edges.insert(Edge {
            from: from.clone(),
            to: to.clone(),
        });
    };
    let start = Node::new(NodeKind::Group, &group.name);
    let mut bridges = Vec::new();
    for (name, scope) in &group.scopes {
        let scope_node = Node::new(NodeKind::Scope, name);
        join(&start, &scope_node);
        join(&scope_node, &Node::new(NodeKind::Skill, &scope.bridge));
        bridges.push(scope.bridge.clone());
    }
    for chat in &group.chats {
        if let Some((skill, _)) = desired.channels.get_key_value(chat.skill()) {
            join(&start, &Node::new(NodeKind::Skill, skill));
            bridges.push(BridgeId::of_skill(skill));
        }
    }
    for bridge in bridges {
        for host in hosts_of_skill(desired, &bridge) {
            let skill = Node::new(NodeKind::Skill, &bridge);
            join(&skill, &Node::new(NodeKind::Host, &host));
        }
    }
    for host in hosts_of_group(group) {
        join(&start, &Node::new(NodeKind::Host, &host));
    }
    edges
}

fn hosts_of_skill(desired: &Desired, bridge: &BridgeId) -> Vec<String> {
    let access = skill_access::of_bridge(desired, bridge).into_iter();
    let hosts = access.filter_map(|access| match access.kind {
        Kind::Unconfined => Some("any host".into()),
        Kind::Remote { origin } => Some(origin),
        Kind::Host(pattern) if pattern == HostPattern::ANY => Some(PUBLIC.into()),
        Kind::Host(pattern) => Some(pattern.to_string()),
        Kind::HostsInSecrets => Some("hosts in its secrets".into()),
        Kind::Confined { .. } | Kind::Path { .. } | Kind::RunBy(_) => None,
    });
    hosts.collect()
}

/// Those of its models, and those that its sandbox may reach.
fn hosts_of_group(group: &Group) -> Vec<String> {
    let models = group.model.iter().flat_map(|model| model.with_fallbacks());
    let urls = models
        .map(|model| &model.url)
        .chain(group.transcriber.iter().map(|server| &server.url));
    let mut hosts: Vec<_> = urls
        .filter_map(|url| url.host_str())
        .map(String::from)
        .collect();
    match &group.network {
        Network::None => {}
        Network::Public => hosts.push(PUBLIC.into()),
        Network::Hosts(patterns) => hosts.extend(patterns.iter().map(ToString::to_string)),
    }
    hosts
}
