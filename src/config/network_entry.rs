//! What an entry of a skill's `network` may hold, besides a host pattern.

/// Stands for each host and port that the rest of the skill's config names.
pub const NAMED_HOSTS: &str = "{urls}";

const VARIABLE_START: &str = "{env.";

/// Fills in each `{env.NAME}` and `{env.NAME:-default}`. `value_of` gives an empty text for a
/// variable that is not set, and nothing for one that cannot be read. The result is absent if any
/// value is missing.
pub fn expand_variables<'a>(
    entry: &str,
    value_of: impl Fn(&str) -> Option<&'a str>,
) -> Option<String> {
    let mut parts = entry.split(VARIABLE_START);
    let mut expanded = String::from(parts.next()?);
    for part in parts {
        let (reference, after) = part.split_once('}')?;
        let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
        let candidates = [value_of(name)?, default];
        expanded.push_str(candidates.iter().find(|value| !value.is_empty())?);
        expanded.push_str(after);
    }
    Some(expanded)
}
