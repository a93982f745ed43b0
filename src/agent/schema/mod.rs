//! Rewrites a tool's JSON Schema in one form that every provider takes and shows to the model.
//!
//! That form has only `type`, `description`, `enum` of strings, `properties`, `required`, `items`,
//! and below the top level an `anyOf` with one branch for each type. Any other constraint becomes a
//! few words in the description, and the tool's server still checks the call.
//!
//! Whatever the original accepts can be expressed, except where it accepts a value only by saying
//! nothing. A schema with no `type` is taken to have the type that its keywords are about, and an
//! object that lists properties is taken to have no others unless it says so.

mod combine;
mod copy_limit;
mod keywords;
mod mapping;
mod read;
mod references;
mod shape;
mod words;
mod write;

use serde_json::Value;

use self::mapping::Mapping;

pub struct PortableSchema {
    pub schema: Value,
    mapping: Mapping,
}

impl PortableSchema {
    pub fn new(original: &Value) -> Self {
        let (schema, mapping) = write::write_arguments(read::read_document(original));
        Self { schema, mapping }
    }

    /// Turns arguments that were written for the portable schema into those of the original.
    pub fn restore_arguments(&self, arguments: Value) -> Value {
        self.mapping.restore(arguments)
    }
}

#[cfg(test)]
mod property_tests;
#[cfg(test)]
mod tests;
