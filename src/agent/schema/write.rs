//! Writes a shape in the portable form, and records how to map its values back.

use std::{collections::HashSet, mem::take};

use serde_json::{Map, Value};

use super::{
    mapping::Mapping,
    shape::{ANY_TYPE, ARRAY, Additional, NO_TYPE, NULL, OBJECT, STRING, Shape, named_types},
    words::{description, list, outline},
};
use crate::agent::json::string;

const MAX_NAME_LENGTH: usize = 64;

/// How much of a name is kept when it is changed, so that a number can be added to it.
const STEM_LENGTH: usize = 54;

/// Servers that follow a grammar let the model write only listed properties, so one of them holds
/// the others.
const ADDITIONAL_NAME: &str = "additional_properties";

type Keywords = Map<String, Value>;

pub fn write_arguments(mut shape: Shape) -> (Value, Mapping) {
    list_mentioned_properties(&mut shape);
    // Ollama drops the description of the top level, so its notes go to the first property.
    if !shape.text.notes.is_empty()
        && let Some(first) = shape
            .properties
            .values_mut()
            .find(|property| is_possible(property))
    {
        let notes = list(take(&mut shape.text.notes), "; ");
        first.note(format!("the arguments as a whole: {notes}"));
    }
    let mut mapping = Mapping::default();
    let mut schema = with_type("object");
    write_description(&mut schema, &shape);
    write_properties(&mut schema, &mut shape, &mut mapping);
    (schema.into(), mapping)
}

fn write(mut shape: Shape) -> (Value, Mapping) {
    let mut mapping = Mapping::default();
    let types = shape.offered_types();
    let lists_parts = !shape.properties.is_empty() || shape.items.is_some();
    if types == NO_TYPE || (types == ANY_TYPE && lists_parts) {
        return write_json_text(shape);
    }

    let mut branches = Vec::new();
    let mut choices = take_enum(&mut shape);
    for (one, name) in named_types(types) {
        let mut branch = with_type(name);
        match one {
            STRING if !choices.is_empty() => {
                branch.insert("enum".into(), take(&mut choices).into());
            }
            ARRAY => {
                let items = shape.items.take().map_or_else(Shape::any, |items| *items);
                // Every array needs a schema for its items, so a value of any type would never end.
                let (items, items_mapping) = if types == ANY_TYPE {
                    write_json_text(items)
                } else {
                    write(items)
                };
                branch.insert("items".into(), items);
                mapping.items =
                    (items_mapping != Mapping::default()).then(|| Box::new(items_mapping));
            }
            OBJECT if types == ANY_TYPE => {}
            OBJECT => write_object(&mut branch, &mut shape, &mut mapping),
            _ => {}
        }
        branches.push(branch);
    }
    let mut schema = match <[Keywords; 1]>::try_from(branches) {
        Ok([only]) => only,
        Err(branches) => Keywords::from_iter([("anyOf".into(), branches.into())]),
    };
    write_description(&mut schema, &shape);
    (schema.into(), mapping)
}

/// The values for `enum`. Gemini takes only strings that are not empty, so others go in a note.
fn take_enum(shape: &mut Shape) -> Vec<Value> {
    let literals = take(&mut shape.literals);
    if shape.types & STRING == NO_TYPE && literals.iter().all(|value| !string(value).is_empty()) {
        return literals.into_iter().cloned().collect();
    }
    if !literals.is_empty() {
        let words = if shape.types & !NULL == NO_TYPE {
            "one of"
        } else {
            "such as"
        };
        shape.note(format!("{words} {}", list(literals, ", ")));
    }
    Vec::new()
}

/// A string that holds the value as JSON, for what the portable form cannot describe.
fn write_json_text(mut shape: Shape) -> (Value, Mapping) {
    let text = take(&mut shape.text);
    let accepted = outline(&shape);
    shape.text = text;
    shape.note(format!("JSON text of {accepted} value"));
    let mut schema = with_type("string");
    write_description(&mut schema, &shape);
    let mapping = Mapping {
        is_json_text: true,
        ..Mapping::default()
    };
    (schema.into(), mapping)
}

fn write_object(schema: &mut Keywords, shape: &mut Shape, mapping: &mut Mapping) {
    list_mentioned_properties(shape);
    if !shape.properties.is_empty() {
        return write_properties(schema, shape, mapping);
    }
    // An empty `properties` would tell a grammar that the object must be empty.
    match &shape.additional {
        Additional::Allowed(values) => match outline(values).as_str() {
            "any" => {}
            values => shape.note(format!("each value: {values}")),
        },
        Additional::Forbidden => shape.note("no keys"),
        Additional::Unstated => {}
    }
}

fn list_mentioned_properties(shape: &mut Shape) {
    for name in take(&mut shape.mentioned) {
        shape.keep_free_form();
        shape.properties.entry(name).or_insert_with(Shape::any);
    }
}

fn write_properties(schema: &mut Keywords, shape: &mut Shape, mapping: &mut Mapping) {
    let listed = take(&mut shape.properties);
    let is_open = matches!(shape.additional, Additional::Allowed(_));
    let mut names = Names::default();
    if is_open || !listed.keys().all(|name| is_valid_name(name)) {
        names
            .taken
            .extend(listed.keys().map(|name| (*name).to_owned()));
    }
    let mut properties = Keywords::new();
    let mut required = Vec::new();
    for (name, mut property) in listed
        .into_iter()
        .filter(|(_, property)| is_possible(property))
    {
        let mut portable_name = name.to_owned();
        if !is_valid_name(name) {
            portable_name = names.make_from(name);
            property.note(format!("stands for {name}"));
        }
        // An alternative that does not list the property takes it among the additional ones.
        if shape.required.contains(name) && !(is_open && property.is_conditional) {
            required.push(portable_name.clone());
        }
        let (property, property_mapping) = write(property);
        if portable_name != name || property_mapping != Mapping::default() {
            mapping
                .properties
                .insert(portable_name.clone(), (name.to_owned(), property_mapping));
        }
        properties.insert(portable_name, property);
    }
    if is_open {
        let mut holder = Shape::of(OBJECT);
        holder.additional = take(&mut shape.additional);
        holder
            .text
            .descriptions
            .push("Any properties that are not listed");
        let name = names.make_from(ADDITIONAL_NAME);
        properties.insert(name.clone(), write(holder).0);
        mapping.additional_name = Some(name);
    }
    schema.insert("properties".into(), properties.into());
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
}

fn is_possible(shape: &Shape) -> bool {
    shape.offered_types() != NO_TYPE
}

fn with_type(name: &str) -> Keywords {
    Keywords::from_iter([("type".into(), name.into())])
}

fn write_description(schema: &mut Keywords, shape: &Shape) {
    if !shape.text.is_empty() {
        schema.insert("description".into(), description(&shape.text).into());
    }
}

/// Whether Anthropic takes the name for a property.
fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_valid_character)
}

fn is_valid_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '-')
}

/// Makes valid names that no other property of the object has.
#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    last_number: usize,
}

impl Names {
    fn make_from(&mut self, real_name: &str) -> String {
        let mut stem = real_name.replace(|character| !is_valid_character(character), "_");
        stem.truncate(STEM_LENGTH);
        let mut name = stem.clone();
        while name.is_empty() || !self.taken.insert(name.clone()) {
            self.last_number += 1;
            name = format!("{stem}_{}", self.last_number);
        }
        name
    }
}
