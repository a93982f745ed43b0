//! What a schema accepts, with its references and alternatives worked out.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

/// A set of JSON types, with one bit for each.
pub type Types = u8;

pub const NO_TYPE: Types = 0;
pub const STRING: Types = 1;
pub const INTEGER: Types = 1 << 1;
pub const NUMBER: Types = 1 << 2 | INTEGER;
pub const BOOLEAN: Types = 1 << 3;
pub const ARRAY: Types = 1 << 4;
pub const OBJECT: Types = 1 << 5;
pub const NULL: Types = 1 << 6;
pub const ANY_TYPE: Types = STRING | NUMBER | BOOLEAN | ARRAY | OBJECT | NULL;

const TYPE_NAMES: [(Types, &str); 7] = [
    (STRING, "string"),
    (INTEGER, "integer"),
    (NUMBER, "number"),
    (BOOLEAN, "boolean"),
    (ARRAY, "array"),
    (OBJECT, "object"),
    (NULL, "null"),
];

/// The types in the set, with their names. "number" stands for "integer" too.
pub fn named_types(types: Types) -> impl Iterator<Item = (Types, &'static str)> {
    TYPE_NAMES
        .into_iter()
        .filter(move |&(one, _)| types & one == one && (one != INTEGER || types & NUMBER != NUMBER))
}

/// The types that the value of a `type` keyword names. An unknown name allows anything.
pub fn parse_types(value: &Value) -> Types {
    if let Value::Array(names) = value {
        return names
            .iter()
            .fold(NO_TYPE, |all, name| all | parse_types(name));
    }
    let known = TYPE_NAMES.iter().find(|(_, name)| value == name);
    known.map_or(ANY_TYPE, |(types, _)| *types)
}

pub fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(_) if value.as_f64().is_some_and(|number| number.fract() == 0.0) => INTEGER,
        Value::Number(_) => NUMBER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}

#[derive(Default)]
pub struct Shape<'a> {
    pub types: Types,
    /// The types that the keywords are about. They count only where no type is stated.
    pub implied_types: Types,
    /// The strings, numbers and booleans that are accepted besides `types`.
    pub literals: IndexSet<&'a Value>,
    pub items: Option<Box<Shape<'a>>>,
    pub properties: IndexMap<&'a str, Shape<'a>>,
    pub required: IndexSet<&'a str>,
    /// The properties that a constraint names, whether or not they are listed.
    pub mentioned: IndexSet<&'a str>,
    pub additional: Additional<'a>,
    /// This is a property that only some of the alternatives list.
    pub is_conditional: bool,
    pub text: Text<'a>,
}

/// What an object says of the properties that it does not list.
#[derive(Default)]
pub enum Additional<'a> {
    #[default]
    Unstated,
    Forbidden,
    Allowed(Box<Shape<'a>>),
}

#[derive(Default, PartialEq)]
pub struct Text<'a> {
    pub descriptions: Vec<&'a str>,
    /// The constraints that are not kept as keywords.
    pub notes: Vec<String>,
}

impl Text<'_> {
    pub fn is_empty(&self) -> bool {
        self.descriptions.is_empty() && self.notes.is_empty()
    }
}

impl Shape<'_> {
    pub fn of(types: Types) -> Self {
        Self {
            types,
            implied_types: ANY_TYPE,
            ..Self::default()
        }
    }

    pub fn any() -> Self {
        Self::of(ANY_TYPE)
    }

    /// Stands for a schema that could not be read, and leaves room for the properties it may list.
    pub fn unknown() -> Self {
        let mut shape = Self::any();
        shape.keep_free_form();
        shape
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.text.notes.push(note.into());
    }

    /// The types that the model is offered.
    pub fn offered_types(&self) -> Types {
        if self.types == ANY_TYPE {
            return self.implied_types;
        }
        let literal_types = self.literals.iter().map(|literal| type_of(literal));
        literal_types.fold(self.types, |all, one| all | one)
    }

    pub fn imply(&mut self, types: Types) {
        self.implied_types = match self.implied_types & types {
            NO_TYPE => self.implied_types | types,
            common => common,
        };
    }

    /// Says so if this is an object of any properties, before some are listed beside them.
    pub fn keep_free_form(&mut self) {
        if self.properties.is_empty() && matches!(self.additional, Additional::Unstated) {
            self.additional = Additional::Allowed(Box::new(Self::any()));
        }
    }
}
