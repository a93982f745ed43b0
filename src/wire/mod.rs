//! What the host and a sandbox say to each other.
//!
//! The agent opens `GET /link/agent` on its group's socket and upgrades it to a stream of JSON
//! lines: [`Order`]s go in, [`Report`]s come out. The host believes nothing in a report beyond
//! what the group could say anyway.

pub mod cause;
pub mod disk;
pub mod fault;
pub mod json;
pub mod launch;
pub mod markup;
mod model;
pub mod network;
pub mod on_demand;
pub mod paths;
pub mod playbook;
pub mod text;
pub mod usage;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::model::{Api, Effort, Model};

/// The longest line on the link, and so the largest conversation.
pub const MAX_LINE: usize = 16 << 20;

/// The name of the link that carries orders and reports.
pub const AGENT_LINK: &str = "agent";

/// Set on a refusal by the model proxy that no retry can change, such as a spent budget.
pub const REFUSAL_HEADER: &str = "x-nonnaclaw-refusal";

/// The host tools that say something in a chat. After one of them, the model may well have nothing
/// more to say.
pub const SENDING_TOOLS: [&str; 2] = ["send_message", "send_file"];

/// The result of a call that was not run, because the model had a message to read first.
pub const READ_FIRST: &str = "Not run: a new message has come, and may change what is wanted. \
                              Read it, and then make this call again if it is still right.";

/// The key in a result's `_meta` which says that the call was allowed, but could not be made.
pub const NOT_MADE: &str = "nonnaclaw/not-made";

/// The longest text that the agent puts in a report, other than [`Report::End`]. It cuts a longer
/// one with [`text::keep_ends`].
pub const MAX_REPORTED_TEXT: usize = 256 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Run one turn. It is answered by any number of other reports, and then by [`Report::End`].
    Start(Box<Turn>),
    /// Give the running turn more messages. The model reads them at its next step, and calls that
    /// have not started are not run. [`Report::Steered`] confirms that it has read them. If no turn
    /// is running, they are dropped.
    Steer(Steer),
    /// End the running turn or gate, and the command that it waits for. It then ends with
    /// [`End::Cancelled`], unless it was just finishing. If nothing is running, this is dropped.
    Cancel,
    /// Run a schedule's gate with the shell. It is answered by [`Report::End`].
    Gate { command: String },
    /// Start an MCP server, and join it to new links. This is not answered, and may come at any
    /// time. The server is killed when the host closes them.
    Serve(Server),
    /// Open [`disk::LINK`], and report on it from now on.
    WatchDisk,
    /// Apply these limits to what starts from now on.
    LimitDisk(disk::DiskLimits),
    /// Kill all commands and background jobs, because the group has no room. The turn goes on.
    StopWriters,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Steer {
    /// Already escaped and framed.
    pub text: String,
    /// As [`Turn::files`].
    pub files: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// The system prompt as the engine gives it to the model, with the memory files.
    Instructions { text: String },
    /// What the model wrote in one step, beside its calls or as its answer.
    Text { text: String },
    /// The reply as far as it is written: the first `keep` bytes of the last draft, and then `text`.
    Draft { keep: usize, text: String },
    /// The model has called a tool that the engine runs or refuses by itself. A call that goes to
    /// the host is not reported, since the host records it.
    Call {
        /// Pairs the call with its result, within this turn.
        id: u32,
        tool: String,
        /// JSON, or whatever the model wrote in its place.
        arguments: String,
    },
    /// What the model was told about a reported call.
    Result {
        id: u32,
        output: String,
        failed: bool,
    },
    /// The oldest unconfirmed [`Order::Steer`] is now part of the conversation.
    Steered,
    /// Something that the engine did by itself and that explains the turn, such as a compaction.
    Note { text: String },
    /// A tool that the model is not offered, because its server refuses it.
    LeftOut(LeftOutTool),
    /// The text of one of [`Turn::unindexed_files`]. It is empty if the file has none.
    Attachment { path: String, text: String },
    /// The last report of a turn or a gate.
    End(End),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Done {
        /// All that the model wrote for the user. Empty means that there is nothing to say.
        reply: String,
        /// Things that the user should know, such as a cap that ended the turn.
        notices: Vec<String>,
        /// Replaces the stored conversation. Only the engine knows its shape.
        conversation: Box<RawValue>,
    },
    Cancelled {
        /// The conversation, with the request and the steps so far. It is absent for a gate, and
        /// if the engine had not begun.
        conversation: Option<Box<RawValue>>,
    },
    Failed {
        reason: String,
        blame: Blame,
    },
    /// `status` is absent when the gate was killed or could not start.
    Gate {
        status: Option<i32>,
        output: String,
    },
}

/// Whose fault it is that a turn has failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    /// No model answers, whatever it is asked.
    Model,
    /// The sandbox lacks something that every turn needs.
    Sandbox,
    /// The same messages would fail again.
    Messages,
    /// The same turn might succeed later.
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
    /// The group's MCP endpoint is `/mcp/{group}`.
    pub group: String,
    pub engine: Engine,
    /// The group's own model. The conversation is kept small enough for it.
    pub model: Model,
    /// The models to ask, in this order, while each is unavailable. There is at least one.
    pub models: Vec<Model>,
    /// Each of those failed when it was last asked, so one try at each is enough.
    pub in_outage: bool,
    /// The host's part of the system prompt. The engine adds the memory files.
    pub system: Vec<Section>,
    /// The new messages, already escaped and framed.
    pub prompt: String,
    /// The newest attachments, oldest first, as paths inside the sandbox.
    pub files: Vec<String>,
    /// The attachments whose text the host wants for `recall`.
    #[serde(default)]
    pub unindexed_files: Vec<String>,
    /// The messages for which `prompt` had no room. It names this file.
    pub left_out: Option<TextFile>,
    /// The group's scopes that grant tools. One with no tool in the list is down.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// What the last turn reported. Absent for a first or an isolated turn.
    pub conversation: Option<Box<RawValue>>,
    /// Archive `conversation` and start afresh.
    pub fresh: bool,
    /// The host will not keep this turn's conversation.
    pub isolated: bool,
    /// This is a run of a schedule, so nobody waits for an answer.
    pub scheduled: bool,
    pub web: Web,
    pub max_steps: u32,
    /// The engine ends the turn by itself in this time. Soon after, the host removes the sandbox.
    pub timeout_ms: u64,
}

/// A file for the agent to write in the sandbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct TextFile {
    pub path: String,
    pub text: String,
}

/// A part of the system prompt that can change by itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub text: String,
}

impl Section {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeftOutTool {
    pub tool: String,
    pub model: String,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    /// Connect the process to `/link/{link}`.
    pub link: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Server {
    /// The link that carries the server's error output.
    pub fn stderr_link(&self) -> String {
        format!("{}.stderr", self.link)
    }

    /// The link that carries [`launch::LaunchEvent`]s, each a line of JSON.
    pub fn events_link(&self) -> String {
        format!("{}.events", self.link)
    }
}

/// How much of the web the proxy on the socket lets through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Web {
    None,
    Some,
    Public,
}

/// The program that runs a group's turns inside its sandbox.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    #[default]
    Builtin,
    ClaudeCode,
}
