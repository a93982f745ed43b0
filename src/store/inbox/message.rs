//! A message, in the form in which the inbox stores it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::names::{ChatId, Name};

#[derive(Debug, Clone)]
pub struct Message {
    pub group: Name,
    pub chat: ChatId,
    /// The schedule that this is a run of, or the hook that it is an event of.
    pub task: Option<String>,
    /// The sender's id on the chat's skill.
    pub sender: String,
    pub time: Timestamp,
    pub body: Body,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Body {
    pub text: String,
    /// The sender's display name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The service marks the sender as a program.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_from_bot: bool,
    /// Paths inside the sandbox.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// JSON for `$reply`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    /// The id on its service of the message, or of the one that it edits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// The message that this one replies to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<Quote>,
    /// Present in an edit. It is empty if the text before the edit is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub voice: Option<Voice>,
    /// A voice note that waited while later messages of its chat went ahead.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_overtaken: bool,
    /// The turn neither sees nor changes the group's conversation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub isolated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    /// Present in an event of a hook: what the owner wants done with `text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_prompt: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Quote {
    pub author: QuoteAuthor,
    /// Empty if it is not known.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuoteAuthor {
    Assistant,
    /// By their display name, or else their id.
    Sender(String),
    Unknown,
}

/// What became of a message's voice note.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Voice {
    /// The message's text ends with the transcript.
    Transcribed,
    NotTranscribed,
}
