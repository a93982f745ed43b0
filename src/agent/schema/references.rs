//! Finds the schema that a `$ref` names. Nothing is fetched from outside the document.

use std::{cell::OnceCell, collections::HashMap};

use percent_encoding::percent_decode_str;
use serde_json::Value;

const NAMING_KEYWORDS: [&str; 4] = ["$id", "id", "$anchor", "$dynamicAnchor"];

pub struct References<'a> {
    document: &'a Value,
    named_schemas: OnceCell<HashMap<&'a str, &'a Value>>,
}

impl<'a> References<'a> {
    pub fn new(document: &'a Value) -> Self {
        let named_schemas = OnceCell::new();
        Self {
            document,
            named_schemas,
        }
    }

    /// `enclosing` holds the schemas around the reference, from the outermost one.
    pub fn resolve(&self, reference: &str, enclosing: &[&'a Value]) -> Option<&'a Value> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.named(&fragment);
        }
        if !address.is_empty() {
            return self.named(address)?.pointer(&fragment);
        }
        // A pointer starts at the nearest schema with an `$id`. Servers that paste one schema into
        // another often leave that out, so the other enclosing schemas are tried last.
        let inside_out = enclosing.iter().rev().copied();
        let resource = inside_out.clone().find(|schema| schema["$id"].is_string());
        let mut starts = resource
            .into_iter()
            .chain([self.document])
            .chain(inside_out);
        starts.find_map(|start| start.pointer(&fragment))
    }

    fn named(&self, name: &str) -> Option<&'a Value> {
        let named_schemas = self.named_schemas.get_or_init(|| {
            let mut named_schemas = HashMap::new();
            collect_names(self.document, &mut named_schemas);
            named_schemas
        });
        named_schemas.get(short_name(name)).copied()
    }
}

/// The last part of an address, which its relative and absolute forms have in common.
pub fn short_name(address: &str) -> &str {
    let mut parts = address.rsplit(['/', '#']);
    parts.find(|part| !part.is_empty()).unwrap_or("Root")
}

fn collect_names<'a>(value: &'a Value, named_schemas: &mut HashMap<&'a str, &'a Value>) {
    for name in NAMING_KEYWORDS
        .iter()
        .filter_map(|keyword| value[keyword].as_str())
    {
        named_schemas.entry(short_name(name)).or_insert(value);
    }
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values());
    for child in fields.chain(value.as_array().into_iter().flatten()) {
        collect_names(child, named_schemas);
    }
}
