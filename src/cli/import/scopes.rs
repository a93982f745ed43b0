//! Makes a scope for each skill that a group was allowed to use.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{install::Install, names::unique_name, report::Report, skills::Skill};
use crate::{
    domain::names::{Name, is_glob},
    policy::pin::{self, PinTable},
};

/// A group's permission to use one skill, as the original stores it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The keys have the form "tool.argument".
    pinned_params: Option<Map<String, Value>>,
}

/// Adds the group's scopes to `scopes`, and returns their names.
pub fn convert(
    install: &Install,
    group: &str,
    grants: BTreeMap<String, Grant>,
    scopes: &mut Value,
    report: &mut Report,
) -> Vec<Name> {
    let mut names = vec![];
    for (old_name, grant) in grants {
        let Some(skill) = install.skill(&old_name) else {
            report.left_behind.add(format!(
                "group {group}: the skill {old_name}, which was not imported"
            ));
            continue;
        };
        if let Some(table) = scope_table(install, group, skill, grant, report) {
            let preferred_name = format!("{group}-{}", skill.name);
            let name = unique_name(&preferred_name, |name| scopes.get(name).is_some());
            scopes[&*name] = table;
            names.push(name);
        }
    }
    names
}

/// Returns `None` if none of the skill's tools can be granted.
fn scope_table(
    install: &Install,
    group: &str,
    skill: &Skill,
    grant: Grant,
    report: &mut Report,
) -> Option<Value> {
    let old_pins = grant.pinned_params.unwrap_or_default();
    let mut tools = vec![];
    let mut rules = Map::new();
    for (tool, limits) in skill.manifest.tools.iter().flatten() {
        match tool_pins(install, skill, tool, &limits.scoped, &old_pins) {
            Ok(pins) => {
                tools.push(tool);
                if !pins.is_empty() {
                    rules.insert(tool.clone(), json!({"pin": pins}));
                }
            }
            Err(reason) => report.left_behind.add(format!(
                "group {group}: the tool {tool} of {}: {reason}",
                skill.old_name
            )),
        }
    }
    if tools.is_empty() {
        return None;
    }
    Some(json!({"skill": skill.name, "tools": tools, "rules": rules}))
}

/// A tool's pins, or the reason why the tool cannot be granted.
fn tool_pins(
    install: &Install,
    skill: &Skill,
    tool: &str,
    scoped_arguments: &[String],
    old_pins: &PinTable,
) -> Result<PinTable, String> {
    if is_glob(tool) {
        return Err("here its name would be a pattern".into());
    }
    let outbound = skill.manifest.outbound.as_ref();
    let sends_messages = outbound.is_some_and(|outbound| outbound.tool == tool);
    if skill.manifest.shared_account && sends_messages {
        return Err("it would speak as you; the host's own send_message takes its place".into());
    }
    let mut pins = PinTable::new();
    for argument in scoped_arguments {
        let old_pin = old_pins.get(&format!("{tool}.{argument}"));
        let value = check_pin(install, argument, old_pin)
            .map_err(|problem| format!("`{argument}` {problem}"))?;
        pins.insert(argument.clone(), value.clone());
    }
    Ok(pins)
}

/// The pinned value if it can be used as it is, or else what is wrong with it.
fn check_pin<'a>(
    install: &Install,
    argument: &str,
    value: Option<&'a Value>,
) -> Result<&'a Value, &'static str> {
    let Some(value) = value.filter(|value| !pin::is_empty(value)) else {
        return Err("has no pin, which the original took to mean any value");
    };
    if value
        .as_str()
        .is_some_and(|text| install.is_secret(argument, text))
    {
        return Err("is pinned to what looks like a secret");
    }
    let is_string_or_integer = value.is_string() || value.is_i64();
    if !is_string_or_integer || pin::uses_chat(value) {
        return Err("has a pin that would mean something else here");
    }
    Ok(value)
}
