//! How a value of the portable schema differs from the value that the tool expects.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::agent::exact;

/// The default changes nothing.
#[derive(Default, PartialEq)]
pub struct Mapping {
    /// The value is written as a string of JSON text.
    pub is_json_text: bool,
    pub items: Option<Box<Mapping>>,
    /// The real name and the mapping of each property that differs, by its portable name.
    pub properties: BTreeMap<String, (String, Mapping)>,
    /// The property that holds the properties which the schema does not list.
    pub additional_name: Option<String>,
}

impl Mapping {
    pub fn restore(&self, value: Value) -> Value {
        match (value, &self.items) {
            // Models often leave out the quotes around a plain string.
            (Value::String(text), _) if self.is_json_text => {
                exact::parse(&text).unwrap_or(Value::String(text))
            }
            (Value::Array(items), Some(mapping)) => {
                let restored = items.into_iter().map(|item| mapping.restore(item));
                restored.collect()
            }
            (Value::Object(fields), _) => self.restore_fields(fields).into(),
            (value, _) => value,
        }
    }

    fn restore_fields(&self, fields: Map<String, Value>) -> Map<String, Value> {
        let mut restored = Map::new();
        for (name, value) in fields {
            if let Some((real_name, mapping)) = self.properties.get(&name) {
                restored.insert(real_name.clone(), mapping.restore(value));
                continue;
            }
            match value {
                Value::Object(additional) if self.additional_name.as_ref() == Some(&name) => {
                    restored.extend(additional);
                }
                value => drop(restored.insert(name, value)),
            }
        }
        restored
    }
}
