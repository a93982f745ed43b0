//! Applies a scope's policy to the tools that a server really has.

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    arguments::AllowedArguments,
    lock::{LockedTools, check_locked},
    schema,
    terms::{Ceiling, Policy},
};
use crate::{
    domain::names::matches_pattern,
    policy::pin::{self, Pins},
};

/// What a scope grants of one server's tools.
#[derive(Debug, Default)]
pub struct Grants {
    pub tools: IndexMap<String, Grant>,
    /// A typo in the config has closed the whole scope, including its resources and prompts.
    pub closed: bool,
    /// What is withheld although the config asks for it, and why.
    pub problems: Vec<String>,
    /// Tools that a glob matched, but that take none of the scope's pins.
    pub unpinned: Vec<String>,
}

#[derive(Debug)]
pub struct Grant {
    /// The tool as callers see it, without the arguments that they cannot send.
    pub visible_tool: Value,
    /// Each call waits until an admin approves it.
    pub needs_approval: bool,
    arguments: AllowedArguments,
}

/// The server's tools that the config allows, by name.
type Candidates<'a> = IndexMap<&'a str, &'a Value>;

impl Grant {
    /// The arguments to send, as one line of JSON, or why the call is refused.
    pub fn rebuild_arguments(
        &self,
        arguments: Option<&str>,
        chat: Option<&str>,
    ) -> Result<String, String> {
        self.arguments.rebuild(arguments, chat)
    }
}

impl Policy {
    /// Applies the policy to `tools`, a server's list. With a `lock`, a tool must match it.
    pub fn grant(&self, tools: &[Value], lock: Option<&LockedTools>) -> Grants {
        let mut grants = Grants::default();
        let candidates: Candidates = tools
            .iter()
            .filter_map(|tool| Some((tool["name"].as_str()?, tool)))
            .filter(|(name, _)| self.allows_tool(name))
            .collect();
        // The pins of a scope without tools are for its prompts. They are applied when a prompt is
        // asked for.
        if !self.tools.is_empty()
            && let Err(typo) = check_for_typos(self, &candidates)
        {
            let problem = format!("the whole scope is withheld: {typo}");
            grants.problems.push(problem);
            grants.closed = true;
            return grants;
        }
        for pattern in &self.tools {
            if !candidates.keys().any(|name| matches_pattern(pattern, name)) {
                let problem = format!("the server has no tool `{pattern}` that the scope may use");
                grants.problems.push(problem);
            }
        }
        for (name, tool) in candidates {
            if is_unpinned(self, name, tool) && !self.names_exactly(name) {
                grants.unpinned.push(name.into());
                continue;
            }
            match grant_tool(self, name, tool, lock) {
                Ok(grant) => {
                    grants.tools.insert(name.into(), grant);
                }
                Err(reason) => {
                    let problem = format!("`{name}` is withheld: {reason}");
                    grants.problems.push(problem);
                }
            }
        }
        grants
    }
}

/// Fails on a pin or a rule that applies to nothing, because its name is probably misspelt.
fn check_for_typos(policy: &Policy, candidates: &Candidates) -> Result<(), String> {
    for path in Pins::new(&policy.pin).paths() {
        if !candidates.values().any(|tool| takes(tool, path)) {
            let path = path.join(".");
            return Err(format!("no granted tool takes the pin `{path}`"));
        }
    }
    for (name, rule) in &policy.rules {
        let Some(tool) = candidates.get(name.as_str()) else {
            if policy.names_exactly(name) {
                continue;
            }
            // A rule for a misspelt tool would leave the real tool without its terms.
            return Err(format!(
                "there is a rule for `{name}`, but no such granted tool"
            ));
        };
        for path in Pins::new(&rule.pin).paths() {
            if !takes(tool, path) {
                let path = path.join(".");
                return Err(format!("`{name}` does not take the pin `{path}`"));
            }
        }
    }
    Ok(())
}

/// Whether the scope has pins, but the tool takes none of them and its rule has none either.
fn is_unpinned(policy: &Policy, name: &str, tool: &Value) -> bool {
    let rule = policy.rules.get(name);
    let rule_has_pins = rule.is_some_and(|rule| !rule.pin.is_empty());
    if policy.pin.is_empty() || rule_has_pins {
        return false;
    }
    !Pins::new(&policy.pin).paths().any(|path| takes(tool, path))
}

/// The grant for one tool, or why the tool is withheld.
fn grant_tool(
    policy: &Policy,
    name: &str,
    tool: &Value,
    lock: Option<&LockedTools>,
) -> Result<Grant, String> {
    if let Some(lock) = lock {
        check_locked(lock, name, tool)?;
    }
    let rule = policy.rules.get(name);
    let ceiling = policy.ceiling_of(name);
    let all_pins = policy.pins_of(name);
    let mut taken_pins = all_pins.clone();
    taken_pins.0.retain(|path, _| takes(tool, path));
    check_not_empty(&taken_pins)?;
    if let Some(ceiling) = ceiling {
        check_ceiling(ceiling, &taken_pins)?;
    }

    let allow_lists = policy.allow_lists_of(name);
    let input_schema = &tool["inputSchema"];
    let arguments = AllowedArguments::new(input_schema, &all_pins, &allow_lists);
    for path in all_pins.paths() {
        let is_taken = taken_pins.0.contains_key(path);
        if arguments.can_bypass_pin(path, is_taken) {
            let path = path.join(".");
            return Err(format!(
                "its schema does not show where the pin `{path}` would hold"
            ));
        }
    }

    let mut visible_tool = tool.clone();
    visible_tool["inputSchema"] = arguments.visible_schema(input_schema);
    Ok(Grant {
        visible_tool,
        needs_approval: rule.is_some_and(|rule| rule.approve),
        arguments,
    })
}

fn check_not_empty(pins: &Pins) -> Result<(), String> {
    for (path, value) in &pins.0 {
        if pin::is_empty(value) {
            return Err(format!("the pin `{}` is empty", path.join(".")));
        }
    }
    Ok(())
}

/// Checks that each argument that the ceiling pins, or requires a scope to pin, is in `taken_pins`.
fn check_ceiling(ceiling: &Ceiling, taken_pins: &Pins) -> Result<(), String> {
    let mut required = ceiling.scoped.clone();
    required.extend(Pins::new(&ceiling.pin).paths().map(|path| path.join(".")));
    for path in required {
        if !taken_pins.has(&path) {
            return Err(format!(
                "the skill's ceiling needs `{path}` pinned, but it is not, or the tool has no \
                 such argument"
            ));
        }
    }
    Ok(())
}

/// Whether a tool takes a pin, which means that it declares the argument at the pin's path.
fn takes(tool: &Value, path: &[String]) -> bool {
    schema::declares(&tool["inputSchema"], path)
}
