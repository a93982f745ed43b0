//! Bounds how much is copied for references, which can double a schema's size at every level.

use serde_json::{Map, Value};

use super::keywords::entries;
use crate::agent::json::{items, string};

/// About how many bytes may be copied for references, beyond twice the size of the document.
const BASE_BYTES: usize = 64 * 1024;

/// What a value counts for towards the limit, apart from its text.
const VALUE_SIZE: usize = 4;

#[derive(Clone, Copy)]
pub struct CopyLimit {
    bytes_left: usize,
}

impl CopyLimit {
    pub fn new(document: &Value) -> Self {
        let bytes_left = BASE_BYTES + 2 * size(document, usize::MAX);
        Self { bytes_left }
    }

    pub fn is_used_up(self) -> bool {
        self.bytes_left == 0
    }

    /// Counts one schema. Its usual subschemas are counted when they are read.
    pub fn spend_on(&mut self, keywords: &Map<String, Value>) {
        for (keyword, value) in keywords {
            let bytes = match keyword.as_str() {
                "$defs" | "definitions" => VALUE_SIZE,
                "properties" | "items" | "anyOf" | "oneOf" | "allOf" => size(value, 1),
                _ => keyword.len() + size(value, usize::MAX),
            };
            self.bytes_left = self.bytes_left.saturating_sub(bytes);
        }
    }
}

/// About how many bytes the value has, down to so many levels.
fn size(value: &Value, levels: usize) -> usize {
    let Some(levels) = levels.checked_sub(1) else {
        return VALUE_SIZE;
    };
    let fields = entries(value).map(|(name, field)| name.len() + size(field, levels));
    let elements = items(value).iter().map(|element| size(element, levels));
    VALUE_SIZE + string(value).len() + fields.chain(elements).sum::<usize>()
}
