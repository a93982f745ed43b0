//! A skill's helper process.

use std::{fs::File, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use tokio::{io, sync::watch, task::JoinSet, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    fatal_lines::FatalLineWatch,
    process::{Running, output_pipe},
    restart::{self, Restartable, RunOutcome},
    restart_policy::{NewCalls, Readiness},
    supervision::Supervision,
};
use crate::{
    config::desired::Process,
    domain::{log_file::LogFile, names::ServiceId},
    packages::Packages,
    sandbox::skill::SkillSandboxes,
};

/// How long we wait for the last output of a process that has ended.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq)]
pub enum ServiceState {
    Starting,
    /// The process runs, with this process id.
    Running(Option<u32>),
    /// The process is down for this reason. It is started again, however often it fails.
    Failed(String),
}

/// The process is kept running until this is dropped.
pub struct Service {
    state: watch::Receiver<ServiceState>,
    _stop_on_drop: DropGuard,
}

impl Service {
    /// Starts the process in the background. The service that it `replaces` ends first, because
    /// both would want the same port or the same files.
    pub fn start(
        id: &ServiceId,
        process: Arc<Process>,
        supervision: &Supervision,
        replaces: Option<Self>,
    ) -> Self {
        let (state_sender, state) = watch::channel(ServiceState::Starting);
        let supervisor = ServiceSupervisor {
            id: id.clone(),
            process,
            state: state_sender,
            log: LogFile::new(&supervision.state_dir, id),
            sandboxes: supervision.sandboxes.clone(),
            packages: supervision.packages.clone(),
        };
        let stop = supervision.tasks.shutdown().child_token();
        let stop_on_drop = stop.clone().drop_guard();
        let replaced_service_ended = replaces.map(Self::stop);
        supervision.tasks.spawn(async move {
            if let Some(ended) = replaced_service_ended {
                ended.await;
            }
            restart::keep_running(&supervisor, &stop).await;
        });
        Self {
            state,
            _stop_on_drop: stop_on_drop,
        }
    }

    pub fn state(&self) -> ServiceState {
        self.state.borrow().clone()
    }

    /// Tells the process to stop now, and returns a future that completes when it has ended.
    pub(super) fn stop(self) -> impl Future<Output = ()> {
        let mut state = self.state.clone();
        drop(self);
        // The channel closes when the supervisor's task has ended.
        async move { while state.changed().await.is_ok() {} }
    }
}

struct ServiceSupervisor {
    id: ServiceId,
    process: Arc<Process>,
    state: watch::Sender<ServiceState>,
    log: LogFile,
    sandboxes: Arc<SkillSandboxes>,
    packages: Arc<Packages>,
}

impl ServiceSupervisor {
    /// Returns `Ok` only if the process was stopped. Any exit of its own is a failure.
    async fn run_process(&self, stop: &CancellationToken) -> Result<()> {
        let preparing = self.packages.prepare(&self.process);
        let Some(prepared) = stop.run_until_cancelled(preparing).await.transpose()? else {
            return Ok(());
        };
        let mut log_tasks = JoinSet::new();
        let watch = FatalLineWatch::default();
        let (stdout, its_stdout) = output_pipe()?;
        let mut stdout = watch.inspect(stdout, &self.process.fatal_lines)?;
        if self.process.log_stdout {
            log_tasks.spawn(self.log.clone().follow(stdout));
        } else {
            log_tasks.spawn(async move { drop(io::copy(&mut stdout, &mut io::sink()).await) });
        }
        let (stderr, its_stderr) = output_pipe()?;
        log_tasks.spawn(self.log.clone().follow(stderr));
        let stdio = [File::open("/dev/null")?.into(), its_stdout, its_stderr];
        let starting = Running::start(&prepared.process, stdio, &self.sandboxes);
        let Some(mut child) = stop.run_until_cancelled(starting).await.transpose()? else {
            return Ok(());
        };
        child.watch_errors_in(&self.log, None);
        self.state.send_replace(ServiceState::Running(child.pid()));
        let running = watch.seen.run_until_cancelled(child.wait());
        let exit = stop.run_until_cancelled(running).await;
        child.stop().await;
        let _ = timeout(LAST_OUTPUT_WAIT, log_tasks.join_all()).await;
        watch.ensure_none_seen()?;
        match exit.flatten() {
            Some(status) => bail!("it exited ({})", status?),
            None => Ok(()),
        }
    }
}

impl Restartable for ServiceSupervisor {
    async fn run_once(&self, stop: &CancellationToken) -> RunOutcome {
        match self.run_process(stop).await {
            Ok(()) => RunOutcome::Stopped,
            Err(error) => RunOutcome::Failed {
                reason: format!("{error:#}"),
                readiness: Readiness::NeverReady,
            },
        }
    }

    /// A helper process takes no calls, so every failure shows in its state.
    fn report_failure(&self, reason: &str, _: NewCalls) {
        let reason = self.log.explain(reason);
        tracing::warn!(service = &*self.id, why = reason, "the service is down");
        self.state.send_replace(ServiceState::Failed(reason));
    }
}
