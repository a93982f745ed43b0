//! Valid names for the original's groups, skills and mounts.

use std::collections::BTreeMap;

use crate::domain::{ids::digest, names::Name};

/// The folder of the group that the original gave special rights.
pub const MAIN_FOLDER: &str = "main";

/// The folder that the original shared between all groups.
pub const GLOBAL_FOLDER: &str = "global";

const MAX_STEM_LENGTH: usize = 40;
const SUFFIX_LENGTH: usize = 6;

/// Each group's new name, by its folder in the original.
pub type GroupNames = BTreeMap<String, Name>;

/// Returns `text` if it is a valid name and is not taken. Otherwise returns a similar name, which
/// is the same on every run.
pub fn unique_name(text: &str, is_taken: impl Fn(&str) -> bool) -> Name {
    let stem = stem_of(text);
    let mut candidate = text.to_owned();
    let mut attempt = 0_u64;
    loop {
        match candidate.parse::<Name>() {
            Ok(name) if !is_taken(&name) => return name,
            _ => {}
        }
        let hash = digest(format!("{attempt}{text}"));
        candidate = format!("{stem}{}", &hash[..SUFFIX_LENGTH]);
        attempt += 1;
    }
}

/// The ASCII words of `text`, each followed by a hyphen.
fn stem_of(text: &str) -> String {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .flat_map(|word| word.chars().chain(['-']))
        .take(MAX_STEM_LENGTH)
        .collect()
}
