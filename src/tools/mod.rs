//! The one door for a tool call, however it arrived: scope, approval, journal, audit.

pub mod approval;
mod host_tools;
mod listing;
mod relay;

use std::{
    collections::HashMap,
    fmt::Display,
    sync::{Arc, LazyLock, Mutex},
};

use futures::FutureExt;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, oneshot};

use self::{approval::Approvals, host_tools::HostTool};
use crate::{
    config::desired::{Group, Scope, Settings},
    domain::{
        audit::AuditKind,
        ids::digest,
        names::{ChatId, Name},
        sync::lock,
        text::clip,
    },
    mcp::{Bridge, CallError, Current, Json, Progress, Session},
    policy::scope::Grants,
    store::Store,
    turn::{Groups, Turn},
};

/// A group's further calls wait their turn.
const CALLS_AT_ONCE: usize = 32;

/// Joins a scope's name to its tool's.
const SEPARATOR: &str = "__";

/// What only the daemon can do, asked for by message.
pub enum Ask {
    /// Adds a registered group with these chats, or with none removes it.
    Register {
        name: Name,
        chats: Option<Vec<ChatId>>,
        done: oneshot::Sender<anyhow::Result<()>>,
    },
    Metrics(oneshot::Sender<String>),
}

pub struct Dispatcher {
    pub current: Current,
    pub store: Store,
    pub groups: Arc<Groups>,
    pub approvals: Approvals,
    pub daemon: mpsc::Sender<Ask>,
    slots: Mutex<HashMap<Name, Arc<Semaphore>>>,
}

/// Who is calling, as the way in proved it.
#[derive(Debug, Clone)]
pub struct Caller {
    pub group: Name,
    /// From the group's sandbox, and so part of its turn if one is running.
    pub inside: bool,
    /// The one scope that this endpoint serves, under its tools' own names.
    pub scope: Option<String>,
}

/// A scope, as one snapshot has it.
struct Reach {
    name: Name,
    scope: Arc<Scope>,
    bridge: Arc<Bridge>,
    group: Arc<Group>,
    settings: Arc<Settings>,
}

/// A call that the policy allows.
struct Permit {
    session: Arc<Session>,
    arguments: String,
    approve: bool,
    /// Keeps a server that a reload has replaced running until the call is over.
    bridge: Arc<Bridge>,
}

fn refuse(why: impl Display) -> CallError {
    CallError::NotSent(format!("refused: {why}"))
}

/// A tool result that says what went wrong.
pub fn failure(text: &str) -> Json {
    json!({"content": [{"type": "text", "text": text}], "isError": true}).into()
}

impl Dispatcher {
    pub fn new(
        current: Current,
        store: Store,
        groups: Arc<Groups>,
        daemon: mpsc::Sender<Ask>,
    ) -> Arc<Self> {
        Arc::new(Self {
            current,
            store,
            groups,
            daemon,
            approvals: Approvals::default(),
            slots: Mutex::default(),
        })
    }

    pub fn group(&self, name: &str) -> Option<Arc<Group>> {
        self.current.borrow().desired.groups.get(name).cloned()
    }

    /// A tool result, or the server's own JSON-RPC error. A refusal is a result, and reaches no server.
    pub async fn call(
        &self,
        caller: &Caller,
        name: &str,
        arguments: Option<&str>,
        progress: Option<Progress>,
    ) -> Result<Json, Value> {
        let slots = lock(&self.slots)
            .entry(caller.group.clone())
            .or_insert_with(|| Arc::new(Semaphore::new(CALLS_AT_ONCE)))
            .clone();
        let _slot = slots.acquire().await;
        let turn = caller
            .inside
            .then(|| self.groups.turn(&caller.group))
            .flatten();
        let turn = turn.as_deref();
        let full_name = caller
            .scope
            .as_ref()
            .map_or_else(|| name.into(), |scope| [scope, SEPARATOR, name].concat());
        let outcome = match full_name.split_once(SEPARATOR) {
            Some((scope, tool)) => {
                self.call_scoped(caller, turn, &full_name, (scope, tool), arguments, progress)
                    .await
            }
            None => self.call_host(caller, turn, name, arguments).await,
        };
        let (kind, why) = match outcome {
            Ok(result) => return Ok(result),
            Err(CallError::Rpc(error)) => {
                self.store.audit(
                    &caller.group,
                    AuditKind::Error,
                    &full_name,
                    &error["message"].to_string(),
                );
                return Err(error);
            }
            Err(CallError::NotSent(why)) => (AuditKind::Refusal, why),
            Err(CallError::Lost(why)) => (AuditKind::Error, why),
        };
        self.store.audit(&caller.group, kind, &full_name, &why);
        Ok(failure(&why))
    }

    async fn call_scoped(
        &self,
        caller: &Caller,
        turn: Option<&Turn>,
        full_name: &str,
        (scope, tool): (&str, &str),
        arguments: Option<&str>,
        progress: Option<Progress>,
    ) -> Result<Json, CallError> {
        let authorize = || self.authorize(caller, turn, scope, tool, arguments);
        let mut permit = authorize().await?;
        if let Some(result) = turn.and_then(|turn| repeated(turn, full_name, &permit.arguments)) {
            return Ok(result);
        }
        if permit.approve {
            let (shown, server) = (permit.arguments.clone(), permit.bridge.server.clone());
            drop(permit);
            let unchanged = || {
                authorize().map(|permit| {
                    permit.ok().filter(|permit| {
                        permit.arguments == shown && permit.bridge.server == server
                    })
                })
            };
            permit = Box::pin(self.ask_approval(caller, turn, full_name, &shown, unchanged))
                .await
                .map_err(CallError::NotSent)?;
        }
        let call = permit.session.call(tool, &permit.arguments, progress);
        self.journalled(caller, turn, full_name, &permit.arguments, call)
            .await
            .and_then(only_final)
    }

    /// The policy. Every scoped call passes here, and reads one snapshot.
    async fn authorize(
        &self,
        caller: &Caller,
        turn: Option<&Turn>,
        scope: &str,
        tool: &str,
        arguments: Option<&str>,
    ) -> Result<Permit, CallError> {
        let reach = self.reach(&caller.group, scope)?;
        let not_granted = || format!("the scope `{scope}` does not grant `{}`", clip(tool, 100));
        if !reach.scope.policy.reaches(tool) {
            return Err(refuse(not_granted()));
        }
        let session = reach.bridge.session().await?;
        let grants = reach.grants(&session);
        let grant = grants
            .tools
            .get(tool)
            .ok_or_else(|| refuse(format!("{}; `nonnaclaw status` says why", not_granted())))?;
        let arguments = grant.rebuild(arguments, reach.chat(turn)).map_err(refuse)?;
        Ok(Permit {
            session,
            arguments,
            approve: grant.approve,
            bridge: reach.bridge,
        })
    }

    fn reach(&self, group: &Name, scope: &str) -> Result<Reach, CallError> {
        let snapshot = self.current.borrow();
        let found = snapshot
            .desired
            .groups
            .get(group)
            .and_then(|group| Some((group, group.scopes.get_key_value(scope)?)));
        let (group, (name, scope)) = found
            .ok_or_else(|| refuse(format!("this group has no scope `{}`", clip(scope, 100))))?;
        let bridge = snapshot
            .bridges
            .get(&scope.bridge)
            .cloned()
            .or_else(|| self.groups.server(&group.name, &scope.bridge));
        let bridge = bridge.ok_or_else(|| {
            CallError::NotSent(format!(
                "the skill `{}` runs only while the group's sandbox does",
                scope.skill
            ))
        })?;
        Ok(Reach {
            name: name.clone(),
            scope: scope.clone(),
            bridge,
            group: group.clone(),
            settings: snapshot.desired.settings.clone(),
        })
    }

    async fn call_host(
        &self,
        caller: &Caller,
        turn: Option<&Turn>,
        name: &str,
        arguments: Option<&str>,
    ) -> Result<Json, CallError> {
        let group = self
            .group(&caller.group)
            .ok_or_else(|| refuse("this group is no longer in the config"))?;
        let tool = HostTool::parse(name, arguments, group.admin).map_err(refuse)?;
        let (arguments, only_reads) = (arguments.unwrap_or("{}"), tool.only_reads());
        let journal = turn.filter(|_| !only_reads);
        if let Some(result) = journal.and_then(|turn| repeated(turn, name, arguments)) {
            return Ok(result);
        }
        let call = Box::pin(async {
            let text = tool
                .run(self, &group, turn)
                .await
                .map_err(|error| CallError::NotSent(format!("{error:#}")))?;
            Ok(json!({"content": [{"type": "text", "text": text}], "isError": false}).into())
        });
        self.journalled(caller, journal, name, arguments, call)
            .await
    }

    /// Makes a call, with a record of it on disk first if it is part of a turn.
    async fn journalled(
        &self,
        caller: &Caller,
        turn: Option<&Turn>,
        name: &str,
        arguments: &str,
        call: impl Future<Output = Result<Json, CallError>>,
    ) -> Result<Json, CallError> {
        self.store
            .audit(&caller.group, AuditKind::Tool, name, arguments);
        let Some(turn) = turn else { return call.await };
        let (job, name, arguments) = (turn.job, name.to_owned(), arguments.to_owned());
        let entry = self
            .store
            .run(move |db| db.journal_call(job, &name, &arguments))
            .await;
        let entry = entry.map_err(|error| {
            CallError::NotSent(format!(
                "the call could not be recorded, so it was not made: {error}"
            ))
        })?;
        let outcome = call.await;
        let result = match &outcome {
            Ok(result) => Some(result.clone()),
            Err(CallError::Lost(_)) => return outcome,
            Err(_) => None,
        };
        if let Some(entry) = entry {
            let _ = self
                .store
                .run(move |db| db.journal_result(entry, result.as_ref().map(|json| &json.0[..])))
                .await;
        }
        outcome
    }
}

impl Reach {
    fn grants(&self, session: &Session) -> Arc<Grants> {
        session.grants(&self.name, &self.scope, &self.settings)
    }

    /// What `{chat}` stands for.
    fn chat<'a>(&'a self, turn: Option<&'a Turn>) -> Option<&'a str> {
        let of_turn = turn
            .map(|turn| &turn.chat)
            .filter(|chat| self.group.chats.contains(chat));
        of_turn
            .into_iter()
            .chain(&self.group.chats)
            .find(|chat| chat.skill() == &*self.scope.skill)
            .map(ChatId::id)
    }
}

/// For a call that an earlier try of this turn made, its result in place of a second effect.
fn repeated(turn: &Turn, tool: &str, arguments: &str) -> Option<Json> {
    let mut earlier = lock(&turn.earlier);
    let at = earlier
        .iter()
        .position(|call| call.tool == tool && call.digest == digest(arguments))?;
    let unknown = "Not repeated: this very call was made before an interruption, and its result is not known. \
                   Check whether it took effect; if it did not, call again.";
    Some(
        earlier
            .remove(at)
            .result
            .map_or_else(|| failure(unknown), |result| Json(result.into())),
    )
}

/// Refuses a result that asks for more input: the state that it wants sent back could carry arguments
/// past the pins.
fn only_final(result: Json) -> Result<Json, CallError> {
    #[derive(Deserialize)]
    struct Typed {
        #[serde(rename = "resultType")]
        kind: String,
    }
    static HINT: LazyLock<Finder> = LazyLock::new(|| Finder::new("input_required"));
    if HINT.find(&result.0).is_some()
        && result
            .parse::<Typed>()
            .is_ok_and(|typed| typed.kind == "input_required")
    {
        return Err(CallError::Lost(
            "the server asked for more input, which a scope does not relay".into(),
        ));
    }
    Ok(result)
}
