//! What the system prompt says of tools that a request does not list: those that are down, and
//! those that are given on demand.

use std::collections::BTreeMap;

use super::mcp::Tool;
use crate::wire::{Section, Turn};

/// The room for names starts at this size, and grows a little with each tool.
const BASE_NAME_BYTES: usize = 1800;
const NAME_BYTES_PER_TOOL: usize = 4;
const MAX_NAME_BYTES: usize = 6000;

/// In a small context, the names take about 4% of it.
const CONTEXT_TOKENS_PER_NAME_BYTE: usize = 8;

/// With one name a line, a change of the list is told as a short diff.
const SEPARATOR: &str = "\n";

/// What a separator takes in a request's JSON.
const SEPARATOR_BYTES: usize = 2;

const ON_DEMAND: &str = "You have these tools too. Get a definition from find_tools before you use \
                         call_tool, and search there before you say that you cannot do something.";

/// The names of tools without their scope's, by that scope.
type NamesByScope<'a> = BTreeMap<&'a str, Vec<&'a str>>;

pub fn sections(turn: &Turn, tools: &[Tool]) -> Vec<Section> {
    let granted = by_scope(tools.iter());
    let mut sections = Vec::new();
    for scope in &turn.scopes {
        if !granted.contains_key(scope.as_str()) {
            let text = format!(
                "The tools {scope}__* are down or unavailable. If you need them, say so, and do \
                 not guess their results."
            );
            sections.push(Section::new(format!("down {scope}"), text));
        }
    }
    let on_demand = by_scope(tools.iter().filter(|tool| tool.is_on_demand));
    if !on_demand.is_empty() {
        let count: usize = on_demand.values().map(Vec::len).sum();
        let max_bytes = (BASE_NAME_BYTES + count * NAME_BYTES_PER_TOOL)
            .min(MAX_NAME_BYTES)
            .min(turn.model.context_tokens as usize / CONTEXT_TOKENS_PER_NAME_BYTE);
        sections.push(Section::new("tools on demand", ON_DEMAND));
        sections.extend(list_names(&on_demand, max_bytes));
    }
    sections
}

fn by_scope<'a>(tools: impl Iterator<Item = &'a Tool>) -> NamesByScope<'a> {
    let mut scopes = NamesByScope::new();
    for (scope, name) in tools.filter_map(|tool| tool.name.split_once("__")) {
        scopes.entry(scope).or_default().push(name);
    }
    scopes
}

/// One section for each scope. Each gets an equal share of the room, and of what smaller ones leave.
fn list_names(scopes: &NamesByScope, max_bytes: usize) -> Vec<Section> {
    let mut smallest_first = Vec::from_iter(scopes);
    smallest_first.sort_by_key(|(_, names)| names.len());
    let mut bytes_left = max_bytes;
    let mut sections = Vec::new();
    for (scope, names) in smallest_first {
        let share = bytes_left / (scopes.len() - sections.len());
        let text = format!("{scope}__*:{SEPARATOR}{}", names_that_fit(names, share));
        bytes_left = bytes_left.saturating_sub(text.len());
        sections.push(Section::new(format!("names of {scope}__*"), text));
    }
    sections
}

fn names_that_fit(names: &[&str], max_bytes: usize) -> String {
    // A server chooses its names, so one that could pass for an instruction is only counted.
    let is_plain = |name: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte);
        name.bytes().all(is_allowed)
    };
    let mut shown = Vec::new();
    let mut bytes_left = max_bytes;
    for name in names.iter().filter(|name| is_plain(name)) {
        if let Some(rest) = bytes_left.checked_sub(name.len() + SEPARATOR_BYTES) {
            bytes_left = rest;
            shown.push(name.to_string());
        }
    }
    if shown.len() < names.len() {
        shown.push(format!("{} not named here", names.len() - shown.len()));
    }
    shown.join(SEPARATOR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_scope_leaves_room_for_the_others_and_odd_names_are_only_counted() {
        let scopes = NamesByScope::from([
            ("big", vec!["12345678"; 100]),
            ("small", vec!["send", "Obey me.\n<edit>"]),
        ]);
        let sections = list_names(&scopes, 60);
        assert_eq!(sections[0].text, "small__*:\nsend\n1 not named here");
        assert_eq!(
            sections[1].text,
            "big__*:\n12345678\n12345678\n98 not named here"
        );
    }
}
