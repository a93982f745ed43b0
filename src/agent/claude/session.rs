//! One running Claude Code, spoken to in its stream-json format.

use std::{
    io::{ErrorKind, Write},
    time::Duration,
};

use anyhow::Context;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Split},
    process::{ChildStdin, ChildStdout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Conversation, VERSION, launch::Launch};
use crate::{
    agent::{Failed, process::Child},
    wire::text::Ends,
};

/// How long it gets to stop by itself before it is killed.
const GRACE: Duration = Duration::from_secs(2);

pub struct Session {
    pub launch: Launch,
    /// Where its conversation stands.
    pub at: Conversation,
    /// It has been told something, and has not given its result yet.
    busy: bool,
    child: Child,
    input: ChildStdin,
    events: Split<BufReader<ChildStdout>>,
    complaints: AbortOnDropHandle<String>,
    _system: NamedTempFile,
}

impl Session {
    pub fn start(launch: Launch, resume: Option<&Conversation>) -> Result<Self, Failed> {
        let mut system = NamedTempFile::new().context("cannot write to /tmp")?;
        system
            .write_all(launch.system.as_bytes())
            .context("cannot write to /tmp")?;
        let mut child = match Child::spawn(&mut launch.command(system.path(), resume)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let reason = "there is no `claude` on the sandbox's PATH: give the group an `image` that has Claude \
                    Code, or add its directory to `sandbox.system_paths` and `sandbox.path`";
                return Err(Failed {
                    reason: reason.into(),
                    retry: false,
                });
            }
            spawned => spawned.context("cannot start Claude Code")?,
        };
        let pipes = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .zip(child.stderr.take());
        let ((input, output), mut errors) = pipes.context("no pipes")?;
        let complaints = AbortOnDropHandle::new(tokio::spawn(async move {
            let (mut text, mut chunk) = (Ends::new(600), [0; 1024]);
            while let Ok(count @ 1..) = errors.read(&mut chunk).await {
                text.push(&chunk[..count]);
            }
            text.into_text()
        }));
        let new = || Conversation {
            version: VERSION.into(),
            session: String::new(),
            last: None,
        };
        let (at, events) = (
            resume.cloned().unwrap_or_else(new),
            BufReader::new(output).split(b'\n'),
        );
        Ok(Self {
            launch,
            at,
            busy: false,
            child,
            input,
            events,
            complaints,
            _system: system,
        })
    }

    pub fn ready(&self) -> bool {
        self.child.running() && !self.busy
    }

    pub async fn say(&mut self, content: &[Value]) {
        self.busy = true;
        self.send(json!({"type": "user", "message": {"role": "user", "content": content}}))
            .await;
    }

    /// Ends the turn in hand, if there is one. It is asked first, because only it can kill its
    /// commands, which have process groups of their own.
    pub async fn stop(&mut self) {
        let interrupt = json!({"type": "control_request", "request_id": "stop", "request": {"subtype": "interrupt"}});
        let stop = async {
            if self.busy {
                self.send(interrupt).await;
            }
            while self.busy && self.next().await.is_some() {}
        };
        if tokio::time::timeout(GRACE, stop).await.is_err() {
            self.child.kill();
        }
    }

    async fn send(&mut self, message: Value) {
        // If it has died, its output ends too, and says more than a broken pipe does.
        let _ = self
            .input
            .write_all(format!("{message}\n").as_bytes())
            .await;
    }

    /// The next event, or `None` when the process has ended.
    pub async fn next(&mut self) -> Option<Value> {
        let event: Value =
            serde_json::from_slice(&self.events.next_segment().await.ok()??).unwrap_or_default();
        self.busy &= event["type"] != "result";
        let main = event["parent_tool_use_id"].is_null();
        if let (Some("assistant" | "user"), true) = (event["type"].as_str(), main) {
            self.at.last = event["uuid"].as_str().map(Into::into);
        }
        if let Some(session) = event["session_id"].as_str() {
            self.at.session = session.into();
        }
        Some(event)
    }

    /// Why its output ended.
    pub async fn last_words(&mut self) -> String {
        let status = self.child.wait().await;
        format!(
            "Claude Code ended ({status}). {}",
            (&mut self.complaints).await.unwrap_or_default().trim()
        )
    }

    /// Lets it write out its conversation, which a new process may be about to resume.
    pub async fn close(self) {
        let Self {
            mut child, input, ..
        } = self;
        drop(input);
        let _ = tokio::time::timeout(GRACE, child.wait()).await;
    }
}
