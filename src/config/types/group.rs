//! The keys of `[groups]`, `[defaults]`, `[registration]` and `[schedules]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalar::{SecretRef, Span};
use crate::{
    domain::names::{ChatId, Name},
    wire::Engine,
};

/// One or more chats that share an agent, a memory, a sandbox and a list of scopes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Group {
    /// False switches the group off. Its data stays.
    pub enable: bool,
    /// The name that the group had before. All that is stored under that name moves to this one.
    pub renamed_from: Option<Name>,
    /// The group may act for other groups, register new ones, approve calls and write the global
    /// memory. With `chats` it needs `senders`, and everyone else's text is dropped.
    pub admin: bool,
    /// Its chats, each as "skill:id". With none, it is reached from the terminal.
    pub chats: Vec<ChatId>,
    /// A bearer token that opens /mcp/GROUP on `daemon.listen`.
    pub token: Option<SecretRef>,
    #[serde(flatten)]
    pub settings: GroupSettings,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            enable: true,
            renamed_from: None,
            admin: false,
            chats: vec![],
            token: None,
            settings: GroupSettings::default(),
        }
    }
}

/// The settings of a group that can be inherited.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct GroupSettings {
    /// The model. Default: "default".
    pub model: Option<Name>,
    /// "builtin", or "claude-code" for the `claude` program in the sandbox. Default: "builtin".
    pub engine: Option<Engine>,
    /// The scopes that the agent may use. Default: none.
    pub scopes: Option<Vec<Name>>,
    /// The word that starts a turn, or false for every message. Other messages are kept as context.
    /// Default: "@" and the assistant's name.
    pub trigger: Option<Trigger>,
    /// Who may start a turn, each as "skill:id". An empty list means nobody. Default: anyone.
    pub senders: Option<Vec<ChatId>>,
    /// How long someone who was just answered may go on without the trigger. Default: not at all.
    pub follow_up: Option<Span>,
    /// False keeps voice notes from being sent anywhere to be transcribed. Default: true.
    pub transcribe: Option<bool>,
    /// Added to the system prompt: a text, or { file = "PATH" }.
    pub instructions: Option<Instructions>,
    /// Agent Skills: folders with a SKILL.md, or globs such as "playbooks/*". The agent can read them
    /// under /workspace/playbooks. Default: none.
    pub playbooks: Option<Vec<PathBuf>>,
    /// The web: "none", "public", or a list such as ["*.example.org", "nas:8080"]. A private address
    /// needs its exact host and port. Default: "none".
    pub network: Option<Network>,
    /// Host directories under /workspace/extra. Default: none.
    pub mounts: Option<Vec<Mount>>,
    /// A container image that the runtime already has. Default: the host's own tools.
    pub image: Option<String>,
    /// The sandbox's memory, such as "512m" or "2g". Default: "2g".
    pub memory: Option<String>,
    /// The most that the group's workspace and its agent's HOME may hold together, such as "500m",
    /// and at least "16m". An admin group's includes the global memory. Default: "5g".
    pub disk: Option<String>,
    /// The sandbox's share of CPU, in cores. Default: no limit.
    pub cpus: Option<f64>,
    /// The most processes and threads in the sandbox. Default: 1024.
    #[schemars(range(min = 16))]
    pub pids: Option<u32>,
    /// The most model tokens in a day, read and written. Default: 20,000,000.
    pub daily_tokens: Option<u64>,
    /// The most that model calls may cost in a day, in dollars. Default: no limit.
    #[schemars(range(min = 0))]
    pub daily_cost: Option<f64>,
    /// The most model calls in a turn. Default: 50.
    #[schemars(range(min = 1))]
    pub max_steps: Option<u32>,
    /// The longest turn. Default: "15m".
    pub turn_timeout: Option<Span>,
}

/// A text, or the file that holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Instructions {
    Text(String),
    File(InstructionsFile),
}

/// Instructions that are kept in a file of their own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InstructionsFile {
    /// A text file. An edit to it reloads the config.
    pub file: PathBuf,
}

/// A word, true for the default word, or false for none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Trigger {
    Default(bool),
    Word(String),
}

/// "none", "public", or a list of host patterns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Network {
    Level(NetworkLevel),
    Hosts(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkLevel {
    None,
    Public,
}

/// A host directory that the agent can see.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// The path on the host. It may start with "~".
    pub host: PathBuf,
    /// Its name under /workspace/extra. Default: the last part of `host`.
    pub name: Option<Name>,
    /// The agent may change it.
    #[serde(default)]
    pub write: bool,
}

/// A prompt or a reminder for a group, at set times. Give one of `cron`, `every` and `at`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    /// False switches the schedule off.
    pub enable: bool,
    /// The group that runs it. Required.
    pub group: Option<Name>,
    /// A crontab line such as "0 8 * * 1-5", or "@daily" and the like.
    pub cron: Option<String>,
    /// A period such as "2h".
    pub every: Option<String>,
    /// One time: "2027-03-01T15:30" in the schedule's zone, or RFC 3339.
    pub at: Option<String>,
    /// An IANA zone. Default: the assistant's.
    pub timezone: Option<String>,
    /// What the agent is asked. Give this or `text`.
    pub prompt: String,
    /// A reminder that is sent as it is. It needs no model, so it is on time in an outage.
    pub text: Option<String>,
    /// "group" continues the group's conversation; "isolated" starts with only its memory.
    pub context: Context,
    /// Where the reply goes. Default: the group's first chat.
    pub chat: Option<ChatId>,
    /// After downtime, run once for all that was missed. False skips it.
    pub catch_up: bool,
    /// A shell command that runs in the sandbox first. Exit status 0 calls the model, and gives it
    /// the output; 1 means that there is nothing to do; any other is a failure.
    pub gate: Option<String>,
    /// The model that runs it. Default: the group's.
    pub model: Option<Name>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self {
            enable: true,
            group: None,
            cron: None,
            every: None,
            at: None,
            timezone: None,
            prompt: String::new(),
            text: None,
            context: Context::Group,
            chat: None,
            catch_up: true,
            gate: None,
            model: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Context {
    Group,
    Isolated,
}
