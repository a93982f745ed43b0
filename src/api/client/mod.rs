//! The API's client, with one method for each thing that the command line asks.

mod page;

use std::{io::ErrorKind, path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use axum::Router;
use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Method, Request,
    header::{CONNECTION, CONTENT_TYPE, HOST, UPGRADE},
    http::request::Builder,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::net::UnixStream;

pub use super::connection::EventStream;
use super::{
    connection::{self, Answer},
    location, paths,
    routes::history::HistoryApi,
    status::Status,
    types::{
        ApprovalAnswer, Assistant, BeginLogin, Connect, FinishLogin, Forget, LoginTarget, Memory,
        MemoryOwner, OpenTerminal, QueueChange, QueueSelection, RestoreMemory, TaskAction,
        TerminalEvent, TerminalMessage, TurnDetail, Unregister,
    },
};
use crate::{
    config::{Source, live::ReloadOutcome},
    doctor::Check,
    domain::{
        audit::{AuditEntry, NewAuditEntry},
        ids::TurnId,
        names::Name,
    },
    http::{response::UPGRADE_PROTOCOL, server},
    mcp::{
        RawJson,
        oauth::{LoginLink, Logout},
    },
    memory::{
        forget::Report,
        search::{Query, Recalled},
    },
    platform::socket,
    schedule::{ListedTask, TaskQuery},
    store::{
        Store,
        audit::AuditFilter,
        queue::Item,
        turns::{TurnFilter, TurnSummary},
        usage::{DailyUsage, UsageQuery, UsageReport},
    },
    tools::OperatorCall,
    turn::approval_request::ApprovalRequest,
};

const ANSWER_TIMEOUT: Duration = Duration::from_mins(1);

/// For a route that waits for a skill or another server, or that rewrites the database.
const LONG_ANSWER_TIMEOUT: Duration = Duration::from_hours(1);

/// For a route that takes no query.
const NO_QUERY: &[(); 0] = &[];

#[derive(Clone)]
pub struct Client(Backend);

#[derive(Debug, thiserror::Error)]
#[error("the daemon has stopped")]
pub struct DaemonStopped;

#[derive(Clone)]
enum Backend {
    /// The path of a daemon's control socket.
    Daemon(PathBuf),
    /// Routes that need no daemon, served by this process.
    Local(Router),
}

impl Client {
    /// The daemon that runs this config, if any does. `named` says that the user named the config.
    pub async fn find(source: &Source, named: bool) -> Result<Option<Self>> {
        let mut forbidden = None;
        for path in location::candidates(source, named) {
            match socket::connect(&path).await {
                Ok(_) => return Ok(Some(Self(Backend::Daemon(path)))),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => forbidden = Some(path),
                Err(_) => {}
            }
        }
        match forbidden {
            Some(path) => bail!(
                "you may not use {}; it is for the daemon's user and its operators",
                path.display()
            ),
            None => Ok(None),
        }
    }

    /// A client for the log, turns, usage, tasks and queue of a store that no daemon is running on.
    pub fn without_daemon(store: Store) -> Self {
        let history = HistoryApi {
            store,
            has_daemon: false,
        };
        Self::local(history.routes())
    }

    /// A client for routes that this process serves to itself.
    pub fn local(routes: Router) -> Self {
        Self(Backend::Local(routes))
    }

    pub fn has_daemon(&self) -> bool {
        matches!(self.0, Backend::Daemon(_))
    }

    pub async fn status(&self) -> Result<Status> {
        self.get(paths::STATUS, NO_QUERY).await?.json().await
    }

    pub async fn assistant(&self) -> Result<Assistant> {
        self.get(paths::ASSISTANT, NO_QUERY).await?.json().await
    }

    /// The running config's layers, merged.
    pub async fn config(&self) -> Result<Value> {
        self.get(paths::CONFIG, NO_QUERY).await?.json().await
    }

    pub async fn reload(&self) -> Result<ReloadOutcome> {
        self.post(paths::RELOAD, &()).await
    }

    pub async fn unregister(&self, group: Name) -> Result<()> {
        self.post(paths::UNREGISTER, &Unregister { group }).await
    }

    /// The checks of `doctor`, made with the daemon's rights and environment.
    pub async fn doctor(&self) -> Result<Vec<Check>> {
        self.get(paths::DOCTOR, NO_QUERY).await?.json().await
    }

    pub async fn log(&self, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
        self.get(paths::LOG, filter).await?.json().await
    }

    /// The entries so far, and then each batch of new ones.
    pub async fn follow_log(&self, filter: &AuditFilter) -> Result<EventStream<Vec<AuditEntry>>> {
        Ok(self.get(paths::LOG_STREAM, filter).await?.events())
    }

    pub async fn usage(&self) -> Result<Vec<DailyUsage>> {
        self.get(paths::USAGE, NO_QUERY).await?.json().await
    }

    pub async fn usage_report(&self, query: &UsageQuery) -> Result<UsageReport> {
        self.get(paths::USAGE_REPORT, query).await?.json().await
    }

    pub async fn turns(&self, filter: &TurnFilter) -> Result<Vec<TurnSummary>> {
        self.get(paths::TURNS, filter).await?.json().await
    }

    pub async fn turn(&self, id: &TurnId) -> Result<TurnDetail> {
        self.get(&paths::TURN.replace("{id}", id.as_str()), NO_QUERY)
            .await?
            .json()
            .await
    }

    pub async fn tasks(&self, query: &TaskQuery) -> Result<Vec<ListedTask>> {
        self.get(paths::TASKS, query).await?.json().await
    }

    pub async fn act_on_task(&self, action: &TaskAction) -> Result<()> {
        self.post(paths::TASKS, action).await
    }

    pub async fn queue(&self) -> Result<Vec<Item>> {
        self.get(paths::QUEUE, NO_QUERY).await?.json().await
    }

    pub async fn retry(&self, selection: &QueueSelection) -> Result<QueueChange> {
        self.post(paths::QUEUE_RETRY, selection).await
    }

    pub async fn discard(&self, selection: &QueueSelection) -> Result<QueueChange> {
        self.post(paths::QUEUE_DROP, selection).await
    }

    pub async fn recall(&self, group: &Name, query: &Query) -> Result<Vec<Recalled>> {
        self.post(&paths::RECALL.replace("{name}", group), query)
            .await
    }

    pub async fn forget(&self, group: &Name, what: &Forget) -> Result<Report> {
        let path = paths::FORGET.replace("{name}", group);
        let answer = self.post_within(LONG_ANSWER_TIMEOUT, &path, what).await?;
        answer.json().await
    }

    pub async fn memory(&self, owner: &MemoryOwner) -> Result<Memory> {
        self.get(paths::MEMORY, owner).await?.json().await
    }

    pub async fn restore_memory(&self, request: &RestoreMemory) -> Result<()> {
        self.post(paths::MEMORY_RESTORE, request).await
    }

    pub async fn approvals(&self) -> Result<Vec<ApprovalRequest>> {
        self.get(paths::APPROVALS, NO_QUERY).await?.json().await
    }

    /// Returns a sentence that confirms the answer.
    pub async fn answer_approval(&self, answer: &ApprovalAnswer) -> Result<String> {
        self.post(paths::APPROVALS, answer).await
    }

    pub async fn begin_login(&self, request: &BeginLogin) -> Result<LoginLink> {
        self.post(paths::LOGIN_BEGIN, request).await
    }

    pub async fn finish_login(&self, request: &FinishLogin) -> Result<()> {
        self.post(paths::LOGIN_FINISH, request).await
    }

    pub async fn log_out(&self, target: &LoginTarget) -> Result<Logout> {
        self.post(paths::LOGOUT, target).await
    }

    /// The terminal is open for as long as the stream is.
    pub async fn open_terminal(
        &self,
        options: &OpenTerminal,
    ) -> Result<EventStream<TerminalEvent>> {
        Ok(self.get(paths::TERMINAL, options).await?.events())
    }

    pub async fn send_message(&self, message: &TerminalMessage) -> Result<()> {
        // The daemon would hang up on a text that is far too long, without saying why.
        message.check()?;
        // A voice note is transcribed before the daemon answers.
        let timeout = if message.files.is_empty() {
            ANSWER_TIMEOUT
        } else {
            LONG_ANSWER_TIMEOUT
        };
        let answer = self.post_within(timeout, paths::TERMINAL, message).await?;
        answer.json().await
    }

    pub async fn skill_tools(&self, skill: &Name) -> Result<Vec<Value>> {
        let request = get_request(&paths::SKILL_TOOLS.replace("{name}", skill), NO_QUERY)?;
        let answer = self.send_within(LONG_ANSWER_TIMEOUT, request, Bytes::new());
        answer.await?.json().await
    }

    pub async fn call_skill(&self, skill: &Name, call: &OperatorCall) -> Result<RawJson> {
        let path = paths::SKILL_CALL.replace("{name}", skill);
        let answer = self.post_within(LONG_ANSWER_TIMEOUT, &path, call).await?;
        answer.bytes().await.map(RawJson)
    }

    pub async fn add_to_log(&self, entry: &NewAuditEntry) -> Result<()> {
        self.post(paths::LOG, entry).await
    }

    /// A socket on which both sides write MCP messages, one to a line.
    pub async fn connect(&self, endpoint: &Connect) -> Result<UnixStream> {
        let request = get_request(paths::CONNECT, endpoint)?
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, UPGRADE_PROTOCOL);
        self.send(request, Bytes::new()).await?.into_socket().await
    }

    async fn get(&self, path: &str, query: &impl Serialize) -> Result<Answer> {
        self.send(get_request(path, query)?, Bytes::new()).await
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let answer = self.post_within(ANSWER_TIMEOUT, path, body).await?;
        answer.json().await
    }

    async fn post_within(
        &self,
        timeout: Duration,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Answer> {
        let request = Request::builder()
            .method(Method::POST)
            .uri(path)
            .header(CONTENT_TYPE, "application/json");
        let json = serde_json::to_vec(body)?;
        self.send_within(timeout, request, json.into()).await
    }

    async fn send(&self, request: Builder, body: Bytes) -> Result<Answer> {
        self.send_within(ANSWER_TIMEOUT, request, body).await
    }

    async fn send_within(
        &self,
        timeout: Duration,
        request: Builder,
        body: Bytes,
    ) -> Result<Answer> {
        let stream = match &self.0 {
            Backend::Daemon(path) => socket::connect(path).await.or(Err(DaemonStopped))?,
            Backend::Local(routes) => {
                let (ours, theirs) = UnixStream::pair()?;
                let routes = routes.clone();
                // This task ends when our end of the pair is closed.
                tokio::spawn(server::serve_connection(theirs, None, move |request| {
                    server::route(&routes, request)
                }));
                ours
            }
        };
        connection::send(
            stream,
            request.header(HOST, "localhost").body(Full::new(body))?,
            timeout,
        )
        .await
    }
}

fn get_request(path: &str, query: &impl Serialize) -> Result<Builder> {
    Ok(Request::builder().uri(format!("{path}?{}", serde_urlencoded::to_string(query)?)))
}
