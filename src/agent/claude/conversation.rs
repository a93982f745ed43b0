//! What the host stores of a conversation of Claude Code.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    agent::briefing::{Briefing, with_update},
    wire::Section,
};

const VERSION: &str = "claude-code/1";

#[derive(Serialize, Deserialize)]
pub struct Conversation {
    version: String,
    #[serde(flatten)]
    pub position: Position,
    #[serde(default)]
    pub briefing: Briefing,
    /// The model may lack an update, as after a compaction. The next turn renews the system prompt.
    #[serde(default)]
    pub needs_renewal: bool,
}

/// Where a conversation stands. The default is one that has not begun.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Claude Code's id for the conversation. It is empty until Claude Code has told us.
    pub session: String,
    /// The id of the last message that is kept.
    #[serde(rename = "last")]
    pub last_message: Option<String>,
}

impl Position {
    pub fn has_begun(&self) -> bool {
        !self.session.is_empty()
    }
}

impl Conversation {
    pub fn new(sections: &[Section]) -> Self {
        Self {
            version: VERSION.into(),
            position: Position::default(),
            briefing: Briefing::new(sections.to_vec()),
            needs_renewal: false,
        }
    }

    /// Returns `None` for a conversation of another engine or version.
    pub fn parse(stored: &RawValue) -> Option<Self> {
        let conversation: Self = serde_json::from_str(stored.get()).ok()?;
        (conversation.version == VERSION).then_some(conversation)
    }

    /// Describes how `current` differs from what the model has been told, and renews the system
    /// prompt if that is due.
    pub fn tell_changes(&mut self, current: &[Section]) -> String {
        if self.briefing.sections.is_empty() {
            self.briefing = Briefing::new(current.to_vec());
        }
        // This is told beside a new system prompt too, since a compaction can keep an older update.
        let changes = self.briefing.tell_changes(current);
        if self.needs_renewal {
            self.briefing = Briefing::new(current.to_vec());
            self.needs_renewal = false;
        }
        changes
    }

    /// One update with all that differs from the system prompt. It is empty if nothing does.
    pub fn whole_update(&self, current: &[Section]) -> String {
        let mut untold = Briefing::new(self.briefing.sections.clone());
        with_update(&untold.tell_changes(current), "")
    }
}
