//! What providers look for in a request's tools.

use serde_json::Value;

use super::string;
use crate::harness::{Request, model::items};

pub struct Tool<'a> {
    pub index: usize,
    pub name: &'a str,
    pub schema: &'a Value,
}

/// A schema within a tool's schema, or that schema itself.
pub struct Node<'a> {
    pub path: Vec<String>,
    pub schema: &'a Value,
}

/// The tools that the client runs, in any API.
pub fn tools(request: &Request) -> impl Iterator<Item = Tool<'_>> {
    let all = items(&request.body["tools"]).iter().enumerate();
    all.filter(|(_, tool)| matches!(string(&tool["type"]), "" | "custom" | "function"))
        .map(|(index, tool)| {
            let function = tool.get("function").unwrap_or(tool);
            Tool {
                index,
                name: string(&function["name"]),
                schema: function
                    .get("input_schema")
                    .unwrap_or(&function["parameters"]),
            }
        })
}

impl<'a> Tool<'a> {
    pub fn nodes(&self) -> Vec<Node<'a>> {
        let mut nodes = Vec::new();
        collect(self.schema, Vec::new(), &mut nodes);
        nodes
    }

    pub fn is_object(&self) -> bool {
        self.schema["type"] == "object"
    }

    pub fn has_at_root(&self, keywords: &[&str]) -> bool {
        keywords
            .iter()
            .any(|keyword| self.schema.get(keyword).is_some())
    }

    /// Why it is not a schema of draft 2020-12.
    pub fn metaschema_error(&self) -> Option<String> {
        let result = jsonschema::draft202012::meta::validate(self.schema);
        result.err().map(|error| error.to_string())
    }
}

impl Node<'_> {
    pub fn is_array_without_items(&self) -> bool {
        let kind = &self.schema["type"];
        let is_array = kind == "array" || items(kind).iter().any(|kind| kind == "array");
        is_array && self.schema.get("items").is_none()
    }

    pub fn property_names(&self) -> impl Iterator<Item = &String> {
        self.schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.keys())
    }
}

fn collect<'a>(schema: &'a Value, path: Vec<String>, nodes: &mut Vec<Node<'a>>) {
    let below = |keyword: &str, name: Option<String>| {
        path.iter()
            .cloned()
            .chain([keyword.into()])
            .chain(name)
            .collect()
    };
    nodes.push(Node {
        path: path.clone(),
        schema,
    });
    for keyword in ["properties", "$defs", "definitions"] {
        for (name, inner) in schema[keyword].as_object().into_iter().flatten() {
            collect(inner, below(keyword, Some(name.clone())), nodes);
        }
    }
    for keyword in ["anyOf", "oneOf", "allOf", "prefixItems"] {
        for (index, inner) in items(&schema[keyword]).iter().enumerate() {
            collect(inner, below(keyword, Some(index.to_string())), nodes);
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if schema[keyword].is_object() {
            collect(&schema[keyword], below(keyword, None), nodes);
        }
    }
}
