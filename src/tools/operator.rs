//! A call that an operator makes to a skill's server. No scope or ceiling applies to it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::result::{is_error, readable};
use crate::{
    config::did_you_mean,
    domain::{
        audit::{AuditKind, NewAuditEntry},
        json::on_one_line,
        names::Name,
        text::one_line,
    },
    mcp::{Bridge, CallError, RawJson},
};

/// An error lists at most this many tools.
const MAX_LISTED_TOOLS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OperatorCall {
    pub tool: String,
    #[serde(default)]
    pub arguments: Arguments,
}

/// A JSON object on one line. It stays raw, so that no number changes on the way.
#[derive(Debug, Serialize, Deserialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct Arguments(Box<RawValue>);

impl Default for Arguments {
    fn default() -> Self {
        Self(RawValue::from_string("{}".into()).expect("this is JSON"))
    }
}

impl TryFrom<Box<RawValue>> for Arguments {
    type Error = &'static str;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        let line = serde_json::from_slice(&on_one_line(json.get().as_bytes()));
        match line {
            Ok(line) if json.get().starts_with('{') => Ok(Self(line)),
            _ => Err("it is not an object"),
        }
    }
}

impl OperatorCall {
    /// Fails if the server has no such tool, and then names those that are like it.
    pub fn check_tool(&self, skill: &Name, tools: &[Value]) -> Result<(), String> {
        let names = tools.iter().filter_map(|tool| tool["name"].as_str());
        let names: Vec<_> = names.collect();
        if names.contains(&self.tool.as_str()) {
            return Ok(());
        }
        let advice = did_you_mean(&self.tool, names.iter().copied())
            .unwrap_or_else(|| list_near_tools(&self.tool, &names));
        Err(one_line(&format!(
            "`{skill}` has no tool `{}`; {advice}",
            self.tool
        )))
    }

    pub async fn make(&self, bridge: &Bridge) -> Result<RawJson, CallError> {
        bridge.call(&self.tool, self.arguments.0.get()).await
    }

    /// What the audit trail gets before the call is made.
    pub fn start_entry(&self, skill: &Name) -> NewAuditEntry {
        let detail = format!("by an operator: {}", self.arguments.0);
        self.entry(skill, AuditKind::Tool, detail)
    }

    /// What the audit trail gets after the call, if it failed.
    pub fn failure_entry(
        &self,
        skill: &Name,
        outcome: &Result<RawJson, CallError>,
    ) -> Option<NewAuditEntry> {
        let detail = match outcome {
            Ok(result) if is_error(result) => format!("the call failed: {}", readable(result)),
            Ok(_) => return None,
            Err(error) => error.to_string(),
        };
        Some(self.entry(skill, AuditKind::Error, detail))
    }

    fn entry(&self, skill: &Name, kind: AuditKind, detail: String) -> NewAuditEntry {
        NewAuditEntry {
            kind,
            subject: format!("{skill} {}", self.tool),
            detail,
        }
    }
}

/// Lists the tools that share a word with `wanted`, or all of them if none does.
fn list_near_tools(wanted: &str, names: &[&str]) -> String {
    let wanted = wanted.to_lowercase();
    let shares_word = |name: &&str| {
        let mut words = wanted.split(|c: char| !c.is_alphanumeric());
        words.any(|word| !word.is_empty() && name.to_lowercase().contains(word))
    };
    let mut near: Vec<_> = names.iter().copied().filter(shares_word).collect();
    if near.is_empty() {
        near = names.to_vec();
    }
    near.truncate(MAX_LISTED_TOOLS);
    match names.len() - near.len() {
        _ if names.is_empty() => "it has none at all".into(),
        0 => format!("it has {}", near.join(", ")),
        more => format!(
            "it has {}, and {more} more that `nonnaclaw skill try` lists",
            near.join(", ")
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_tool_is_answered_with_the_near_ones() {
        let tools = ["read_file", "write_file", "search"].map(|name| json!({"name": name}));
        for (tool, advice) in [
            ("raed_file", "did you mean `read_file`?"),
            ("file", "it has read_file, write_file, and 1 more"),
            ("zip", "it has read_file, write_file, search"),
        ] {
            let call: OperatorCall = serde_json::from_value(json!({"tool": tool})).unwrap();
            let error = call.check_tool(&"it".parse().unwrap(), &tools).unwrap_err();
            assert!(error.contains(advice), "{error}");
        }
    }

    #[test]
    fn arguments_are_an_object_on_one_line_with_its_numbers_unchanged() {
        let parse = |json: &str| serde_json::from_str::<Arguments>(json);
        let arguments = parse(" {\n\"id\":123456789012345678901234567890}\n").unwrap();
        assert!(
            arguments
                .0
                .get()
                .ends_with(":123456789012345678901234567890}")
        );
        assert!(!arguments.0.get().contains('\n'));
        for json in ["[]", "null", "\"{}\"", "{} {}", "{a: 1}", ""] {
            assert!(parse(json).is_err(), "{json}");
        }
    }
}
