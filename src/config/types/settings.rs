//! The keys of `[assistant]`, `[daemon]` and `[sandbox]`.

use std::{net::SocketAddr, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalar::Span;
use crate::domain::names::ChatId;

const SECONDS_PER_MINUTE: u64 = 60;
const SECONDS_PER_DAY: u64 = 86_400;

/// Who the assistant is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Assistant {
    /// The assistant's name. The default trigger is "@" and this name.
    pub name: String,
    /// An IANA zone such as "Europe/Rome". Default: the system's.
    pub timezone: Option<String>,
    /// The chat that is told when something needs the owner's attention, or false for none.
    /// Default: the first chat of the first admin group that has one.
    pub alerts: Option<Alerts>,
}

/// A chat as "skill:id", true for the default, or false for none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Alerts {
    Default(bool),
    Chat(ChatId),
}

impl Default for Assistant {
    fn default() -> Self {
        Self {
            name: "Nonna".into(),
            timezone: None,
            alerts: None,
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
            retention: Span::secs(30 * SECONDS_PER_DAY),
            drain: Span::secs(20),
            approval_timeout: Span::secs(10 * SECONDS_PER_MINUTE),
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
    /// How long a sandbox stays after a turn, before a fresh one takes its place. With `"0s"`, no
    /// sandbox runs between turns.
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
            idle: Span::secs(30 * SECONDS_PER_MINUTE),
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
