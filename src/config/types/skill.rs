//! The keys of `[skills]` and `[scopes]`.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    channel::{Inbound, Outbound},
    group::Network,
    scalar::{SecretRef, Span, TextOrSecret},
};
use crate::{
    config::{network_entry::NAMED_HOSTS, package::Package},
    domain::names::Name,
    policy::{
        pin::PinTable,
        scope::{Ceiling, Rule},
    },
};

/// An MCP server. With `inbound` and `outbound` it is also a channel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Skill {
    /// False switches the skill off.
    pub enable: bool,
    /// The name that the skill had before. All that is stored under that name moves to this one.
    pub renamed_from: Option<Name>,
    /// A preset ("builtin:NAME"), or a directory that holds skill.toml or skill.json. Its keys lie
    /// under the ones written here.
    pub from: Option<String>,
    /// What the skill is, for people.
    pub description: Option<String>,
    /// A package that is installed for the skill. `command` is then one of its programs, and may be
    /// left out if it has only one, or one of its own name.
    pub package: Option<Package>,
    /// Limits on the versions of a PyPI package's dependencies, such as "mcp<2".
    pub constraints: Vec<String>,
    /// The server's program, which speaks MCP on stdio. Give this or `url`.
    pub command: Option<String>,
    /// Its arguments. "{state}" is the skill's private directory, which is also its HOME.
    pub args: Vec<String>,
    /// Its working directory. Default: the manifest's directory, else its HOME.
    pub cwd: Option<PathBuf>,
    /// Its variables, besides PATH, locale, zone, CA and proxy. "{state}" works here too.
    pub env: BTreeMap<String, TextOrSecret>,
    /// Variables that must be set in `env`, and only by reference.
    pub secrets: Vec<String>,
    /// Variables that are passed on as secrets if the daemon's environment or `daemon.env_file`
    /// has them, and left out if not.
    pub pass_env: Vec<String>,
    /// A remote server's address. Give this or `command`.
    pub url: Option<String>,
    /// Headers for `url`. A secret with no space in it is sent in Authorization as a bearer token.
    pub headers: BTreeMap<String, TextOrSecret>,
    /// How `nonnaclaw skill login` logs in to `url`. Most servers need none of it.
    pub oauth: Option<OAuth>,
    /// Where `command` runs: "container" is one of its own, "host" is unconfined, and "sandbox" is
    /// inside each group that uses it, with no secrets. Default: "container".
    pub place: Option<Place>,
    /// Host paths that its container sees, besides those that `args`, `env` and pins name.
    pub paths: Vec<SkillPath>,
    /// The hosts that its container reaches, written like a group's. An entry may hold
    /// "{env.NAME}" or "{env.NAME:-default}". "{urls}" is each host and port that its config names,
    /// and is added to a manifest's list. Default: `["*", "{urls}"]`.
    pub network: Option<Network>,
    /// A container image that the runtime already has. `command` and `cwd` are then in it, and
    /// default to the image's own. Default: the host's own tools.
    pub image: Option<String>,
    /// Its container's memory. Default: "2g".
    pub memory: Option<String>,
    /// How long one call may take.
    pub timeout: Span,
    /// How long the server may take to answer its handshake and list its tools.
    pub start_timeout: Span,
    /// Helper processes: started before the server, and supervised.
    pub services: BTreeMap<Name, Helper>,
    /// A log-in step that `nonnaclaw skill setup` runs in the terminal.
    pub setup: Option<Helper>,
    /// Lines on the standard output of a service or of `setup` after which it cannot work.
    pub fatal_lines: BTreeMap<Name, FatalLine>,
    /// The ceiling: if present, no scope reaches a tool that is not listed here.
    pub tools: Option<BTreeMap<String, Ceiling>>,
    /// Values that the jq filters read as `$vars`. A manifest leaves one empty to require it.
    pub vars: Map<String, Value>,
    /// The owner types from this account too. All that the assistant sends then starts with
    /// `outbound.prefix`, and no scope gets a tool that sends.
    pub shared_account: bool,
    /// How messages are read.
    pub inbound: Option<Inbound>,
    /// How messages are sent.
    pub outbound: Option<Outbound>,
}

impl Default for Skill {
    fn default() -> Self {
        Self {
            enable: true,
            renamed_from: None,
            from: None,
            description: None,
            package: None,
            constraints: vec![],
            command: None,
            args: vec![],
            cwd: None,
            env: BTreeMap::new(),
            secrets: vec![],
            pass_env: vec![],
            url: None,
            headers: BTreeMap::new(),
            oauth: None,
            place: None,
            paths: vec![],
            network: None,
            image: None,
            memory: None,
            timeout: Span::secs(120),
            start_timeout: Span::secs(60),
            services: BTreeMap::new(),
            setup: None,
            fatal_lines: BTreeMap::new(),
            tools: None,
            vars: Map::new(),
            shared_account: false,
            inbound: None,
            outbound: None,
        }
    }
}

impl Skill {
    /// The programs of a skill with a `url` run on the host, where the daemon can reach them.
    pub fn place(&self) -> Place {
        match self.place {
            Some(place) => place,
            None if self.url.is_some() => Place::Host,
            None => Place::Container,
        }
    }

    /// Whether its server or any service runs unconfined.
    pub fn runs_on_host(&self) -> bool {
        let has_service = self.services.values().any(|it| it.command.is_some());
        self.place() == Place::Host && (self.url.is_none() || has_service)
    }

    /// Whether `network` is written out, and does not follow from the skill's other keys.
    pub fn has_exact_network(&self) -> bool {
        match &self.network {
            Some(Network::Hosts(entries)) => !entries.iter().any(|entry| entry == NAMED_HOSTS),
            Some(Network::Level(_)) => true,
            None => false,
        }
    }

    /// Its `command` and its `cwd` are then in the image, and not on the host.
    pub fn runs_in_image(&self) -> bool {
        self.image.is_some() && self.place() == Place::Container
    }

    /// The value of `outbound.prefix`, if it is written.
    pub fn outbound_prefix(&self) -> Option<&str> {
        self.outbound.as_ref()?.prefix.as_deref()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Container,
    Host,
    Sandbox,
}

/// A host path that a skill's container sees, at the same path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillPath {
    /// The path on the host. It may start with "~".
    pub host: PathBuf,
    /// The skill may change it.
    #[serde(default)]
    pub write: bool,
}

/// The OAuth client and scopes of a remote server's login.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    /// A client that is registered at the provider, or the https URL of a client's metadata.
    /// Default: each login registers a client.
    pub client_id: Option<String>,
    /// That client's secret, if it has one.
    pub client_secret: Option<SecretRef>,
    /// The OAuth scopes to ask for. Default: those that the server names.
    pub scopes: Vec<String>,
}

/// Another program of a skill. It shares the skill's HOME and `env`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Helper {
    /// The program. Required.
    pub command: Option<String>,
    /// Its arguments. "{state}" is the skill's private directory.
    pub args: Vec<String>,
    /// Its working directory. Default: the skill's.
    pub cwd: Option<PathBuf>,
    /// Variables over the skill's.
    pub env: BTreeMap<String, TextOrSecret>,
    /// False keeps a service's standard output out of the log, for one that prints messages there.
    pub log_stdout: bool,
}

impl Default for Helper {
    fn default() -> Self {
        Self {
            command: None,
            args: vec![],
            cwd: None,
            env: BTreeMap::new(),
            log_stdout: true,
        }
    }
}

/// A line after which a program is stopped as failed. A service is then started again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FatalLine {
    /// A regular expression for the line. Required.
    pub pattern: String,
    /// The cause and the fix, which `status` and `skill setup` show. Required.
    pub advice: String,
}

/// A named slice of one skill: which tools, with which arguments pinned.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// False switches the scope off, in every group that lists it.
    pub enable: bool,
    /// The skill. Required.
    pub skill: Option<Name>,
    /// Tells the model what this scope is for.
    pub description: Option<String>,
    /// Tool names or globs.
    pub tools: Vec<String>,
    /// Fixed arguments, for each granted tool that takes them. "{chat}" is the turn's chat if that
    /// is on this skill, else the group's first chat there.
    pub pin: PinTable,
    /// Terms for single tools.
    pub rules: BTreeMap<String, Rule>,
    /// Resource URIs or globs that may be listed and read.
    pub resources: Vec<String>,
    /// Prompt names or globs that may be listed and fetched.
    pub prompts: Vec<String>,
    /// Variables over the skill's. With any, the scope runs its own server, in its own HOME.
    pub env: BTreeMap<String, TextOrSecret>,
    /// Headers over the skill's. With any, the scope has its own connection.
    pub headers: BTreeMap<String, TextOrSecret>,
    /// OAuth settings over the skill's. With this table, even an empty one, the scope has its own
    /// connection and its own login.
    pub oauth: Option<OAuth>,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            enable: true,
            skill: None,
            description: None,
            tools: vec![],
            pin: PinTable::new(),
            rules: BTreeMap::new(),
            resources: vec![],
            prompts: vec![],
            env: BTreeMap::new(),
            headers: BTreeMap::new(),
            oauth: None,
        }
    }
}
