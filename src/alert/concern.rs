//! Something that needs the owner's attention.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

#[derive(Debug, Clone, Default)]
pub struct Concern {
    /// The cause and the fix.
    pub text: String,
    /// What to say when it is over.
    pub ending: String,
    /// The owner is told again when it rises.
    pub level: i64,
    /// The owner is told only if it lasts this long.
    pub min_duration: Duration,
    /// It is over only when it has been gone for this long.
    pub recovery_time: Duration,
}

/// The concerns at one moment, by keys that stay the same from one moment to the next.
#[derive(Default)]
pub struct Findings {
    pub present: BTreeMap<String, Concern>,
    /// These may or may not be over, as when a server is starting again.
    pub unknown: BTreeSet<String>,
}

impl Concern {
    pub fn new(text: impl Into<String>, ending: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ending: ending.into(),
            ..Self::default()
        }
    }
}
