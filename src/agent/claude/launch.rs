//! How Claude Code is started.

use std::{
    fs, io,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{conversation::Position, events::HOST_TOOL_PREFIX};
use crate::{
    agent::{disk, gateway, mcp::Tool},
    wire::{Effort, Model, READ_FIRST, Web, paths},
};

/// Its tools for scheduling and messaging are left out. They would compete with the host's, and
/// what they set up would end with the sandbox.
const OWN_TOOLS: &str = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Skill,Write";

/// The proxy serves one model at each address, so every name for a model has to mean that one.
const MODEL_VARIABLES: [&str; 6] = [
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

/// The variables that are set to 1.
const SWITCHES: [&str; 7] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    // Work that ended after its turn would have no chat to answer.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    // Memory is in our system prompt, which is the same for both engines.
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    // These skills are for programmers at a terminal, and cost tokens in every conversation.
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS",
    "CLAUDE_CODE_SUBAGENT_MODEL_FORCE",
    // Our system prompt describes the group's playbooks, so its own list needs only their names.
    "SLASH_COMMAND_TOOL_CHAR_BUDGET",
];

const MAX_RETRIES: u32 = 4;
const MAX_RETRIES_BEFORE_FALLBACK: u32 = 1;

/// Claude Code compacts early enough to keep its output limit free, but never more than this.
const MAX_RESERVED_OUTPUT_TOKENS: u32 = 20_000;

/// A call that waits for approval may take long, and the turn has its own time limit.
const HOST_TOOL_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// The group's own skills and subagents, under `.claude/` in its directory.
const EXTENSION_PATTERNS: [&str; 2] = ["skills/*/SKILL.md", "agents/*.md"];

/// All that Claude Code reads only when it starts. A process is kept for as long as this stays the
/// same, which is why some fields are only compared.
#[derive(Clone, PartialEq)]
pub struct LaunchSettings {
    pub purpose: Purpose,
    pub group: String,
    pub model: Model,
    /// There is a fallback, or the model is known to be unavailable.
    pub has_few_retries: bool,
    pub web: Web,
    pub max_steps: u32,
    pub isolated: bool,
    /// Claude Code writes the conversation to disk.
    pub is_resumable: bool,
    pub system_prompt: String,
    pub host_tools: Arc<[Tool]>,
    /// The names of the host's tools that the model is not offered.
    pub refused_tools: Vec<String>,
    pub extensions: Vec<ExtensionFile>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Turns,
    /// It works on a copy of the conversation, does not compact it, and runs only the file tools.
    Saving,
}

#[derive(Clone, PartialEq)]
pub struct ExtensionFile {
    path: PathBuf,
    modified: Option<SystemTime>,
}

/// The files through which one process is told things. They are deleted when this is dropped.
pub struct SessionFiles {
    system_prompt: NamedTempFile,
    /// The model reads this right after a compaction.
    pub update: NamedTempFile,
    /// While this is not empty, the main agent's calls are refused.
    pub hold: NamedTempFile,
}

impl SessionFiles {
    pub fn new(system_prompt: &str) -> io::Result<Self> {
        let files = Self {
            system_prompt: NamedTempFile::new()?,
            update: NamedTempFile::new()?,
            hold: NamedTempFile::new()?,
        };
        fs::write(&files.system_prompt, system_prompt)?;
        Ok(files)
    }

    fn hooks(&self) -> Value {
        let tell_update = format!("cat '{}'", self.update.path().display());
        // A subagent is part of a call that has started, and is never given a message to read.
        let hold_call = format!(
            "if test -s '{}' && ! grep -q '\"agent_id\":'; then echo '{READ_FIRST}' >&2; exit 2; fi",
            self.hold.path().display()
        );
        let run = |command: &str| json!([{"type": "command", "command": command}]);
        json!({
            "SessionStart": [{"matcher": "compact", "hooks": run(&tell_update)}],
            "PreToolUse": [{"hooks": run(&hold_call)}],
        })
    }
}

impl LaunchSettings {
    pub fn command(&self, files: &SessionFiles, position: &Position) -> Command {
        let mut command = Command::new("claude");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.args([
            "--print",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--include-partial-messages",
            // The echo of a message shows that it has entered the conversation.
            "--replay-user-messages",
            // The sandbox and the host's scopes are the boundary, and nobody is there to be asked.
            "--dangerously-skip-permissions",
            "--strict-mcp-config",
            // We decide when the system prompt is renewed, and a fallback may need another one.
            "--system-prompt-snapshot=off",
        ]);
        command
            .arg("--append-system-prompt-file")
            .arg(files.system_prompt.path());
        command.arg(format!("--model={}", self.model.name));
        command.arg(format!("--max-turns={}", self.max_steps));
        let settings = json!({
            // The preflight asks Anthropic about each host, which the group's `network` may not allow.
            "skipWebFetchPreflight": true,
            "hooks": files.hooks(),
            // A file of settings in the workspace could otherwise switch them off.
            "disableAllHooks": false,
        });
        command.arg(format!("--settings={settings}"));
        self.add_tool_arguments(&mut command);
        self.add_session_arguments(&mut command, position);
        self.add_model_limits(&mut command);
        self.add_environment(&mut command);
        disk::limit_shells_of(&mut command);
        command
    }

    fn add_tool_arguments(&self, command: &mut Command) {
        if !self.model.tools {
            command.arg("--tools=");
            return;
        }
        let mut tools = String::from(OWN_TOOLS);
        if self.web != Web::None {
            tools += ",WebFetch";
        }
        if self.model.web_search {
            tools += ",WebSearch";
        }
        command.arg(format!("--tools={tools}"));

        let url = gateway::url(&format!("mcp/{}", self.group));
        let config = json!({"mcpServers": {"nonnaclaw": {"type": "http", "url": url}}});
        command.arg(format!("--mcp-config={config}"));
        for tool in &self.refused_tools {
            command.arg(format!("--disallowedTools={HOST_TOOL_PREFIX}{tool}"));
        }
    }

    fn add_session_arguments(&self, command: &mut Command, position: &Position) {
        if position.has_begun() {
            command.arg(format!("--resume={}", position.session));
            // Naming the message leaves out whatever a failed turn has added after it.
            if let Some(message) = &position.last_message {
                command.arg(format!("--resume-session-at={message}"));
            }
        }
        if self.purpose == Purpose::Saving {
            command.arg("--fork-session");
            command.env("DISABLE_AUTO_COMPACT", "1");
            // Without compaction it would refuse a conversation that the model can still read.
            let context_tokens = self.model.context_tokens.to_string();
            command.env("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", context_tokens);
        }
        if !self.is_resumable {
            command.arg("--no-session-persistence");
        }
    }

    fn add_model_limits(&self, command: &mut Command) {
        let context_tokens = self.model.context_tokens.to_string();
        // The first holds for a model that Claude Code does not know, and the second for the others.
        command.env("CLAUDE_CODE_MAX_CONTEXT_TOKENS", &context_tokens);
        command.env("CLAUDE_CODE_AUTO_COMPACT_WINDOW", &context_tokens);
        if let Some(limit) = output_limit(&self.model) {
            command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", limit.to_string());
        }
        match self.model.effort {
            // Claude Code has no effort below "low".
            Some(Effort::None | Effort::Minimal) => {
                command.arg("--effort=low").env("MAX_THINKING_TOKENS", "0");
            }
            Some(effort) => {
                command.arg(format!("--effort={effort}"));
            }
            None => {}
        }

        let mut retries = MAX_RETRIES;
        if self.has_few_retries {
            retries = match self.purpose {
                Purpose::Turns => MAX_RETRIES_BEFORE_FALLBACK,
                // A silent model must be given up before the time for saving is over.
                Purpose::Saving => 0,
            };
            // A request that is not streamed could stay silent for the rest of the turn.
            command.env("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1");
        }
        command.env("CLAUDE_CODE_MAX_RETRIES", retries.to_string());
    }

    fn add_environment(&self, command: &mut Command) {
        let model = &self.model;
        let key_variable = if model.oauth {
            "CLAUDE_CODE_OAUTH_TOKEN"
        } else {
            "ANTHROPIC_API_KEY"
        };
        let tool_timeout = HOST_TOOL_TIMEOUT.as_millis().to_string();
        command
            .env(key_variable, "added-by-the-host")
            .env(
                "ANTHROPIC_BASE_URL",
                gateway::url(&format!("models/{}", model.id)),
            )
            .envs(MODEL_VARIABLES.map(|name| (name, &model.name)))
            .envs(SWITCHES.map(|name| (name, "1")))
            .env("ENABLE_TOOL_SEARCH", "false")
            .env("MCP_TOOL_TIMEOUT", &tool_timeout)
            .env("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", &tool_timeout);
    }
}

/// `None` leaves the limit to Claude Code. In a small context, a high limit would make it compact at
/// every step.
fn output_limit(model: &Model) -> Option<u32> {
    let reserved = model.reserved_output_tokens();
    if reserved < MAX_RESERVED_OUTPUT_TOKENS {
        return Some(reserved);
    }
    model.max_output_tokens
}

pub fn find_extension_files() -> Vec<ExtensionFile> {
    let mut files = Vec::new();
    for pattern in EXTENSION_PATTERNS {
        let Ok(matches) = glob::glob(&format!("{}/.claude/{pattern}", paths::GROUP)) else {
            continue;
        };
        for path in matches.filter_map(Result::ok) {
            let modified = path.metadata().and_then(|file| file.modified()).ok();
            files.push(ExtensionFile { path, modified });
        }
    }
    files
}
