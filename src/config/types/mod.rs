//! The config file's keys. The doc comments here become the schema's descriptions and the
//! reference in the docs. Every key is optional, so that any one layer is valid alone.

mod assert;
mod channel;
mod group;
mod scalar;
mod skill;

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{assert::*, channel::*, group::*, scalar::*, skill::*};
use crate::{domain::names::Name, wire::Api};

/// The configuration of a nonnaclaw daemon.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// More files, or globs of them, layered over this one in order.
    pub include: Vec<String>,
    pub assistant: Assistant,
    pub daemon: Daemon,
    pub sandbox: Sandbox,
    /// Language models. A group uses "default" unless it names another.
    pub models: BTreeMap<Name, Model>,
    /// MCP servers, and how to reach them.
    pub skills: BTreeMap<Name, Skill>,
    /// Named slices of skills. A scope is the only way for a group to reach a skill.
    pub scopes: BTreeMap<Name, Scope>,
    /// Settings that each declared group inherits.
    pub defaults: GroupSettings,
    /// The settings of groups that an admin registers from a chat. They do not inherit `defaults`.
    pub registration: GroupSettings,
    /// Chats that share an agent, a memory, a sandbox and a list of scopes.
    pub groups: BTreeMap<Name, Group>,
    /// Prompts that run for a group at set times.
    pub schedules: BTreeMap<Name, Schedule>,
    /// Policy tests. A config that breaks one is invalid, whichever layer broke it.
    pub asserts: BTreeMap<Name, Assert>,
}

/// Who the assistant is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Assistant {
    /// The assistant's name. The default trigger is "@" and this name.
    pub name: String,
    /// An IANA zone such as "Europe/Rome". Default: the system's.
    pub timezone: Option<String>,
}

impl Default for Assistant {
    fn default() -> Self {
        Self {
            name: "Nonna".into(),
            timezone: None,
        }
    }
}

/// The daemon itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Daemon {
    /// Holds the database, the groups' files and the skills' homes. A change needs a restart.
    /// Default: systemd's StateDirectory, else nonnaclaw/ in the XDG state directory.
    pub state_dir: Option<PathBuf>,
    /// An address such as "127.0.0.1:19700" that serves scopes to outside clients, /healthz and
    /// /metrics. Default: no port is open.
    pub listen: Option<SocketAddr>,
    /// Host names by which clients reach `listen`, besides localhost and IP addresses.
    pub allowed_hosts: Vec<String>,
    /// Web origins such as "https://app.example.org" that may call `listen`.
    pub allowed_origins: Vec<String>,
    /// A .env file that `{ env = … }` references read, after the real environment.
    pub env_file: Option<PathBuf>,
    /// Where `nonnaclaw lock` records tools. Default: nonnaclaw.lock beside the config.
    pub lock_file: Option<PathBuf>,
    /// How long handled messages, downloads and the audit trail are kept.
    pub retention: Span,
    /// How long a stopping daemon waits for turns and sends in flight.
    pub drain: Span,
    /// How long a call waits for approval. It always expires before its turn does.
    pub approval_timeout: Span,
}

impl Default for Daemon {
    fn default() -> Self {
        Self {
            state_dir: None,
            listen: None,
            allowed_hosts: vec![],
            allowed_origins: vec![],
            env_file: None,
            lock_file: None,
            retention: Span::secs(30 * 86_400),
            drain: Span::secs(20),
            approval_timeout: Span::secs(600),
        }
    }
}

/// The containers that agents run in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// The container runtime. A change needs a restart.
    pub runtime: Runtime,
    /// The runtime's API socket. A change needs a restart. Default: CONTAINER_HOST or DOCKER_HOST,
    /// then the usual places; with no Podman socket there, the daemon starts its own service.
    pub socket: Option<PathBuf>,
    /// The most sandboxes, and so turns, at one time.
    #[schemars(range(min = 1))]
    pub max_running: u32,
    /// How long an unused sandbox stays warm. It gives way at once to a group that needs its slot.
    pub idle: Span,
    /// Host paths mounted read-only in a group that has no `image`. Default: those that exist of
    /// /usr, /bin, /sbin, /lib, /lib64, /etc/alternatives, the CA certificates and the like.
    pub system_paths: Option<Vec<PathBuf>>,
    /// The directories on PATH in a group that has no `image`.
    pub path: Vec<PathBuf>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            runtime: Runtime::Podman,
            socket: None,
            max_running: 5,
            idle: Span::secs(1800),
            system_paths: None,
            path: ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]
                .map(Into::into)
                .into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    Podman,
    Docker,
}

/// A language model. Its address and key stay on the host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// The protocol: "anthropic", "openai" (any compatible server) or "ollama".
    pub api: Api,
    /// The server, as the vendor's SDK takes it, so with /v1 for "openai". Default: the vendor's,
    /// or http://127.0.0.1:11434 for "ollama".
    pub url: Option<String>,
    /// The model's name at that server. Required.
    pub model: Option<String>,
    /// The API key.
    pub key: Option<SecretRef>,
    /// A Claude OAuth token in place of `key`, for `engine = "claude-code"`.
    pub oauth_token: Option<SecretRef>,
    /// The context window. The conversation is compacted before it outgrows this.
    /// Default: 200,000 for "anthropic", 128,000 for "openai", 8,192 for "ollama".
    #[schemars(range(min = 1024))]
    pub context_tokens: Option<u32>,
    /// The longest single answer. Default: 8,192, and at most a quarter of the context window.
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u32>,
    /// Offer tools. A model that refuses them still chats, and the user is told.
    pub tools: bool,
    /// Show attached images. A model that refuses them gets only their paths.
    pub images: bool,
    /// Offer the provider's own search tool to groups whose `network` is "public".
    pub web_search: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            api: Api::default(),
            url: None,
            model: None,
            key: None,
            oauth_token: None,
            context_tokens: None,
            max_output_tokens: None,
            tools: true,
            images: true,
            web_search: true,
        }
    }
}
