//! Where a conversation of Claude Code stands. The host stores this JSON.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const VERSION: &str = "claude-code/1";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    version: String,
    /// Claude Code's id for the conversation. It is empty until Claude Code has told us.
    pub session: String,
    /// The id of the last message of the last turn that did not fail.
    #[serde(rename = "last")]
    pub last_message: Option<String>,
}

impl Position {
    /// The position of a conversation that has not begun.
    pub fn start() -> Self {
        Self {
            version: VERSION.into(),
            session: String::new(),
            last_message: None,
        }
    }

    /// Returns `None` for a conversation of another engine or version.
    pub fn parse(stored: &RawValue) -> Option<Self> {
        let position: Self = serde_json::from_str(stored.get()).ok()?;
        (position.version == VERSION).then_some(position)
    }
}
