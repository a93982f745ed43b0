//! A skill's server for one command: the daemon's, or one that the command starts.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Mutex, mpsc},
    time::timeout,
};

use super::lookup::FoundSkill;
use crate::{
    api::client::Client,
    channel::ChatServer,
    cli::{global::Global, output},
    config::desired::Transport,
    domain::{
        audit::NewAuditEntry,
        clock::Clock,
        names::{BridgeId, Name},
        redact,
        state_dir::StateDir,
    },
    mcp::{Bridge, Pushes, RawJson, Standalone, service::Service},
    platform::files::private_dir,
    store::Store,
    tools::OperatorCall,
};

const WRITE_LOG_TIMEOUT: Duration = Duration::from_secs(15);

/// A running daemon, and what it runs of one skill.
pub(super) struct SkillInDaemon {
    client: Client,
    skill: Name,
    pub runs_server: bool,
    pub runs_services: bool,
}

impl SkillInDaemon {
    /// `None` if no daemon is running.
    pub async fn find(skill: &Name, global: &Global) -> Result<Option<Self>> {
        let Some(client) = global.find_daemon().await? else {
            return Ok(None);
        };
        let status = client.status().await?.skills.remove(&**skill);
        let status = status.unwrap_or_default();
        Ok(Some(Self {
            client,
            skill: skill.clone(),
            runs_server: status.server.is_some(),
            runs_services: !status.services.is_empty(),
        }))
    }

    pub async fn tools(&self) -> Result<Vec<Value>> {
        self.client.skill_tools(&self.skill).await
    }

    pub async fn call(&self, call: &OperatorCall) -> Result<RawJson> {
        self.client.call_skill(&self.skill, call).await
    }

    pub async fn hints(&self) -> Result<Vec<String>> {
        let status = self.client.status().await?.skills.remove(&*self.skill);
        Ok(status.unwrap_or_default().hints)
    }
}

impl ChatServer for SkillInDaemon {
    fn wait_until_up(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move { self.tools().await.map(drop) })
    }

    /// The daemon restarts a server that hangs, so one that is up answers.
    fn answers_ping(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move { self.wait_until_up().await.map(|()| true) })
    }

    fn call_tool<'a>(
        &'a self,
        tool: &'a str,
        arguments: &'a str,
    ) -> BoxFuture<'a, Result<RawJson>> {
        Box::pin(async move {
            let call = OperatorCall {
                tool: tool.into(),
                arguments: serde_json::from_str(arguments)?,
            };
            self.call(&call).await
        })
    }

    /// The daemon takes all that is pushed, so this queue is closed.
    fn pushes(&self) -> Pushes {
        Arc::new(Mutex::new(mpsc::channel(1).1))
    }
}

/// A server that this command has started, with its services unless a daemon runs them.
pub(super) struct OwnServer {
    pub bridge: Arc<Bridge>,
    skill: Name,
    standalone: Standalone,
    _services: Vec<Service>,
}

impl OwnServer {
    pub fn start(name: &Name, found: &FoundSkill, daemon: Option<&SkillInDaemon>) -> Result<Self> {
        let skill = &found.skill;
        if matches!(skill.server.transport, Transport::Sandbox { .. }) {
            bail!("`{name}` runs only inside a group's sandbox");
        }
        let standalone = Standalone::new(found.desired.clone())?;
        let supervision = &standalone.supervision;
        let mut services = Vec::new();
        // A second copy of the services would compete for their ports and files.
        if !daemon.is_some_and(|daemon| daemon.runs_services) {
            for (id, process) in &skill.services {
                services.push(Service::start(id, process.clone(), supervision, None));
            }
        } else if found.is_confined() {
            output::note(&format!(
                "warning: the daemon runs the services of `{name}` only for its scopes' own \
                 servers, and this server cannot reach them; stop the daemon to use them"
            ));
        }
        let id = BridgeId::of_skill(name);
        Ok(Self {
            bridge: Bridge::start(&id, skill.server.clone(), supervision, None, None),
            skill: name.clone(),
            standalone,
            _services: services,
        })
    }

    pub async fn tools(&self) -> Result<Vec<Value>> {
        Ok(self.bridge.session().await?.tools().to_vec())
    }

    /// Makes a call, and adds it to the log of `daemon`, or to the store if none runs.
    pub async fn call(
        &self,
        call: &OperatorCall,
        daemon: Option<&SkillInDaemon>,
    ) -> Result<RawJson> {
        let skill = &self.skill;
        call.check_tool(skill, &self.tools().await?)
            .map_err(|error| anyhow!(error))?;
        let logged = self.add_to_log(call.start_entry(skill), daemon).await;
        logged.context("the call could not be logged, so it was not made")?;
        let outcome = call.make(&self.bridge).await;
        if let Some(entry) = call.failure_entry(skill, &outcome)
            && let Err(error) = self.add_to_log(entry, daemon).await
        {
            output::note(&format!("warning: the failure was not logged: {error:#}"));
        }
        Ok(outcome?)
    }

    async fn add_to_log(&self, entry: NewAuditEntry, daemon: Option<&SkillInDaemon>) -> Result<()> {
        let Some(daemon) = daemon else {
            return add_to_store(&entry, &self.standalone.supervision.state_dir).await;
        };
        // The daemon does not know the secrets of a skill that it does not run.
        let detail = redact::text(&entry.detail).into();
        let entry = NewAuditEntry { detail, ..entry };
        daemon.client.add_to_log(&entry).await
    }

    /// Stops all that was started, and returns what its container was refused.
    pub async fn stop(self) -> Vec<String> {
        let hints = self.standalone.supervision.sandboxes.hints.clone();
        self.standalone.stop().await;
        hints.of(&self.skill)
    }
}

async fn add_to_store(entry: &NewAuditEntry, state_dir: &StateDir) -> Result<()> {
    private_dir(state_dir.path())?;
    let store = Store::open(&state_dir.database(), Clock::System)?;
    store.audit_for_operator(entry);
    let written = timeout(WRITE_LOG_TIMEOUT, store.flush_audit()).await;
    written.context("the database cannot be written")?;
    Ok(())
}

/// Tells the user what a confined skill was refused.
pub(super) fn print_hints(hints: &[String]) {
    for hint in hints {
        output::note(&format!("note: {}", redact::text(hint)));
    }
}

/// Runs `work` until the user interrupts it, so that the caller can still clean up.
pub(super) async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut terminate = signal(SignalKind::terminate())?;
    let outcome = tokio::select! {
        outcome = work => outcome,
        _ = terminate.recv() => Err(anyhow!("it was told to end")),
        _ = tokio::signal::ctrl_c() => Err(anyhow!("it was interrupted")),
    };
    // A server's error may quote one of its secrets.
    outcome.map_err(|error| anyhow!(redact::text(&format!("{error:#}")).into_owned()))
}
