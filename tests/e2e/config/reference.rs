//! Generates the reference part of docs/config.md from the schema.

use std::ptr;

use nonnaclaw::config::schema::describe;
use serde_json::{Value, json};

const GROUP_PATH: &str = "groups.NAME";

pub fn render(schema: &Value) -> String {
    let mut renderer = Renderer {
        schema,
        rendered: Vec::new(),
    };
    renderer.section("", schema, "")
}

struct Renderer<'a> {
    schema: &'a Value,
    /// Each table that has a section already, under the path that is its title.
    rendered: Vec<Table<'a>>,
}

/// A node of the schema that has keys of its own.
struct Table<'a> {
    node: &'a Value,
    /// How the table is reached, such as "groups.NAME.mounts[]".
    path: String,
}

impl<'a> Renderer<'a> {
    /// The section for one table, followed by those for the tables in it that have none yet.
    fn section(&mut self, path: &str, table: &'a Value, introduction: &str) -> String {
        let title = if path.is_empty() {
            "The top level".into()
        } else {
            format!("`{path}`")
        };
        let mut text = format!("\n### {title}\n\n{introduction}");
        text += "| Key | Takes | Meaning |\n|---|---|---|\n";
        let mut subsections = String::new();
        let inherited = &self.schema["definitions"]["GroupSettings"]["properties"];

        for (name, node) in table["properties"].as_object().unwrap() {
            if path == GROUP_PATH && inherited.get(name).is_some() {
                continue;
            }
            let description = node["description"].as_str().unwrap_or_default();
            // Every second part is code, in which a backslash would be shown.
            let parts = description.split('`').enumerate();
            let escape = |(index, part): (usize, &str)| match index % 2 {
                0 => part.replace('*', "\\*"),
                _ => part.into(),
            };
            let mut meaning = Vec::from_iter(parts.map(escape)).join("`");
            let key_path = format!("{path}.{name}");
            if let Some(inner) = self.find_table(node, key_path.trim_start_matches('.')) {
                let title = self.section_title(inner, &mut subsections);
                let anchor = title.to_lowercase().replace(['.', '[', ']'], "");
                meaning += &format!(" It takes the keys of [`{title}`](#{anchor}).");
            } else if let Some(default) = node.get("default")
                && ![json!([]), json!("")].contains(default)
            {
                meaning += &format!(" Default: `{default}`.");
            }
            let takes = without_examples(&describe(self.schema, node));
            text += &format!("| `{name}` | {takes} | {} |\n", meaning.trim());
        }
        text + &subsections
    }

    /// The title of a table's section. If it has none yet, one is added to `subsections`.
    fn section_title(&mut self, table: Table<'a>, subsections: &mut String) -> String {
        let Table { node, path } = table;
        if let Some(earlier) = self
            .rendered
            .iter()
            .find(|earlier| ptr::eq(earlier.node, node))
        {
            return earlier.path.clone();
        }
        self.rendered.push(Table {
            node,
            path: path.clone(),
        });
        let mut introduction = node["description"].as_str().unwrap().to_owned();
        if path == GROUP_PATH {
            introduction += " It also takes every key of `defaults`.";
        }
        introduction += "\n\n";
        *subsections += &self.section(&path, node, &introduction);
        path
    }

    /// The table that the key at `path` holds: directly, under a chosen name, or in a list.
    fn find_table(&self, node: &'a Value, path: &str) -> Option<Table<'a>> {
        let node = match node["$ref"].as_str() {
            Some(target) => self.schema.pointer(target.trim_start_matches('#'))?,
            None => node,
        };
        if node.as_object()?.contains_key("properties") {
            return Some(Table {
                node,
                path: path.into(),
            });
        }
        for keyword in ["allOf", "anyOf"] {
            for alternative in node[keyword].as_array().into_iter().flatten() {
                if let Some(table) = self.find_table(alternative, path) {
                    return Some(table);
                }
            }
        }
        let patterns = node["patternProperties"].as_object();
        let named_entry = patterns
            .and_then(|patterns| patterns.values().next())
            .unwrap_or(&node["additionalProperties"]);
        self.find_table(named_entry, &format!("{path}.NAME"))
            .or_else(|| self.find_table(&node["items"], &format!("{path}[]")))
    }
}

/// Shortens "a duration such as … or a list" to "a duration or a list".
fn without_examples(description: &str) -> String {
    let alternatives: Vec<_> = description
        .split(" or ")
        .map(|alternative| alternative.split(" such as ").next().unwrap())
        .collect();
    alternatives.join(" or ")
}
