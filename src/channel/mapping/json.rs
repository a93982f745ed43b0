//! JSON objects whose values stay raw, so that a long number keeps its digits.

use indexmap::IndexMap;
use serde_json::value::RawValue;

pub type Fields = IndexMap<String, Box<RawValue>>;

/// Merges the object `over` into the object `base`. Objects inside them are merged too.
pub fn merge(base: &str, over: &str) -> serde_json::Result<String> {
    let mut fields: Fields = serde_json::from_str(base)?;
    for (key, new) in serde_json::from_str::<Fields>(over)? {
        let merged = fields.get(&key).map(|old| merge(old.get(), new.get()));
        let value = match merged {
            Some(Ok(object)) => RawValue::from_string(object)?,
            // There is no old value, or one of the two is not an object.
            None | Some(Err(_)) => new,
        };
        fields.insert(key, value);
    }
    serde_json::to_string(&fields)
}
