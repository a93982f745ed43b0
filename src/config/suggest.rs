//! Finds the name that a misspelt one was meant to be.

use crate::domain::text::clip;

/// Comparing takes quadratic time, so longer input is cut.
const MAX_COMPARED_BYTES: usize = 64;

/// A name counts as a misspelling if it needs at most one edit for this many bytes.
const BYTES_PER_EDIT: usize = 3;

/// The known name that is most like `typed`, if it is close enough to be what was meant.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = clip(typed, MAX_COMPARED_BYTES).to_lowercase();
    let (edits, name) = known
        .into_iter()
        .map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name))
        .min()?;
    let longer_length = name.len().max(typed.len());
    let max_edits = (longer_length / BYTES_PER_EDIT).max(1);
    let replaces_everything = edits >= typed.len();
    (edits <= max_edits && !replaces_everything).then_some(name)
}

pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    closest(typed, known).map(|name| format!("did you mean `{name}`?"))
}
