//! How the daemon is doing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{
    config::{live::ConfigStatus, types::Runtime},
    doctor::stranded::Stranded,
    domain::{
        money::Cost,
        names::{BridgeId, ChatId, Name},
    },
    mcp::oauth::LoginNeeded,
    packages::PackageStatus,
    store::{
        chats::ChatSummary,
        queue::{Item, ItemId, SetAside},
        usage::DailyUsage,
    },
    turn::{approval_request::ApprovalRequest, availability::Outage},
    wire::LeftOutTool,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// Every bridge has listed its tools and polled its chats, or has failed once.
    pub ready: bool,
    pub version: String,
    pub pid: u32,
    pub config: ConfigStatus,
    pub store: StoreStatus,
    pub sandbox: SandboxStatus,
    pub skills: BTreeMap<BridgeId, SkillStatus>,
    pub scopes: BTreeMap<Name, ScopeStatus>,
    /// The models whose last request failed, by their names in the config.
    pub unavailable_models: BTreeMap<String, Outage>,
    pub groups: BTreeMap<Name, GroupStatus>,
    pub queues: QueueStatus,
    pub stranded: Vec<Stranded>,
    pub approvals: Vec<ApprovalRequest>,
    pub undeclared_chats: Vec<ChatSummary>,
    pub usage: Vec<DailyUsage>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoreStatus {
    /// Why the last write failed, if none has worked since.
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SandboxStatus {
    pub runtime: Runtime,
    /// Absent until the runtime has answered, as is `rootless`.
    pub version: Option<String>,
    pub rootless: Option<bool>,
    /// The limits that the runtime cannot enforce.
    pub unenforced: Vec<String>,
    pub error: Option<String>,
    pub running: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SkillStatus {
    /// Absent for a skill that has services, but whose only servers are those of its scopes.
    #[serde(flatten)]
    pub server: Option<ProcessStatus>,
    /// Absent unless the server is running.
    #[serde(flatten)]
    pub session: Option<SessionStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login_needed: Option<LoginNeeded>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<String, ProcessStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<PackageStatus>,
    /// What its container was refused, each with the line that would allow it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessStatus {
    pub state: ProcessState,
    pub pid: Option<u32>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProcessState {
    Installing,
    Starting,
    Running,
    Failed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SessionStatus {
    pub failing_feeds: usize,
    pub tools: usize,
    /// The revision of MCP.
    pub protocol: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ScopeStatus {
    pub skill: Name,
    pub tools: Vec<String>,
    pub problems: Vec<String>,
    pub withheld_as_unpinned: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GroupStatus {
    pub state: GroupState,
    pub admin: bool,
    pub registered: bool,
    pub chats: Vec<ChatId>,
    pub container: Option<String>,
    /// How many messages have not been answered, those of a running turn included.
    pub waiting: u32,
    /// Why its last turn failed, while the messages of a failed turn still wait.
    pub error: Option<String>,
    /// The tools that its last turn did not offer, because a model's server refuses them.
    pub left_out_tools: Vec<LeftOutTool>,
    /// For each of its hooks whose secret cannot be read, the reason.
    pub hook_errors: BTreeMap<Name, String>,
    /// Why its files take too much room.
    pub disk_error: Option<String>,
    pub tokens_today: u64,
    pub daily_tokens: u64,
    pub cost_today: Cost,
    /// In dollars. It is absent where there is no limit.
    pub daily_cost: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GroupState {
    Idle,
    /// It has a sandbox, but no turn.
    Warm,
    Working,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueStatus {
    pub inbox: u32,
    pub outbox: u32,
    pub failing: Vec<FailingSend>,
    /// Those that cannot be transcribed now.
    pub voice_notes: Vec<Item>,
    pub set_aside: SetAsideStatus,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FailingSend {
    pub id: ItemId,
    pub chat: ChatId,
    pub attempts: u32,
    pub error: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SetAsideStatus {
    pub messages: Vec<SetAside>,
    pub replies: Vec<SetAside>,
}

impl ProcessStatus {
    /// Its error, unless that only says that this login is needed.
    pub fn error_besides(&self, login: Option<&LoginNeeded>) -> Option<&String> {
        let is_other = |error: &&String| login.is_none_or(|login| !error.contains(&login.command));
        self.error.as_ref().filter(is_other)
    }

    pub fn starting() -> Self {
        Self {
            state: ProcessState::Starting,
            pid: None,
            error: None,
        }
    }

    pub fn running(pid: Option<u32>) -> Self {
        Self {
            state: ProcessState::Running,
            pid,
            error: None,
        }
    }

    pub fn failed(error: String) -> Self {
        Self {
            state: ProcessState::Failed,
            pid: None,
            error: Some(error),
        }
    }
}
