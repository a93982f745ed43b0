//! A skill's helper process.

use std::{process::Stdio, sync::Arc};

use anyhow::Result;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Supervision;
use crate::{
    config::desired::Process,
    domain::{log_file::LogFile, names::ServiceId},
    mcp::process,
    platform::process::Child,
    policy::backoff::Restarts,
};

#[derive(Clone, PartialEq)]
pub enum State {
    Starting,
    Running(Option<u32>),
    Failed(String),
}

/// It runs until this is dropped.
pub struct Service {
    state: watch::Receiver<State>,
    _stop: DropGuard,
}

impl Service {
    /// The service that it `replaces` ends first, since both would want the same port or files.
    pub fn start(
        id: &ServiceId,
        process: Arc<Process>,
        with: &Supervision,
        replaces: Option<Self>,
    ) -> Self {
        let (state, watcher) = watch::channel(State::Starting);
        let stop = with.tasks.shutdown().child_token();
        let (log, id, stopped) = (
            LogFile::new(&with.state_dir, id),
            id.to_owned(),
            stop.clone(),
        );
        let previous = replaces.map(|service| service.state.clone());
        with.tasks.spawn(async move {
            if let Some(mut previous) = previous {
                let _ = previous.wait_for(|_| false).await;
            }
            let mut restarts = Restarts::default();
            while !stopped.is_cancelled() {
                let began = Instant::now();
                let Err(error) = run(&process, &log, &state, &stopped).await else {
                    break;
                };
                let why = log.explain(&format!("{error:#}"));
                tracing::warn!(service = &*id, why, "the service is down");
                state.send_replace(State::Failed(why));
                stopped
                    .run_until_cancelled(tokio::time::sleep(restarts.pause(began.elapsed())))
                    .await;
            }
        });
        Self {
            state: watcher,
            _stop: stop.drop_guard(),
        }
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }
}

/// Ends well only when it is told to.
async fn run(
    process: &Process,
    log: &LogFile,
    state: &watch::Sender<State>,
    stop: &CancellationToken,
) -> Result<()> {
    let output = if process.log_stdout {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    let mut child = Child::spawn(
        process::command(process)?
            .stdin(Stdio::null())
            .stdout(output)
            .stderr(Stdio::piped()),
    )?;
    state.send_replace(State::Running(child.process.id()));
    let mut followers = tokio::task::JoinSet::new();
    followers.extend(
        child
            .process
            .stdout
            .take()
            .map(|output| log.clone().follow(output)),
    );
    followers.extend(
        child
            .process
            .stderr
            .take()
            .map(|errors| log.clone().follow(errors)),
    );
    let status = stop.run_until_cancelled(child.process.wait()).await;
    child.stop().await;
    let _ = tokio::time::timeout(std::time::Duration::from_millis(200), followers.join_all()).await;
    status.map_or(Ok(()), |status| anyhow::bail!("it exited ({})", status?))
}
