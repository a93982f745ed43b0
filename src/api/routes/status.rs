//! Gathers the [`Status`].

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use axum::{Json, Router, extract::State, routing::get};

use crate::{
    api::{
        error::ApiResult,
        paths,
        status::{
            FailingSend, GroupState, GroupStatus, ProcessState, ProcessStatus, QueueStatus,
            SandboxStatus, ScopeStatus, SessionStatus, SetAsideStatus, SkillStatus, Status,
            StoreStatus,
        },
    },
    channel::registry::Channels,
    config::{
        desired::{Desired, Group},
        live::{ConfigStatus, Reloader},
    },
    doctor::stranded::{self, Stranded},
    domain::{
        hints::Hints,
        names::{BridgeId, Name},
    },
    mcp::{BridgeState, CurrentSnapshot, Snapshot, service::ServiceState, services::Services},
    packages::Packages,
    sandbox::{Runtime, pool::Pool},
    store::{Db, Store, chats::ChatSummary, queue::ItemId, usage::DailyUsage},
    tools::SandboxServers,
    turn::{
        active::ActiveTurns,
        approvals::Approvals,
        availability::{Availability, Outage},
    },
};

/// The undeclared chats are picked from this many of the most recent chats.
const MAX_CHATS_READ: u32 = 2000;
const MAX_UNDECLARED_CHATS: usize = 100;

/// Every part that has something to say about how the daemon is doing.
pub struct StatusApi {
    pub current: CurrentSnapshot,
    pub sandbox_servers: Arc<SandboxServers>,
    pub reloader: Reloader,
    pub store: Store,
    pub runtime: Arc<Runtime>,
    pub pool: Arc<Pool>,
    pub turns: Arc<ActiveTurns>,
    pub availability: Arc<Availability>,
    pub approvals: Arc<Approvals>,
    pub channels: Arc<Channels>,
    pub services: Arc<Services>,
    pub hints: Hints,
    pub packages: Arc<Packages>,
}

/// The store's part of the status, read in one transaction.
struct Stored {
    queues: QueueStatus,
    stranded: Vec<Stranded>,
    waiting: HashMap<Name, u32>,
    groups_with_failed_messages: HashSet<String>,
    usage_today: HashMap<Name, DailyUsage>,
    usage: Vec<DailyUsage>,
    undeclared_chats: Vec<ChatSummary>,
    finished_schedules: Vec<String>,
}

async fn status(State(api): State<Arc<StatusApi>>) -> ApiResult<Json<Status>> {
    Ok(Json(api.gather().await?))
}

impl StatusApi {
    pub fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route(paths::STATUS, get(status))
            .with_state(self)
    }

    pub async fn gather(&self) -> Result<Status> {
        let desired = self.current.borrow().desired.clone();
        let stored = self.store.run(move |db| read_store(db, &desired)).await?;
        let snapshot = self.current.borrow();
        let groups = snapshot.desired.groups.iter();
        let groups: BTreeMap<_, _> = groups
            .map(|(name, group)| (name.clone(), self.group(group, &stored)))
            .collect();
        let skills = self.skills(&snapshot);
        Ok(Status {
            ready: skills
                .iter()
                .all(|(id, skill)| self.is_ready(&snapshot.desired, id, skill)),
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            config: self.config(&stored.finished_schedules),
            store: StoreStatus {
                error: self.store.fault(),
            },
            sandbox: self.sandbox(
                groups
                    .values()
                    .filter(|group| group.container.is_some())
                    .count(),
            ),
            skills,
            scopes: scopes(&snapshot),
            unavailable_models: self.outages(&snapshot.desired),
            groups,
            queues: stored.queues,
            stranded: stored.stranded,
            approvals: self.approvals.waiting(),
            undeclared_chats: stored.undeclared_chats,
            usage: stored.usage,
        })
    }

    /// A config gets a warning for each `at` in the past. One that has run needs no attention.
    fn config(&self, finished_schedules: &[String]) -> ConfigStatus {
        let mut status = self.reloader.status();
        for name in finished_schedules {
            let key = format!(" schedules.{name}.at: ");
            status.warnings.retain(|warning| !warning.contains(&key));
        }
        status
    }

    fn group(&self, group: &Group, stored: &Stored) -> GroupStatus {
        let name = &group.name;
        let sandbox = self.pool.started(name);
        let state = match (self.turns.of_group(name), &sandbox) {
            (Some(_), _) => GroupState::Working,
            (None, Some(_)) => GroupState::Warm,
            (None, None) => GroupState::Idle,
        };
        let today = stored.usage_today.get(name);
        let is_failing = stored.groups_with_failed_messages.contains(&**name);
        GroupStatus {
            state,
            admin: group.admin,
            registered: group.registered,
            chats: group.chats.clone(),
            container: sandbox.map(|sandbox| sandbox.container().into()),
            waiting: stored.waiting.get(name).copied().unwrap_or(0),
            error: self.turns.last_error(name).filter(|_| is_failing),
            left_out_tools: self.turns.left_out(name),
            hook_errors: hook_errors(group),
            disk_error: self.pool.disk_problem(name),
            tokens_today: today.map_or(0, |usage| usage.input + usage.output),
            daily_tokens: group.daily_tokens,
            cost_today: today.map(|usage| usage.cost).unwrap_or_default(),
            daily_cost: group.daily_cost,
        }
    }

    fn outages(&self, desired: &Desired) -> BTreeMap<String, Outage> {
        let outages = desired.models().filter_map(|model| {
            Some((
                model.for_sandbox.id.clone(),
                self.availability.outage(model)?,
            ))
        });
        outages.collect()
    }

    fn sandbox(&self, running: usize) -> SandboxStatus {
        let (info, error) = self.runtime.health();
        SandboxStatus {
            runtime: self.runtime.kind,
            version: info.map(|info| info.version.clone()),
            rootless: info.map(|info| info.rootless),
            unenforced: info
                .into_iter()
                .flat_map(|info| info.unenforced())
                .map(Into::into)
                .collect(),
            error,
            running,
        }
    }

    fn skills(&self, snapshot: &Snapshot) -> BTreeMap<BridgeId, SkillStatus> {
        let mut skills = BTreeMap::new();
        for (id, bridge) in &snapshot.bridges {
            let skill = SkillStatus {
                login_needed: bridge.login_needed(),
                ..self.server(id, bridge.state())
            };
            skills.insert(id.clone(), skill);
        }
        for (id, reason) in self.sandbox_servers.failures(&snapshot.desired) {
            skills.insert(id.clone(), self.server(&id, BridgeState::Failed(reason)));
        }
        for (id, state) in self.services.states() {
            let process = match state {
                ServiceState::Starting => ProcessStatus::starting(),
                ServiceState::Running(pid) => ProcessStatus::running(pid),
                ServiceState::Failed(error) => ProcessStatus::failed(error),
            };
            let skill = skills.entry(BridgeId::of_skill(id.skill())).or_default();
            skill.services.insert(id.service().into(), process);
        }
        // A scope's own server shares its skill's hints, which are listed once.
        let mut listed = HashSet::new();
        for (id, skill) in &mut skills {
            if listed.insert(id.skill()) {
                skill.hints = self.hints.of(id.skill());
                skill.package = self.packages.status(id.skill());
            }
            let package = self.packages.status(id.skill());
            if package.is_some_and(|package| package.running.is_none()) {
                let processes = skill.server.iter_mut().chain(skill.services.values_mut());
                for process in processes.filter(|each| each.state == ProcessState::Starting) {
                    process.state = ProcessState::Installing;
                }
            }
        }
        skills
    }

    fn server(&self, id: &BridgeId, state: BridgeState) -> SkillStatus {
        let without_session = |process| SkillStatus {
            server: Some(process),
            ..SkillStatus::default()
        };
        let session = match state {
            BridgeState::Starting | BridgeState::Stopped => {
                return without_session(ProcessStatus::starting());
            }
            BridgeState::Failed(error) => return without_session(ProcessStatus::failed(error)),
            BridgeState::Ready(session) => session,
        };
        let feed_errors = self
            .channels
            .health(id)
            .map(|health| health.errors)
            .unwrap_or_default();
        SkillStatus {
            server: Some(ProcessStatus {
                error: feed_errors.first().cloned(),
                ..ProcessStatus::running(session.pid)
            }),
            session: Some(SessionStatus {
                failing_feeds: feed_errors.len(),
                tools: session.tools().len(),
                protocol: session.protocol.as_str().into(),
            }),
            ..SkillStatus::default()
        }
    }

    /// A server is ready once it has failed, or is running and has had its chats polled.
    fn is_ready(&self, desired: &Desired, id: &BridgeId, skill: &SkillStatus) -> bool {
        match skill.server.as_ref().map(|server| server.state) {
            None | Some(ProcessState::Failed) => true,
            Some(ProcessState::Installing | ProcessState::Starting) => false,
            Some(ProcessState::Running) => match self.channels.health(id) {
                Some(health) => health.ready,
                None => !desired.channels.contains_key(&**id),
            },
        }
    }
}

fn hook_errors(group: &Group) -> BTreeMap<Name, String> {
    let hooks = group.hooks.iter();
    let errors = hooks.filter_map(|(name, hook)| Some((name.clone(), hook.secret.expose().err()?)));
    errors.collect()
}

fn read_store(db: &Db, desired: &Desired) -> Result<Stored> {
    let mut failing = Vec::new();
    for skill in desired.channels.keys() {
        for head in db.outbox_heads(skill)? {
            if let Some(error) = head.error {
                failing.push(FailingSend {
                    id: ItemId::Reply(head.id),
                    chat: head.chat,
                    attempts: head.attempts,
                    error,
                });
            }
        }
    }
    let waiting = db.inbox_depths()?;
    let usage = db.recent_usage()?;
    let today = db.today(&desired.settings.zone);
    let of_today = usage.iter().filter(|usage| usage.day == today);
    let chats = db.list_chats(MAX_CHATS_READ)?.into_iter();
    let undeclared = chats.filter(|chat| !chat.declared && chat.last_message.is_some());
    Ok(Stored {
        queues: QueueStatus {
            inbox: waiting.values().sum::<u32>() + db.count_incomplete()?,
            outbox: db.outbox_depth(None)?,
            failing,
            voice_notes: db.waiting_voice_notes()?,
            set_aside: SetAsideStatus {
                messages: db.set_aside_messages()?,
                replies: db.set_aside_replies()?,
            },
        },
        stranded: stranded::find(db, desired)?,
        waiting,
        groups_with_failed_messages: db.groups_with_failed_messages()?,
        usage_today: of_today
            .map(|usage| (usage.group.clone(), usage.clone()))
            .collect(),
        usage,
        undeclared_chats: undeclared.take(MAX_UNDECLARED_CHATS).collect(),
        finished_schedules: db.finished_schedules()?,
    })
}

fn scopes(snapshot: &Snapshot) -> BTreeMap<Name, ScopeStatus> {
    let mut statuses = BTreeMap::new();
    for (name, scope) in snapshot.desired.scopes() {
        let grants = match snapshot
            .bridges
            .get(&scope.bridge)
            .map(|bridge| bridge.state())
        {
            Some(BridgeState::Ready(session)) => {
                session.grants(name, scope, &snapshot.desired.settings)
            }
            _ => Arc::default(),
        };
        let status = ScopeStatus {
            skill: scope.skill.clone(),
            tools: grants.tools.keys().cloned().collect(),
            problems: grants.problems.clone(),
            withheld_as_unpinned: grants.unpinned.clone(),
        };
        statuses.insert(name.clone(), status);
    }
    statuses
}
