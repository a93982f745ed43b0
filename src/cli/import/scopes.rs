//! A scope for each skill that a group was given.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Install, Report, install::Skill, name};
use crate::{
    domain::names::{Name, is_glob},
    policy::pin::{
        PinTable, {self},
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// By "tool.argument".
    pinned_params: Option<Map<String, Value>>,
}

/// Adds the group's scopes to `scopes`, and returns their names.
pub fn carry(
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
        let given = grant.pinned_params.unwrap_or_default();
        let (mut tools, mut rules) = (vec![], Map::new());
        for (tool, ceiling) in skill.keys.tools.iter().flatten() {
            match pins(install, skill, tool, &ceiling.scoped, &given) {
                Ok(pins) => {
                    tools.push(tool);
                    rules.extend((!pins.is_empty()).then(|| (tool.clone(), json!({"pin": pins}))));
                }
                Err(why) => report.left_behind.add(format!(
                    "group {group}: the tool {tool} of {old_name}: {why}"
                )),
            }
        }
        if !tools.is_empty() {
            let name = name(&format!("{group}-{}", skill.name), |name| {
                scopes.get(name).is_some()
            });
            scopes[&*name] = json!({"skill": skill.name, "tools": tools, "rules": rules});
            names.push(name);
        }
    }
    names
}

/// A tool's pins, or why it cannot be granted.
fn pins(
    install: &Install,
    skill: &Skill,
    tool: &str,
    scoped: &[String],
    given: &PinTable,
) -> Result<PinTable, String> {
    if is_glob(tool) {
        return Err("here its name would be a pattern".into());
    }
    if skill.keys.shared_account
        && skill
            .keys
            .outbound
            .as_ref()
            .is_some_and(|outbound| outbound.tool == tool)
    {
        return Err("it would speak as you; the host's own send_message takes its place".into());
    }
    let pin = |argument: &String| {
        let value = given
            .get(&format!("{tool}.{argument}"))
            .filter(|value| !pin::is_empty(value));
        let why = match value {
            None => "has no pin, which the original took to mean any value",
            Some(Value::String(text)) if install.is_secret(argument, text) => {
                "is pinned to what looks like a secret"
            }
            Some(value) if (value.is_string() || value.is_i64()) && !pin::uses_chat(value) => {
                return Ok((argument.clone(), value.clone()));
            }
            Some(_) => "has a pin that would mean something else here",
        };
        Err(format!("`{argument}` {why}"))
    };
    scoped.iter().map(pin).collect()
}
