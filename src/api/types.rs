//! The API's own requests and answers. Rows of the store, such as turns and audit entries, are
//! passed on as they are.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use super::error::{ApiError, ApiResult};
use crate::{
    domain::names::{BridgeId, ChatId, Name},
    schedule::Action,
    store::{
        inbox::MAX_TEXT,
        memory_versions::MemoryVersion,
        queue::ItemId,
        turns::{TimedEvent, TurnSummary},
    },
};

/// A skill's connection, or the one that a scope of it has to itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoginTarget {
    pub skill: Name,
    pub scope: Option<Name>,
}

impl LoginTarget {
    pub fn bridge_id(&self) -> BridgeId {
        match &self.scope {
            Some(scope) => BridgeId::of_scope(&self.skill, scope),
            None => BridgeId::of_skill(&self.skill),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BeginLogin {
    #[serde(flatten)]
    pub target: LoginTarget,
    pub redirect_uri: Url,
}

#[derive(Serialize, Deserialize)]
pub struct FinishLogin {
    #[serde(flatten)]
    pub target: LoginTarget,
    /// The whole address to which the provider has sent the browser.
    pub redirect: Url,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assistant {
    pub name: String,
    /// An IANA name. Absent for the system's zone, where that has no name.
    pub timezone: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TurnDetail {
    #[serde(flatten)]
    pub summary: TurnSummary,
    /// What the turn was to answer, as it was received.
    pub messages: Vec<TurnMessage>,
    pub events: Vec<TimedEvent>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TurnMessage {
    pub time: Timestamp,
    /// Empty for a run of a schedule.
    pub sender: String,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Steer {
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskAction {
    pub name: String,
    pub action: Action,
}

/// Exactly one of `ids` and `all` is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSelection {
    pub ids: Vec<ItemId>,
    /// Every item that was set aside.
    pub all: bool,
    /// With `all`, also every item that waits. A retry always includes those.
    pub include_waiting: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct QueueChange {
    pub changed: Vec<ItemId>,
    pub unchanged: Vec<UnchangedItem>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnchangedItem {
    pub id: ItemId,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalAnswer {
    pub code: String,
    pub approve: bool,
    /// What the agent is told with a denial.
    #[serde(default)]
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unregister {
    pub group: Name,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connect {
    pub group: Name,
    pub scope: Option<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenTerminal {
    /// By default the admin group, or else the first.
    pub group: Option<Name>,
    /// A person is there, who is also shown what a group with no chats said while nobody was.
    #[serde(default)]
    pub interactive: bool,
    /// Whether the terminal gets [`TerminalEvent::Draft`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drafts: bool,
    /// Whether the terminal gets [`TerminalEvent::Missed`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TerminalMessage {
    /// As the terminal's [`Greeting`] gave it.
    pub chat: ChatId,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<TerminalFile>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TerminalFile {
    pub name: String,
    /// In base64.
    pub data: String,
}

/// The most bytes in all files of a terminal's message.
pub const MAX_TERMINAL_FILE_BYTES: usize = 50 << 20;
const MAX_TERMINAL_FILES: usize = 20;

/// Room for the files in base64, and for the text.
pub const MAX_TERMINAL_BODY_BYTES: usize = MAX_TERMINAL_FILE_BYTES / 2 * 3;

impl TerminalMessage {
    /// One with files needs no text.
    pub fn check(&self) -> ApiResult<()> {
        let bytes: usize = self.files.iter().map(|file| file.data.len() / 4 * 3).sum();
        // Base64 has up to two bytes of padding.
        if self.files.len() > MAX_TERMINAL_FILES
            || bytes > MAX_TERMINAL_FILE_BYTES + 2 * self.files.len()
        {
            return Err(ApiError::invalid(format!(
                "a message may have {MAX_TERMINAL_FILES} files, and {} MiB of them in all",
                MAX_TERMINAL_FILE_BYTES >> 20
            )));
        }
        if self.text.trim().is_empty() && !self.files.is_empty() {
            return Ok(());
        }
        check_message(&self.text)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub assistant: String,
    pub group: Name,
    pub chat: ChatId,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalEvent {
    /// The first event of each terminal.
    Opened(Greeting),
    Tool {
        name: String,
        summary: String,
    },
    /// The whole reply so far. It replaces the draft before it, and may be shorter or empty. `Say`
    /// and `Done` withdraw it.
    Draft(String),
    Say(String),
    /// A reply to an earlier terminal of this group, which closed before the reply came.
    Missed(String),
    /// A request for approval.
    Notice(String),
    /// The oldest message that was still open has been dealt with.
    Done {
        error: Option<String>,
    },
}

/// Checks a text that an operator wants to send to a group.
pub fn check_message(text: &str) -> ApiResult<()> {
    if text.trim().is_empty() {
        return Err(ApiError::invalid("the message is empty"));
    }
    if text.len() > MAX_TEXT {
        return Err(ApiError::invalid(format!(
            "the message is longer than the limit of {} KiB",
            MAX_TEXT >> 10
        )));
    }
    Ok(())
}

/// Give one of `matching` and `before`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Forget {
    pub matching: Option<String>,
    pub before: Option<Timestamp>,
    /// Without this, nothing is erased.
    pub confirmed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemoryOwner {
    /// With none, the memory is the one that all groups share.
    pub group: Option<Name>,
}

/// A memory file.
#[derive(Serialize, Deserialize)]
pub struct Memory {
    pub text: String,
    /// Newest first.
    pub versions: Vec<MemoryVersion>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RestoreMemory {
    pub group: Option<Name>,
    pub version: i64,
}

pub fn find_version(versions: &[MemoryVersion], id: i64) -> ApiResult<&MemoryVersion> {
    let found = versions.iter().find(|version| version.id == id);
    found.ok_or_else(|| {
        ApiError::not_found(format!(
            "this memory has no version {id}; `nonnaclaw memory versions` lists those that are kept"
        ))
    })
}
