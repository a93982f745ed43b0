//! The graph of what each group can reach: its scopes, their skills, and the hosts of both.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    desired::{Desired, Group},
    model_use,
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

/// The edges of every path that starts at a group.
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
    for host in hosts_of_group(desired, group) {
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

/// The hosts of the models that see the group's text, and those that its sandbox may reach.
fn hosts_of_group(desired: &Desired, group: &Group) -> Vec<String> {
    let urls = model_use::with_schedules(group, &desired.schedules)
        .map(|used| &used.model.url)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing;

    #[test]
    fn a_group_leads_to_the_host_of_its_schedules_model() {
        let desired = testing::desired(
            "models.default = { api = 'ollama', model = 'm' }
            models.big = { api = 'ollama', model = 'm', url = 'http://gpu:11434' }
            groups.main = {}
            schedules.s = { group = 'main', prompt = 'p', every = '1h', model = 'big' }",
        );
        let edges = edges_of(&desired, &desired.groups["main"]);
        let hosts: Vec<_> = edges.iter().map(|edge| edge.to.name.as_str()).collect();
        assert_eq!(hosts, ["127.0.0.1", "gpu"]);
    }
}
