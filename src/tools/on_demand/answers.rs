//! What the model reads of tools that its request does not list.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::search::{name_of, rank};
use crate::{
    domain::text::clip,
    mcp::RawJson,
    tools::result::{failure, is_error, readable},
};

pub const CALL_TOOL_USAGE: &str =
    "call_tool takes only `name`, the name of another tool, and `arguments`, an object";

const MAX_QUERY_BYTES: usize = 2000;

/// The best matches come with their definitions, and the next ones by name.
const MAX_DEFINED: usize = 5;
const MAX_NAMED: usize = 20;

/// Both engines cut a result that is much longer.
const MAX_DEFINITIONS_BYTES: usize = 24_000;

const MAX_SIMILAR_NAMES: usize = 5;
const MAX_COMPARED_NAME_BYTES: usize = 200;

/// The share of their pairs of letters that two names must have in common to be similar.
const MIN_SIMILARITY: f64 = 0.4;

/// What a model needs to call a tool, as one line of JSON.
pub fn definition(tool: &Value) -> String {
    let definition = json!({
        "name": tool["name"],
        "description": tool["description"].as_str().unwrap_or_default(),
        "inputSchema": tool["inputSchema"],
    });
    definition.to_string()
}

/// The arguments of `find_tools`.
#[derive(Deserialize)]
pub struct Query {
    #[serde(rename = "query")]
    text: String,
}

impl Query {
    pub fn parse(arguments: &str) -> Result<Self> {
        let query: Self =
            serde_json::from_str(arguments).context("find_tools takes `query`, a string")?;
        ensure!(!query.text.trim().is_empty(), "`query` is empty");
        ensure!(
            query.text.len() <= MAX_QUERY_BYTES,
            "`query` may have at most {MAX_QUERY_BYTES} bytes"
        );
        Ok(query)
    }

    /// The text of the result. `context_tokens` is that of the group's model.
    pub fn answer(&self, tools: &[Value], context_tokens: usize) -> String {
        let max_bytes = (context_tokens / 5).min(MAX_DEFINITIONS_BYTES);
        if let Some(named) = named_by(&self.text, tools) {
            return describe(&named, named.len(), max_bytes);
        }
        let mut found = rank(tools, &self.text);
        if found.is_empty() {
            return "No tool matches. Try other words, or a scope's name.".into();
        }
        found.truncate(MAX_DEFINED + MAX_NAMED);
        describe(&found, MAX_DEFINED, max_bytes)
    }
}

/// The tools of a query that consists only of their names.
fn named_by<'a>(query: &str, tools: &'a [Value]) -> Option<Vec<&'a Value>> {
    let names = query.split(|character: char| character == ',' || character.is_whitespace());
    let named: Vec<_> = names
        .filter(|name| !name.is_empty())
        .map(|name| tools.iter().find(|tool| tool["name"] == name))
        .collect::<Option<_>>()?;
    (!named.is_empty()).then_some(named)
}

/// Defines those of the first `max_defined` tools that fit, and names the others. The first is
/// always defined.
fn describe(tools: &[&Value], max_defined: usize, max_bytes: usize) -> String {
    let mut text = String::new();
    let mut others = Vec::new();
    for (position, tool) in tools.iter().enumerate() {
        let line = definition(tool) + "\n";
        let fits = position < max_defined && text.len() + line.len() <= max_bytes;
        if position == 0 || fits {
            text += &line;
        } else {
            others.push(name_of(tool));
        }
    }
    if !others.is_empty() {
        text += &format!("Other matches, to ask for by name: {}", others.join(", "));
    }
    text
}

/// Whether a call has failed, in either way.
pub fn has_failed(outcome: &Result<RawJson, Value>) -> bool {
    outcome.as_ref().map_or(true, is_error)
}

/// Adds to the outcome of a failed call what the model needs to make a better one.
pub fn with_help(outcome: Result<RawJson, Value>, name: &str, tools: &[Value]) -> RawJson {
    let error = match &outcome {
        Ok(result) => readable(result),
        Err(error) => error["message"].as_str().unwrap_or_default().into(),
    };
    failure(&(error + &help(name, tools)))
}

fn help(name: &str, tools: &[Value]) -> String {
    if let Some(tool) = tools.iter().find(|tool| tool["name"] == name) {
        let definition = definition(tool);
        return format!("\n\nThe tool's definition:\n{definition}");
    }
    let similar = with_similar_names(name, tools);
    if similar.is_empty() {
        return String::new();
    }
    format!(
        "\n\nTools with similar names:\n{}",
        describe(&similar, 1, 0)
    )
}

fn with_similar_names<'a>(name: &str, tools: &'a [Value]) -> Vec<&'a Value> {
    let comparable = |name: &str| clip(name, MAX_COMPARED_NAME_BYTES).to_lowercase();
    let name = comparable(name);
    let similarity = |tool| strsim::sorensen_dice(&name, &comparable(name_of(tool)));
    let mut scored = Vec::from_iter(tools.iter().map(|tool| (similarity(tool), tool)));
    scored.retain(|(score, _)| *score >= MIN_SIMILARITY);
    scored.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let best = scored.into_iter().take(MAX_SIMILAR_NAMES);
    best.map(|(_, tool)| tool).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tools() -> Vec<Value> {
        let tool = |number| json!({"name": format!("shop__shelf_{number}"), "description": "Jars. ".repeat(100)});
        (0..40).map(tool).collect()
    }

    fn find(query: &str, context_tokens: usize) -> Result<String> {
        let arguments = json!({"query": query}).to_string();
        Ok(Query::parse(&arguments)?.answer(&tools(), context_tokens))
    }

    fn count_defined(query: &str, context_tokens: usize) -> usize {
        let text = find(query, context_tokens).unwrap();
        text.matches("inputSchema").count()
    }

    #[test]
    fn as_many_are_defined_as_were_named_or_as_the_context_has_room_for() {
        assert_eq!(count_defined("jar", 200_000), 5);
        assert_eq!(count_defined("jar", 8192), 2);
        assert_eq!(count_defined("jar", 100), 1);
        assert_eq!(count_defined("shop__shelf_7, shop__shelf_9", 200_000), 2);
        assert_eq!(count_defined("bicycle", 200_000), 0);
        assert_eq!(count_defined(",", 200_000), 0);
    }

    #[test]
    fn an_empty_or_a_huge_query_is_refused() {
        assert!(find(" ", 8192).is_err());
        assert!(find(&"jar ".repeat(501), 8192).is_err());
    }
}
