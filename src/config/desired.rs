//! What should be running: the config with every name followed, every default filled in and every
//! path made absolute. It holds nothing that is switched off.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use url::Url;

pub use super::container::Limits;
use super::{
    container::SkillContainer,
    install::{InstallRequest, LockedPackages},
    rename::Rename,
    secret::Secret,
    types::{self, Alerts, Inbound, Outbound},
};
use crate::{
    domain::{
        failure::SpentBudget,
        money::Price,
        names::{BridgeId, ChatId, Name, ServiceId, TERMINAL, matches_pattern},
        owner::Owner,
    },
    policy::{
        address::Network,
        calendar::When,
        scope::{LockedTools, Policy},
    },
    wire::{self, Engine},
};

/// The lock file: each bridge's locked tools.
pub type Lock = BTreeMap<BridgeId, LockedTools>;

#[derive(Debug, Clone, PartialEq)]
pub struct Desired {
    pub settings: Arc<Settings>,
    /// Helper processes of the skills in use, by `skill/service`.
    pub services: BTreeMap<ServiceId, Arc<Process>>,
    /// The servers outside the groups that a channel or a group's scope uses.
    pub bridges: BTreeMap<BridgeId, Arc<Server>>,
    /// Every skill with `inbound` or `outbound`, even one with no declared chat, so that its chats
    /// can be discovered.
    pub channels: BTreeMap<Name, Arc<Channel>>,
    pub groups: BTreeMap<Name, Arc<Group>>,
    pub schedules: BTreeMap<Name, Arc<Schedule>>,
}

/// Everything that does not belong to a single skill, group or schedule.
#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub name: String,
    pub zone: TimeZone,
    pub alerts: Alerts,
    pub state_dir: PathBuf,
    pub listen: Option<SocketAddr>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub retention: Duration,
    pub drain: Duration,
    pub approval_timeout: Duration,
    pub sandbox: types::Sandbox,
    pub lock_file: PathBuf,
    /// Absent when there is no lock file.
    pub lock: Option<Lock>,
    pub locked_packages: LockedPackages,
    /// By skill. A [`Process`] does not name its version, so it goes on running while a new one is
    /// installed.
    pub packages: BTreeMap<Name, Arc<InstallRequest>>,
    /// What no mount may expose: config files, manifests, the .env and lock files, secret files.
    pub private_paths: Vec<PathBuf>,
    pub renames: Vec<Rename>,
    /// The groups and skills that are declared, but are switched off or run nothing on the host.
    pub dormant: BTreeSet<Owner>,
}

/// A variable's or a header's value.
#[derive(Debug, Clone, PartialEq)]
pub enum Text {
    Plain(String),
    Secret(Secret),
}

/// A program of a skill. `{state}` is already filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Process {
    /// Empty for the default program of its package or its image.
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, Text>,
    /// It is relative only in an image, where it starts from the image's working directory.
    pub cwd: PathBuf,
    /// `skills/NAME` in the state directory; `scopes/NAME` for a scope's own server.
    pub home: PathBuf,
    pub log_stdout: bool,
    pub fatal_lines: Vec<types::FatalLine>,
    /// Its skill, if that has a package in [`Settings::packages`].
    pub package_of: Option<Name>,
    /// Absent if it runs on the host. It is always absent in [`Scope::server`]; see
    /// [`Desired::bridges`].
    pub container: Option<Arc<SkillContainer>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub transport: Transport,
    pub timeout: Duration,
    pub start_timeout: Duration,
    /// The method from `inbound.notification`. A scope's own server has none.
    pub push_notification: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Transport {
    Stdio(Process),
    Http {
        url: Url,
        headers: BTreeMap<String, Text>,
        /// Absent if `headers` has `Authorization`.
        oauth: Option<OAuth>,
    },
    /// Runs in each group's sandbox, so it is never in [`Desired::bridges`].
    Sandbox {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
    },
}

/// How to log in to a remote server, should it ask for that.
#[derive(Debug, Clone, PartialEq)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scopes: Vec<String>,
}

/// A skill that carries chats. Its bridge has its name.
#[derive(Debug, Clone, PartialEq)]
pub struct Channel {
    pub inbound: Option<Inbound>,
    pub outbound: Option<Outbound>,
    /// Whether `inbound.args` uses `$chat`.
    pub polls_each_chat: bool,
    pub vars: Map<String, Value>,
    /// The text that starts every sent message. It is present if and only if the account is shared.
    pub prefix: Option<String>,
    /// The skill's HOME.
    pub home: PathBuf,
    /// `inbound.file_roots`, or else the HOME and the working directory.
    pub file_roots: Vec<PathBuf>,
    /// The declared chats, each with its group.
    pub chats: HashMap<ChatId, Name>,
}

/// All that one skill would run, whether or not anything uses it.
#[derive(Debug, Clone, PartialEq)]
pub struct Skill {
    /// Its keys, with every layer merged.
    pub keys: types::Skill,
    pub server: Arc<Server>,
    pub channel: Option<Channel>,
    /// By `skill/service`.
    pub services: BTreeMap<ServiceId, Arc<Process>>,
    pub setup: Option<Process>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Scope {
    pub skill: Name,
    pub bridge: BridgeId,
    pub server: Arc<Server>,
    pub description: Option<String>,
    pub policy: Policy,
    pub resources: Vec<String>,
    pub prompts: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    pub url: Url,
    /// The API key, or the OAuth token when `for_sandbox.oauth`.
    pub key: Option<Secret>,
    /// What a sandbox may know of the model.
    pub for_sandbox: wire::Model,
    /// Asked in this order while the model is unavailable. These have no fallbacks of their own.
    pub fallbacks: Vec<Arc<Model>>,
    /// Absent if it is not known.
    pub price: Option<Price>,
    /// Merged into each request.
    pub extra: Map<String, Value>,
    pub silence_timeout: Duration,
}

/// A server that turns voice notes into text.
#[derive(Debug, Clone, PartialEq)]
pub struct Transcriber {
    pub url: Url,
    pub model: String,
    pub key: Option<Secret>,
    /// In dollars. Absent if it is not known.
    pub price_per_minute: Option<f64>,
    pub extra: BTreeMap<String, String>,
    /// It comes from `[transcription]`, and not from the group's own model.
    pub is_declared: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Group {
    pub name: Name,
    pub admin: bool,
    /// This is a copy of an admin group without its admin rights, for the turn of a hook.
    pub is_demoted: bool,
    /// Whether it was added from an admin chat, and not declared in the config.
    pub registered: bool,
    pub chats: Vec<ChatId>,
    /// Absent when anyone may start a turn.
    pub senders: Option<Vec<ChatId>>,
    /// Absent when every message starts a turn.
    pub trigger: Option<String>,
    pub follow_up: Option<Duration>,
    pub token: Option<Secret>,
    pub hooks: BTreeMap<Name, Hook>,
    /// Absent in a group that only serves scopes to outside clients.
    pub model: Option<Arc<Model>>,
    /// Absent in a group that cannot hear voice notes.
    pub transcriber: Option<Arc<Transcriber>>,
    pub engine: Engine,
    pub instructions: Option<String>,
    /// Sorted by name.
    pub playbooks: Vec<Playbook>,
    pub scopes: BTreeMap<Name, Arc<Scope>>,
    pub network: Network,
    pub mounts: Vec<Mount>,
    pub image: Option<String>,
    pub limits: Limits,
    /// The most that its workspace and its `HOME` may hold together.
    pub disk_bytes: u64,
    pub daily_tokens: u64,
    /// In dollars.
    pub daily_cost: Option<f64>,
    pub max_steps: u32,
    pub turn_timeout: Duration,
}

/// An address at which another program reports events.
#[derive(Debug, Clone, PartialEq)]
pub struct Hook {
    /// The bearer token, or the key of the signature.
    pub secret: Secret,
    /// Present if requests are signed.
    pub signature_header: Option<String>,
    pub prompt: String,
    pub map: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    /// Absolute, with its symlinks still in it.
    pub host: PathBuf,
    pub name: String,
    pub write: bool,
}

/// A folder with a SKILL.md.
#[derive(Debug, Clone, PartialEq)]
pub struct Playbook {
    /// It has the name that the SKILL.md gives.
    pub mount: Mount,
    /// Changes with the text of the SKILL.md.
    pub digest: u64,
    /// The folder's device and inode. A sandbox would go on seeing a folder that has been replaced.
    pub inode: Option<(u64, u64)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Schedule {
    pub group: Name,
    pub when: When,
    pub zone: TimeZone,
    pub prompt: String,
    /// `prompt` is sent to the chat as it is, with no model.
    pub is_reminder: bool,
    pub isolated: bool,
    /// Absent for the group's first chat.
    pub chat: Option<ChatId>,
    pub catch_up: bool,
    pub gate: Option<String>,
    /// Absent for the group's own.
    pub model: Option<Arc<Model>>,
}

impl Text {
    fn secret(&self) -> Option<&Secret> {
        match self {
            Self::Secret(secret) => Some(secret),
            Self::Plain(_) => None,
        }
    }

    /// The value, or why it could not be read.
    pub fn expose(&self) -> Result<&str, String> {
        match self {
            Self::Plain(text) => Ok(text),
            Self::Secret(secret) => secret.expose(),
        }
    }
}

impl Transport {
    /// The secrets in its variables, headers or `oauth`. A server in a sandbox has none.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let table = match self {
            Self::Stdio(process) => Some(&process.env),
            Self::Http { headers, .. } => Some(headers),
            Self::Sandbox { .. } => None,
        };
        let oauth = match self {
            Self::Http { oauth, .. } => oauth.as_ref(),
            Self::Stdio(_) | Self::Sandbox { .. } => None,
        };
        table
            .into_iter()
            .flat_map(BTreeMap::values)
            .filter_map(Text::secret)
            .chain(oauth.and_then(|oauth| oauth.client_secret.as_ref()))
    }
}

impl Server {
    pub fn process(&self) -> Option<&Process> {
        match &self.transport {
            Transport::Stdio(process) => Some(process),
            Transport::Http { .. } | Transport::Sandbox { .. } => None,
        }
    }
}

impl Process {
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.env.values().filter_map(Text::secret)
    }
}

impl Scope {
    /// Whether `lock` has no tool that fits a name or a glob of this scope.
    pub fn is_withheld_by(&self, lock: &Lock, tool: &str) -> bool {
        let mut locked = lock.get(&self.bridge).into_iter().flat_map(BTreeMap::keys);
        !self.runs_in_sandbox() && !locked.any(|name| matches_pattern(tool, name))
    }

    pub fn runs_in_sandbox(&self) -> bool {
        matches!(self.server.transport, Transport::Sandbox { .. })
    }
}

impl Channel {
    /// Where the host puts its copies of the files that it sends.
    pub fn outgoing_dir(&self) -> PathBuf {
        self.home.join("outgoing")
    }
}

impl Model {
    /// The model, and then its fallbacks.
    pub fn with_fallbacks(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        [self].into_iter().chain(&self.fallbacks)
    }
}

impl Group {
    /// Whether the group may speak in `chat`: one of its own, or a terminal.
    pub fn speaks_in(&self, chat: &ChatId) -> bool {
        chat.is_terminal() || self.chats.contains(chat)
    }

    /// Whether `sender` may start a turn.
    pub fn may_start(&self, sender: &ChatId) -> bool {
        self.senders
            .as_ref()
            .is_none_or(|senders| senders.contains(sender))
    }

    /// The copy of the group that runs the turn of a hook.
    pub fn without_admin_rights(&self) -> Arc<Self> {
        Arc::new(Self {
            admin: false,
            is_demoted: self.admin || self.is_demoted,
            ..self.clone()
        })
    }

    /// The limit, if any, that a day's use has reached.
    pub fn spent_budget(&self, tokens: u64, dollars: f64) -> Option<SpentBudget> {
        if tokens >= self.daily_tokens {
            return Some(SpentBudget::Tokens);
        }
        let is_spent = self.daily_cost.is_some_and(|limit| dollars >= limit);
        is_spent.then_some(SpentBudget::Cost)
    }

    /// The chat for messages that are not a reply, such as those of a schedule.
    pub fn home_chat(&self) -> ChatId {
        match self.chats.first() {
            Some(chat) => chat.clone(),
            None => ChatId::new(TERMINAL, &self.name),
        }
    }
}

impl Desired {
    /// The scopes that any group has.
    pub fn scopes(&self) -> BTreeMap<&Name, &Arc<Scope>> {
        self.groups
            .values()
            .flat_map(|group| &group.scopes)
            .collect()
    }

    /// These settings with nothing running. Start-up applies the diff from this.
    pub fn empty(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            services: BTreeMap::new(),
            bridges: BTreeMap::new(),
            channels: BTreeMap::new(),
            groups: BTreeMap::new(),
            schedules: BTreeMap::new(),
        }
    }

    /// The chat that is told when something needs the owner's attention.
    pub fn alerts_chat(&self) -> Option<&ChatId> {
        match &self.settings.alerts {
            Alerts::Chat(chat) => Some(chat),
            Alerts::Default(false) => None,
            Alerts::Default(true) => {
                let mut admins = self.groups.values().filter(|group| group.admin);
                admins.find_map(|group| group.chats.first())
            }
        }
    }

    /// Whether this is one of the groups, or a skill with a server on the host.
    pub fn runs(&self, owner: &Owner) -> bool {
        match owner {
            Owner::Group(name) => self.groups.contains_key(name),
            Owner::Skill(name) => self.bridges.keys().any(|id| id.skill() == &**name),
        }
    }

    /// Whether the config has this group or skill, even if it is switched off.
    pub fn declares(&self, owner: &Owner) -> bool {
        self.runs(owner) || self.settings.dormant.contains(owner)
    }

    /// The group that a chat is declared in.
    pub fn group_of(&self, chat: &ChatId) -> Option<&Arc<Group>> {
        let channel = self.channels.get(chat.skill())?;
        let group_name = channel.chats.get(chat)?;
        self.groups.get(group_name)
    }

    pub fn group_of_hook(&self, hook: &str) -> Option<&Arc<Group>> {
        let mut groups = self.groups.values();
        groups.find(|group| group.hooks.contains_key(hook))
    }

    /// Every program of a skill that runs outside the groups, with its bridge's or service's id.
    pub fn processes(&self) -> impl Iterator<Item = (&str, &Process)> {
        let servers = self
            .bridges
            .iter()
            .filter_map(|(id, server)| Some((&**id, server.process()?)));
        let services = self
            .services
            .iter()
            .map(|(id, process)| (&**id, process.as_ref()));
        servers.chain(services)
    }

    /// Every model that a group or a schedule may ask, some more than once.
    pub fn models(&self) -> impl Iterator<Item = &Arc<Model>> {
        let of_groups = self.groups.values().map(|group| &group.model);
        let of_schedules = self.schedules.values().map(|schedule| &schedule.model);
        of_groups
            .chain(of_schedules)
            .flatten()
            .flat_map(Model::with_fallbacks)
    }

    /// Every server that may hear a voice note, some more than once.
    pub fn transcribers(&self) -> impl Iterator<Item = &Arc<Transcriber>> {
        self.groups.values().flat_map(|group| &group.transcriber)
    }

    /// How messages are sent to a chat.
    pub fn outbound_of(&self, chat: &ChatId) -> Option<&Outbound> {
        self.channels.get(chat.skill())?.outbound.as_ref()
    }

    /// The model that is asked first in a turn of `group`. `task` is the schedule or the task that
    /// started the turn, if any.
    pub fn model_for<'a>(&'a self, group: &'a Group, task: Option<&str>) -> Option<&'a Arc<Model>> {
        let schedule = task.and_then(|task| self.schedules.get(task));
        schedule
            .filter(|schedule| schedule.group == group.name)
            .and_then(|schedule| schedule.model.as_ref())
            .or(group.model.as_ref())
    }

    /// The keys of language models and of transcription.
    pub fn model_keys(&self) -> impl Iterator<Item = &Secret> {
        let of_models = self.models().flat_map(|model| &model.key);
        of_models.chain(self.transcribers().flat_map(|server| &server.key))
    }

    /// Every secret in use, some more than once.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let server_secrets = self
            .bridges
            .values()
            .flat_map(|server| server.transport.secrets());
        let service_secrets = self.services.values().flat_map(|process| process.secrets());
        let tokens = self
            .groups
            .values()
            .filter_map(|group| group.token.as_ref());
        let hooks = self.groups.values().flat_map(|group| group.hooks.values());
        server_secrets
            .chain(hooks.map(|hook| &hook.secret))
            .chain(service_secrets)
            .chain(self.model_keys())
            .chain(tokens)
    }
}
