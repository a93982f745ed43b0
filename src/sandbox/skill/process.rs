//! A program that runs in a skill's sandbox.

use std::{
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::{io::AsyncWriteExt, net::UnixStream, time::timeout};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::{path_hints::PathHints, running::SkillSandbox};
use crate::{
    domain::text::one_line,
    platform::process::OWN_NAME,
    wire::launch::{Launch, LaunchEvent, STOP_GRACE_PERIOD},
};

const MAX_EVENT_BYTES: usize = 1024;
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// The program, with all that it started, is stopped when this is dropped.
pub struct ConfinedProcess {
    /// Its id on the host.
    pub pid: Option<u32>,
    events: FramedRead<UnixStream, LinesCodec>,
    exit_status: Option<ExitStatus>,
    sandbox: Arc<SkillSandbox>,
}

impl ConfinedProcess {
    pub(super) async fn start(
        sandbox: Arc<SkillSandbox>,
        mut launch: Launch,
        [stdin, stdout, stderr]: [OwnedFd; 3],
    ) -> Result<Self> {
        if launch.command == OWN_NAME
            && let Some((program, args)) = sandbox.own_command.split_first()
        {
            launch.command = program.clone();
            launch.args = [args, &launch.args].concat();
        }
        let (socket, other_end) = UnixStream::pair()?;
        let descriptors = [other_end.into_std()?.into(), stdin, stdout, stderr];
        let mut process = Self {
            pid: None,
            events: FramedRead::new(socket, LinesCodec::new_with_max_length(MAX_EVENT_BYTES)),
            exit_status: None,
            sandbox,
        };
        let request = async {
            process.sandbox.send(descriptors).await?;
            let line = serde_json::to_string(&launch)? + "\n";
            process.events.get_mut().write_all(line.as_bytes()).await?;
            process.next_event().await
        };
        let answer = timeout(START_TIMEOUT, request).await;
        match answer.context("its container does not answer")?? {
            LaunchEvent::Started { pid } => {
                let first_process = process.sandbox.first_process;
                process.pid = first_process.and_then(|parent| parent.child_with_inner_id(pid));
                Ok(process)
            }
            LaunchEvent::NotStarted { reason } => bail!(
                "cannot run `{}` in its container: {}",
                launch.command,
                one_line(&reason)
            ),
            LaunchEvent::Exited { .. } => bail!("it exited before it started"),
        }
    }

    pub fn path_hints(&self) -> Arc<PathHints> {
        self.sandbox.path_hints.clone()
    }

    /// Fails if the whole container has ended.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        loop {
            if let Some(status) = self.exit_status {
                return Ok(status);
            }
            if let LaunchEvent::Exited { status } = self.next_event().await? {
                self.exit_status = Some(ExitStatus::from_raw(status));
            }
        }
    }

    /// Asks the program to end, and waits until it has, or has been killed.
    pub async fn stop(mut self) {
        let _ = self.events.get_mut().shutdown().await;
        let _ = timeout(STOP_GRACE_PERIOD * 2, self.wait()).await;
    }

    async fn next_event(&mut self) -> Result<LaunchEvent> {
        let line = self.events.next().await;
        // The parser's error is left out, since it would quote what the sandbox wrote.
        line.and_then(|line| serde_json::from_str(&line.ok()?).ok())
            .context("its container has ended")
    }
}
