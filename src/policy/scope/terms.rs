//! What the config says about the tools of one scope.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    domain::names::matches_pattern,
    policy::pin::{PinTable, Pins},
};

/// The most that any scope may grant of one tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceiling {
    /// Arguments that every scope must pin. Write a nested one as "params.chat_id".
    pub scoped: Vec<String>,
    /// The only arguments that a caller may send. Default: all that the tool declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// Pins that no scope can override.
    pub pin: PinTable,
}

/// A scope's terms for one tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// The only arguments that a caller may send. Write a nested one as "params.text".
    /// Default: all that the tool declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// Pins for this tool, over the scope's.
    pub pin: PinTable,
    /// Each call waits until an admin approves it.
    pub approve: bool,
}

/// All that the config says about what one scope may call.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    /// The tools that the scope asks for, as names and globs.
    pub tools: Vec<String>,
    pub pin: PinTable,
    pub rules: BTreeMap<String, Rule>,
    /// The skill's ceiling, if it has one.
    pub ceiling: Option<BTreeMap<String, Ceiling>>,
    /// Tools that no scope gets. These are the tools that send from a shared account, and a poll
    /// tool that consumes messages.
    pub reserved: Vec<String>,
}

impl Policy {
    /// Whether the config allows a tool of this name. The tool may still be withheld once its
    /// schema is known.
    pub fn allows_tool(&self, tool: &str) -> bool {
        let is_requested = self
            .tools
            .iter()
            .any(|pattern| matches_pattern(pattern, tool));
        let ceiling = self.ceiling.as_ref();
        let is_within_ceiling = ceiling.is_none_or(|ceiling| ceiling.contains_key(tool));
        let is_reserved = self.reserved.iter().any(|name| name == tool);
        is_requested && is_within_ceiling && !is_reserved
    }

    /// Whether the scope asks for a tool by its name, and not only through a glob.
    pub(super) fn names_exactly(&self, tool: &str) -> bool {
        self.tools.iter().any(|pattern| pattern == tool)
    }

    pub fn ceiling_of(&self, tool: &str) -> Option<&Ceiling> {
        self.ceiling.as_ref()?.get(tool)
    }

    /// The `args` lists of a tool's rule and of its ceiling. A caller may send an argument only if
    /// each of them allows it.
    pub fn allow_lists_of(&self, tool: &str) -> Vec<&[String]> {
        let of_rule = self.rules.get(tool).and_then(|rule| rule.args.as_deref());
        let of_ceiling = self.ceiling_of(tool).and_then(|it| it.args.as_deref());
        of_rule.into_iter().chain(of_ceiling).collect()
    }

    /// All the pins for a tool, whether or not it declares their arguments. The pins of its rule
    /// override those of the scope, and the pins of the ceiling override both.
    pub fn pins_of(&self, tool: &str) -> Pins {
        let mut pins = Pins::new(&self.pin);
        if let Some(rule) = self.rules.get(tool) {
            pins.0.extend(Pins::new(&rule.pin).0);
        }
        if let Some(ceiling) = self.ceiling_of(tool) {
            pins.0.extend(Pins::new(&ceiling.pin).0);
        }
        pins
    }
}
