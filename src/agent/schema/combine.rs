//! Makes one shape of several. The result may accept more than they do, but never less.

use std::mem::take;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{
    shape::{ANY_TYPE, ARRAY, Additional, NO_TYPE, NULL, OBJECT, Shape, Text, type_of},
    words::summary,
};

/// Narrows the shape to what `other` accepts too.
pub fn intersect<'a>(shape: &mut Shape<'a>, mut other: Shape<'a>) {
    let mut literals = take(&mut shape.literals);
    literals.retain(|literal| has_type_of(&other, literal) || has_literal(&other, literal));
    other.literals.retain(|literal| has_type_of(shape, literal));
    literals.extend(other.literals);
    shape.literals = literals;
    shape.types &= other.types;
    shape.imply(other.implied_types);

    match (&mut shape.items, other.items) {
        (Some(items), Some(other_items)) => intersect(items, *other_items),
        (None, other_items) => shape.items = other_items,
        (Some(_), None) => {}
    }
    for (name, other_property) in other.properties {
        match shape.properties.get_mut(name) {
            Some(property) => intersect_property(property, other_property),
            None => drop(shape.properties.insert(name, other_property)),
        }
    }
    match (&mut shape.additional, other.additional) {
        (Additional::Allowed(values), Additional::Allowed(others)) => intersect(values, *others),
        (Additional::Forbidden, _) | (_, Additional::Unstated) => {}
        (_, additional) => shape.additional = additional,
    }
    shape.required.extend(other.required);
    shape.mentioned.extend(other.mentioned);
    shape.text.descriptions.extend(other.text.descriptions);
    shape.text.descriptions.dedup();
    shape.text.notes.extend(other.text.notes);
}

fn has_type_of(shape: &Shape, literal: &Value) -> bool {
    shape.types & type_of(literal) == type_of(literal)
}

/// To a schema, 1 and 1.0 are the same number.
fn has_literal(shape: &Shape, literal: &Value) -> bool {
    let is_same_number = |number| {
        shape
            .literals
            .iter()
            .any(|own| own.as_f64() == Some(number))
    };
    shape.literals.contains(literal) || literal.as_f64().is_some_and(is_same_number)
}

fn intersect_property<'a>(property: &mut Shape<'a>, other: Shape<'a>) {
    match (property.is_conditional, other.is_conditional) {
        (false, false) => intersect(property, other),
        (false, true) => add_special_case(property, other),
        (true, false) => {
            let special_case = std::mem::replace(property, other);
            add_special_case(property, special_case);
        }
        (true, true) => *property = alternatives("any of", vec![take(property), other]),
    }
}

/// Adds what is said of a value in only some cases, without narrowing it in the others.
fn add_special_case<'a>(shape: &mut Shape<'a>, case: Shape<'a>) {
    if !case.text.is_empty() {
        shape.note(format!("in some cases {}", summary(&case)));
    }
    match (&mut shape.items, case.items) {
        (Some(items), Some(case_items)) => add_special_case(items, *case_items),
        (None, Some(items)) => shape.items = Some(Box::new(unite(vec![*items, Shape::any()]))),
        (_, None) => {}
    }
    if !case.properties.is_empty() {
        shape.keep_free_form();
    }
    for (name, mut case_property) in case.properties {
        case_property.is_conditional = true;
        match shape.properties.get_mut(name) {
            Some(property) => intersect_property(property, case_property),
            None => drop(shape.properties.insert(name, case_property)),
        }
    }
    shape.mentioned.extend(case.mentioned);
}

/// Unites the branches, and tells them apart in a note where that says more than the union does.
pub fn alternatives<'a>(label: &str, mut branches: Vec<Shape<'a>>) -> Shape<'a> {
    if branches.len() == 1 {
        return branches.remove(0);
    }
    let mut described: Vec<_> = branches
        .iter_mut()
        .filter(|branch| branch.offered_types() & !NULL != NO_TYPE || !branch.text.is_empty())
        .collect();
    let mut text = Text::default();
    let has_one_text = described
        .windows(2)
        .all(|pair| pair[0].text == pair[1].text);
    if has_one_text {
        for branch in &mut described {
            text = take(&mut branch.text);
        }
    }
    let objects = described
        .iter()
        .filter(|branch| !branch.properties.is_empty() || !branch.mentioned.is_empty());
    if !has_one_text || objects.count() > 1 {
        let summaries: IndexSet<_> = described.iter().map(|branch| summary(branch)).collect();
        if summaries.len() > 1 {
            let list = Vec::from_iter(summaries).join(" | ");
            text.notes.push(format!("{label}: {list}"));
        }
    }
    Shape {
        text,
        ..unite(branches)
    }
}

/// A shape that accepts what any of the branches does. It has none of their text.
pub fn unite<'a>(branches: Vec<Shape<'a>>) -> Shape<'a> {
    let mut union = Shape::default();
    let mut items = Vec::new();
    let mut objects = Vec::new();
    for mut branch in branches {
        let offered_types = branch.offered_types();
        union.types |= branch.types;
        union.implied_types |= offered_types;
        union.is_conditional |= branch.is_conditional;
        union.literals.extend(take(&mut branch.literals));
        if offered_types & ARRAY != NO_TYPE {
            items.push(branch.items.take());
        }
        if offered_types & OBJECT != NO_TYPE {
            objects.push(branch);
        }
    }
    if items.iter().any(Option::is_some) {
        let items = items
            .into_iter()
            .map(|items| items.map_or_else(Shape::any, |items| *items));
        union.items = Some(Box::new(alternatives("any of", items.collect())));
    }
    unite_objects(&mut union, objects);
    union
}

fn unite_objects<'a>(union: &mut Shape<'a>, objects: Vec<Shape<'a>>) {
    let object_count = objects.len();
    let lists_properties = objects.iter().any(|object| !object.properties.is_empty());
    let mut versions: IndexMap<&str, Vec<Shape>> = IndexMap::new();
    let mut additional = Vec::new();
    let mut closed_count = 0;
    for (index, mut object) in objects.into_iter().enumerate() {
        // A branch with no type only adds constraints to an object that is described elsewhere.
        if lists_properties && object.types != ANY_TYPE {
            object.keep_free_form();
        }
        match object.additional {
            Additional::Allowed(values) => additional.push(*values),
            Additional::Forbidden => closed_count += 1,
            Additional::Unstated => {}
        }
        for (name, property) in object.properties {
            versions.entry(name).or_default().push(property);
        }
        union.mentioned.extend(object.mentioned);
        if index == 0 {
            union.required = object.required;
        } else {
            union.required.retain(|name| object.required.contains(name));
        }
    }
    for (name, versions) in versions {
        let is_conditional = versions.len() < object_count;
        let mut property = alternatives("any of", versions);
        property.is_conditional |= is_conditional;
        union.properties.insert(name, property);
    }
    if !additional.is_empty() {
        union.additional = Additional::Allowed(Box::new(alternatives("any of", additional)));
    } else if closed_count == object_count {
        union.additional = Additional::Forbidden;
    }
}
