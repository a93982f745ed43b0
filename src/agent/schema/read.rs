//! Reads a JSON Schema of any draft as a shape. What cannot be understood accepts anything.

use std::{ptr, slice};

use serde_json::{Map, Value};

use super::{
    combine::{alternatives, intersect, unite},
    copy_limit::CopyLimit,
    keywords::{entries, field, leave_children_out, names, read_enum, read_plain_keyword},
    references::{References, short_name},
    shape::{ANY_TYPE, Additional, NO_TYPE, NULL, Shape, Text},
    words::{list, summary},
};
use crate::agent::json::{items, string};

/// How many levels of objects and arrays are listed. Each is tried until the result is small enough.
const DEPTHS: [usize; 7] = [16, 8, 6, 4, 3, 2, 1];

/// Bounds the stack, which a chain of references could otherwise exhaust.
const MAX_NESTING: usize = 64;

pub fn read_document(document: &Value) -> Shape<'_> {
    let copy_limit = CopyLimit::new(document);
    let mut reader = Reader {
        references: References::new(document),
        enclosing: Vec::new(),
        recursive: Vec::new(),
        open_references: 0,
        copy_limit,
    };
    let mut shape = Shape::any();
    for depth in DEPTHS {
        reader.copy_limit = copy_limit;
        shape = reader.read(document, depth);
        if !reader.copy_limit.is_used_up() {
            break;
        }
    }
    shape
}

struct Reader<'a> {
    references: References<'a>,
    /// The schemas that are being read, from the outermost one.
    enclosing: Vec<&'a Value>,
    /// Those of them that were found to contain themselves, with the name that they go by.
    recursive: Vec<(&'a Value, &'a str)>,
    open_references: usize,
    copy_limit: CopyLimit,
}

impl<'a> Reader<'a> {
    fn read(&mut self, schema: &'a Value, depth: usize) -> Shape<'a> {
        let Value::Object(keywords) = schema else {
            return Shape::of(if schema == false { NO_TYPE } else { ANY_TYPE });
        };
        let is_copy = self.open_references > 0;
        if self.enclosing.len() >= MAX_NESTING || (is_copy && self.copy_limit.is_used_up()) {
            return Shape::unknown();
        }
        if is_copy {
            self.copy_limit.spend_on(keywords);
        }
        self.enclosing.push(schema);
        let mut shape = Shape::any();
        for (keyword, value) in keywords {
            read_plain_keyword(&mut shape, schema, keyword, value);
        }
        match depth.checked_sub(1) {
            Some(child_depth) => self.read_children(&mut shape, schema, child_depth),
            None => leave_children_out(&mut shape, schema),
        }
        for (keyword, value) in keywords {
            self.read_combining_keyword(&mut shape, schema, keyword, value, depth);
        }
        if field(schema, "nullable") == true {
            shape.types |= NULL;
            shape.implied_types |= NULL;
        }
        self.enclosing.pop();
        if let Some(index) = self
            .recursive
            .iter()
            .position(|(own, _)| ptr::eq(*own, schema))
            && self.times_open(schema) == 0
        {
            shape.note(format!("type {}", self.recursive.remove(index).1));
        }
        shape
    }

    fn times_open(&self, schema: &Value) -> usize {
        self.enclosing
            .iter()
            .filter(|open| ptr::eq(**open, schema))
            .count()
    }

    fn read_reference(&mut self, reference: &'a str, depth: usize) -> Shape<'a> {
        let Some(target) = self.references.resolve(reference, &self.enclosing) else {
            return Shape::unknown();
        };
        self.open_references += 1;
        let shape = match self.times_open(target) {
            0 => self.read(target, depth),
            1 => self.read_recursion(target, short_name(reference)),
            _ => Shape::any(),
        };
        self.open_references -= 1;
        shape
    }

    /// A schema inside itself keeps its types, and points to the outer one for the rest.
    fn read_recursion(&mut self, target: &'a Value, name: &'a str) -> Shape<'a> {
        if !self.recursive.iter().any(|(own, _)| ptr::eq(*own, target)) {
            self.recursive.push((target, name));
        }
        let mut shape = self.read(target, 0);
        shape.text = Text::default();
        shape.note(format!("a nested {name}"));
        shape
    }

    /// Reads a schema whose title describes it if nothing else does, unless it repeats the name.
    fn read_named(&mut self, name: &str, schema: &'a Value, depth: usize) -> Shape<'a> {
        let mut shape = self.read(schema, depth);
        if shape.text.descriptions.is_empty()
            && let Some(title) = field(schema, "title").as_str()
            && !letters(title).eq(letters(name))
        {
            shape.text.descriptions.push(title);
        }
        shape
    }

    fn read_children(&mut self, shape: &mut Shape<'a>, schema: &'a Value, depth: usize) {
        let mut additional = Vec::new();
        let mut has_items = false;
        for (keyword, value) in entries(schema) {
            match keyword.as_str() {
                "properties" => {
                    for (name, property) in entries(value) {
                        shape
                            .properties
                            .insert(name, self.read_named(name, property, depth));
                        // Draft 3 marks a required property in its own schema.
                        if field(property, "required") == true {
                            shape.required.insert(name);
                        }
                    }
                }
                "required" => {
                    shape.required.extend(names(value));
                    shape.mentioned.extend(names(value));
                }
                "additionalProperties" if value == false => {
                    shape.additional = Additional::Forbidden
                }
                "additionalProperties" | "unevaluatedProperties" if value != false => {
                    additional.push(self.read(value, depth));
                }
                "patternProperties" => {
                    for (pattern, values) in entries(value) {
                        let mut values = self.read(values, depth);
                        values.note(format!("for keys like {pattern}"));
                        additional.push(values);
                    }
                }
                "propertyNames" => {
                    let keys = summary(&self.read(value, 0));
                    if keys != "string" {
                        shape.note(format!("keys: {keys}"));
                    }
                }
                "contains" => shape.note(format!("contains {}", summary(&self.read(value, depth)))),
                "items" | "prefixItems" => has_items = true,
                _ => {}
            }
        }
        if !additional.is_empty() {
            shape.additional = Additional::Allowed(Box::new(alternatives("any of", additional)));
        }
        if has_items {
            self.read_items(shape, schema, depth);
        }
    }

    fn read_items(&mut self, shape: &mut Shape<'a>, schema: &'a Value, depth: usize) {
        let keyword = |name| field(schema, name);
        let (positions, rest) = match keyword("items") {
            Value::Array(positions) => (positions.as_slice(), keyword("additionalItems")),
            rest => (items(keyword("prefixItems")), rest),
        };
        if positions.is_empty() {
            shape.items = Some(Box::new(self.read(rest, depth)));
            return;
        }
        let mut kinds = self.read_each(positions, depth);
        let max_items = keyword("maxItems").as_u64().unwrap_or(u64::MAX);
        if rest != false && max_items > positions.len() as u64 {
            kinds.push(self.read(rest, depth));
        }
        let more = if kinds.len() > positions.len() {
            "..."
        } else {
            ""
        };
        shape.note(format!("[{}{more}]", list(kinds.iter().map(summary), ", ")));
        shape.items = Some(Box::new(unite(kinds)));
    }

    fn read_each(&mut self, schemas: &'a [Value], depth: usize) -> Vec<Shape<'a>> {
        schemas
            .iter()
            .map(|schema| self.read_named("", schema, depth))
            .collect()
    }

    fn read_combining_keyword(
        &mut self,
        shape: &mut Shape<'a>,
        schema: &'a Value,
        keyword: &str,
        value: &'a Value,
        depth: usize,
    ) {
        match keyword {
            "$ref" | "$dynamicRef" | "$recursiveRef" if value.is_string() => {
                intersect(shape, self.read_reference(string(value), depth));
            }
            "allOf" => {
                for part in items(value) {
                    intersect(shape, self.read(part, depth));
                }
            }
            "anyOf" | "oneOf" if !items(value).is_empty() => {
                let label = if keyword == "oneOf" {
                    "one of"
                } else {
                    "any of"
                };
                intersect(
                    shape,
                    alternatives(label, self.read_each(items(value), depth)),
                );
            }
            "enum" if !items(value).is_empty() => read_enum(shape, items(value)),
            "const" => read_enum(shape, slice::from_ref(value)),
            "not" if value == true || value.as_object().is_some_and(Map::is_empty) => {
                intersect(shape, Shape::of(NO_TYPE));
            }
            "not" => shape.note(format!("not {}", summary(&self.read(value, depth)))),
            "if" => self.read_condition(shape, schema, depth),
            "dependencies" | "dependentRequired" | "dependentSchemas" if depth > 0 => {
                for (name, dependency) in entries(value) {
                    self.read_dependency(shape, name, dependency, depth);
                }
            }
            _ => {}
        }
    }

    fn read_condition(&mut self, shape: &mut Shape<'a>, schema: &'a Value, depth: usize) {
        let condition = self.read(&schema["if"], depth);
        let mut note = format!("if {}", summary(&condition));
        let mut outcomes = Vec::new();
        for keyword in ["then", "else"] {
            let outcome = self.read(&schema[keyword], depth);
            if !schema[keyword].is_null() {
                note += &format!(" {keyword} {}", summary(&outcome));
            }
            outcomes.push(outcome);
        }
        shape.note(note);
        shape.mentioned.extend(condition.properties.keys());
        shape.mentioned.extend(condition.mentioned);
        intersect(shape, unite(outcomes));
    }

    fn read_dependency(
        &mut self,
        shape: &mut Shape<'a>,
        name: &'a str,
        dependency: &'a Value,
        depth: usize,
    ) {
        shape.mentioned.insert(name);
        if dependency.is_array() {
            shape.mentioned.extend(names(dependency));
            shape.note(format!("{name} needs {}", list(names(dependency), ", ")));
        } else {
            let outcome = self.read(dependency, depth);
            shape.note(format!("{name} needs {}", summary(&outcome)));
            intersect(shape, unite(vec![outcome, Shape::any()]));
        }
    }
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    let letters = text.chars().filter(|character| character.is_alphanumeric());
    letters.map(|letter| letter.to_ascii_lowercase())
}
