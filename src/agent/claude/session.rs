//! One running Claude Code process, which reads and writes its stream-json format.

use std::{fs, io::ErrorKind, time::Duration};

use anyhow::Context;
use bytes::{Buf, BytesMut};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Split},
    process::{ChildStderr, ChildStdin, ChildStdout},
};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{
    conversation::Position,
    events::{is_echo, is_from_subagent},
    launch::{LaunchSettings, Purpose, SessionFiles},
};
use crate::{
    agent::{
        engine::Failure,
        json::{items, string},
        process::{Child, ProcessGroups},
    },
    wire::{Blame, json::repair, text::HeadAndTail},
};

/// How long Claude Code gets to stop by itself before it is killed.
pub const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// The id of our request to end the work in hand.
pub const INTERRUPT_ID: &str = "stop";

/// The id of our request to be called back.
pub const HOOKS_ID: &str = "hooks";

/// We end a hook's wait ourselves, well within the turn's time.
const HOOK_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

const MAX_STDERR_BYTES: usize = 600;

const NOT_INSTALLED: &str = "there is no `claude` on the sandbox's PATH: give the group an \
                             `image` that has Claude Code, or add its directory to \
                             `sandbox.system_paths` and `sandbox.path`";

pub struct Session {
    pub settings: LaunchSettings,
    pub position: Position,
    /// The tools that Claude Code offers the model, in the order of its requests.
    pub offered_tools: Vec<String>,
    /// The model has been asked to save what should last, since the last compaction.
    pub has_offered_saving: bool,
    child: Child,
    was_killed: bool,
    stdin: ChildStdin,
    /// Input that is written while we wait for events. So neither side can block the other, and an
    /// interruption never leaves half a line.
    unwritten_input: BytesMut,
    stdout_lines: Split<BufReader<ChildStdout>>,
    stderr_text: AbortOnDropHandle<String>,
    files: SessionFiles,
}

impl Session {
    pub fn start(settings: LaunchSettings, position: &Position) -> Result<Self, Failure> {
        let files = SessionFiles::new(&settings.system_prompt).context("cannot write to /tmp")?;
        let mut command = settings.command(&files, position);
        let mut child = match Child::spawn(&mut command) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Failure {
                    reason: NOT_INSTALLED.into(),
                    blame: Blame::Sandbox,
                });
            }
            spawned => spawned.context("cannot start Claude Code")?,
        };
        let stdin = child.stdin.take().context("no pipes")?;
        let stdout = child.stdout.take().context("no pipes")?;
        let stderr = child.stderr.take().context("no pipes")?;
        let mut session = Self {
            settings,
            position: position.clone(),
            offered_tools: Vec::new(),
            has_offered_saving: false,
            child,
            was_killed: false,
            stdin,
            unwritten_input: BytesMut::new(),
            stdout_lines: BufReader::new(stdout).split(b'\n'),
            stderr_text: AbortOnDropHandle::new(tokio::spawn(read_stderr(stderr))),
            files,
        };
        match session.settings.purpose {
            Purpose::Turns if session.settings.isolated => {}
            Purpose::Turns => session.ask_for_callbacks("PreCompact"),
            Purpose::Saving => session.ask_for_callbacks("PreToolUse"),
        }
        Ok(session)
    }

    fn ask_for_callbacks(&mut self, hook_event: &str) {
        let hook = json!({"hookCallbackIds": [hook_event], "timeout": HOOK_TIMEOUT.as_secs()});
        self.send(&json!({
            "type": "control_request",
            "request_id": HOOKS_ID,
            "request": {"subtype": "initialize", "hooks": {hook_event: [hook]}},
        }));
    }

    pub fn answer_hook(&mut self, callback: &Value, answer: &Value) {
        let id = &callback["request_id"];
        let response = json!({"subtype": "success", "request_id": id, "response": answer});
        self.send(&json!({"type": "control_response", "response": response}));
    }

    /// Sets what the model is told after a compaction, which may remove the earlier updates.
    pub fn tell_after_compaction(&self, update: &str) -> anyhow::Result<()> {
        fs::write(self.files.update.path(), update).context("cannot write to /tmp")
    }

    /// While this holds, the main agent's calls are not started, and it is told why.
    pub fn hold_calls(&self, is_held: bool) {
        // A length needs no room on a full disk. If it cannot be set, the calls go ahead.
        let _ = self.files.hold.as_file().set_len(is_held.into());
    }

    /// Whether it can take another turn.
    pub fn is_ready(&self) -> bool {
        self.child.is_running() && !self.was_killed
    }

    /// Returns the id by which events refer to the message.
    pub fn send_user_message(&mut self, content: &[Value]) -> String {
        let id = Uuid::new_v4().to_string();
        let message = json!({"role": "user", "content": content});
        self.send(&json!({"type": "user", "uuid": id, "message": message}));
        id
    }

    /// Asks Claude Code to end its work, and to drop the messages that it has not begun on.
    pub fn send_interrupt(&mut self) {
        self.send(&json!({
            "type": "control_request",
            "request_id": INTERRUPT_ID,
            "request": {"subtype": "interrupt", "cancel_queued": true},
        }));
    }

    fn send(&mut self, message: &Value) {
        let line = format!("{message}\n");
        self.unwritten_input.extend_from_slice(line.as_bytes());
    }

    /// Returns `None` when the process has ended. Nothing is lost if the future is dropped.
    pub async fn next_event(&mut self) -> Option<Value> {
        let line = loop {
            let input = &self.unwritten_input;
            tokio::select! {
                biased;
                written = self.stdin.write(input), if !input.is_empty() => {
                    // If it has died, its output ends too, and says more than a broken pipe does.
                    let count = written.unwrap_or(input.len());
                    self.discard_input(count);
                }
                line = self.stdout_lines.next_segment() => break line.ok()??,
            }
        };
        let event = serde_json::from_str(&repair(&line)).unwrap_or_default();
        self.update_position(&event);
        if event["type"] == "system" && event["subtype"] == "init" {
            let names = items(&event["tools"]).iter().map(string);
            self.offered_tools = names.map(String::from).collect();
        }
        Some(event)
    }

    fn discard_input(&mut self, count: usize) {
        self.unwritten_input.advance(count);
        if self.unwritten_input.is_empty() {
            // The buffer is freed, so that a warm sandbox does not keep its largest message.
            self.unwritten_input = BytesMut::new();
        }
    }

    fn update_position(&mut self, event: &Value) {
        let is_message = event["type"] == "assistant" || event["type"] == "user";
        if is_message && !is_from_subagent(event) && !is_echo(event) {
            self.position.last_message = event["uuid"].as_str().map(String::from);
        }
        if let Some(session) = event["session_id"].as_str() {
            self.position.session = session.into();
        }
    }

    /// Says why its output has ended.
    pub async fn describe_exit(&mut self) -> String {
        let status = self.child.wait().await;
        let stderr = (&mut self.stderr_text).await.unwrap_or_default();
        format!("Claude Code ended ({status}). {}", stderr.trim())
    }

    /// The commands that it is running. It gives each one a process group of its own.
    pub fn running_commands(&self) -> ProcessGroups {
        self.child.other_groups()
    }

    /// Kills it, with the commands that it runs.
    pub fn kill(&mut self) {
        self.was_killed = true;
        self.child.kill();
    }

    /// Lets it save its conversation, which a new process may be about to resume.
    pub async fn close(mut self) {
        drop(self.stdin);
        let _ = tokio::time::timeout(GRACE_PERIOD, self.child.wait()).await;
    }
}

async fn read_stderr(mut stderr: ChildStderr) -> String {
    let mut text = HeadAndTail::new(MAX_STDERR_BYTES);
    let mut buffer = [0; 1024];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        text.push(&buffer[..count]);
    }
    text.into_text()
}
