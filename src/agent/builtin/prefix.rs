//! The start of every request of a conversation: its system prompt and its tools.
//!
//! Providers cache by it and bind reasoning to it, so it stays the same until a compaction. What
//! changes meanwhile is told in an [`Update`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::message::{Update, estimate_tokens};
use crate::{
    agent::briefing::{Briefing, element},
    wire::Section,
};

/// What a tool's definition costs in a request, beside its description and its schema.
const TOKENS_PER_TOOL: usize = 16;

/// OpenAI takes 128 tools, of which one may be its own search. The host lists fewer.
const MAX_TOOLS: usize = 127;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Prefix {
    pub briefing: Briefing,
    pub tools: Vec<OfferedTool>,
    /// The provider's own search tool may be offered.
    pub web_search: bool,
    /// What the model has since been told of each tool. `None` stands for a removal.
    changed_tools: BTreeMap<String, Option<OfferedTool>>,
}

/// A tool as the model sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct OfferedTool {
    pub name: String,
    pub description: String,
    pub parameters: Box<RawValue>,
}

impl Prefix {
    pub fn new(sections: Vec<Section>, tools: Vec<OfferedTool>, web_search: bool) -> Self {
        Self {
            briefing: Briefing::new(sections),
            tools,
            web_search,
            changed_tools: BTreeMap::new(),
        }
    }

    /// False before a conversation's first turn, and if an earlier version stored too many tools.
    pub fn is_usable(&self) -> bool {
        !self.briefing.sections.is_empty() && self.tools.len() <= MAX_TOOLS
    }

    /// Describes how `current` differs from what the model has been told, and counts that as told.
    /// `on_demand` finds a tool that `current` does not list, but that is still granted.
    pub fn tell_changes(
        &mut self,
        current: &Self,
        on_demand: impl Fn(&str) -> Option<OfferedTool>,
    ) -> Update {
        let listed = self.tools.iter().map(|tool| &tool.name);
        let known = listed.chain(self.changed_tools.keys());
        let mut tools = Vec::from_iter(known.filter_map(|name| on_demand(name)));
        tools.extend_from_slice(&current.tools);
        Update {
            instructions: self.briefing.tell_changes(&current.briefing.sections),
            tools: self.tell_tool_changes(&tools),
        }
    }

    fn tell_tool_changes(&mut self, current: &[OfferedTool]) -> String {
        let listed = by_name(&self.tools);
        let current = by_name(current);
        let mut told = listed.clone();
        for (name, tool) in &self.changed_tools {
            match tool {
                Some(tool) => told.insert(name, tool),
                None => told.remove(name.as_str()),
            };
        }

        let mut changes = BTreeMap::new();
        let mut gone = Vec::new();
        let mut back = Vec::new();
        let mut added = Vec::new();
        for name in told.keys().filter(|name| !current.contains_key(*name)) {
            changes.insert(name.to_string(), None);
            gone.push(*name);
        }
        for (name, tool) in &current {
            if told.get(name) == Some(tool) {
                continue;
            }
            changes.insert(name.to_string(), Some((*tool).clone()));
            if listed.get(name) == Some(tool) {
                back.push(*name);
            } else {
                added.push(*tool);
            }
        }
        let description = element("tools-unavailable", &gone.join(", "))
            + &element("tools-available-again", &back.join(", "))
            + &describe_unlisted(added);
        self.changed_tools.extend(changes);
        description
    }

    /// Whether the model has been told that this tool is not as the prefix has it.
    pub fn has_changed(&self, tool: &str) -> bool {
        self.changed_tools.contains_key(tool)
    }

    pub fn estimated_tokens(&self, with_tools: bool) -> usize {
        let sections = self.briefing.sections.iter();
        let mut total = sections.map(|section| estimate_tokens(&section.text)).sum();
        if with_tools {
            total += self
                .tools
                .iter()
                .map(OfferedTool::estimated_tokens)
                .sum::<usize>();
        }
        total
    }
}

impl OfferedTool {
    pub fn new(name: &str, description: &str, schema: &Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters: to_raw_value(schema).unwrap_or_default(),
        }
    }

    fn estimated_tokens(&self) -> usize {
        estimate_tokens(&self.description)
            + estimate_tokens(self.parameters.get())
            + TOKENS_PER_TOOL
    }
}

impl PartialEq for OfferedTool {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.description == other.description
            && self.parameters.get() == other.parameters.get()
    }
}

/// Tells the model of tools that a request does not list.
fn describe_unlisted<'a>(tools: impl IntoIterator<Item = &'a OfferedTool>) -> String {
    let describe = |tool| {
        let json = serde_json::to_string(tool).unwrap_or_default();
        element("tool-for-call_tool", &json)
    };
    tools.into_iter().map(describe).collect()
}

fn by_name(tools: &[OfferedTool]) -> BTreeMap<&str, &OfferedTool> {
    tools.iter().map(|tool| (&*tool.name, tool)).collect()
}
