//! How Claude Code is started.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use serde_json::json;

use super::position::Position;
use crate::{
    agent::{
        gateway,
        mcp::Tool,
        prompt::{sections, system_prompt},
    },
    wire::{Model, Turn, Web, paths},
};

/// Its tools for scheduling and messaging are left out. They would compete with the host's, and
/// what they set up would end with the sandbox.
const OWN_TOOLS: &str = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Skill,Write";

/// The proxy serves only the group's model, so every name for a model has to mean that one.
const MODEL_VARIABLES: [&str; 6] = [
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

/// The variables that are set to 1.
const SWITCHES: [&str; 6] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    // Work that ended after its turn would have no chat to answer.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    // Memory is in our system prompt, which is the same for both engines.
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    // These skills are for programmers at a terminal, and cost tokens in every conversation.
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS",
    "CLAUDE_CODE_SUBAGENT_MODEL_FORCE",
];

const MAX_RETRIES: u32 = 4;

/// A call that waits for approval may take long, and the turn has its own time limit.
const HOST_TOOL_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// The group's own skills and subagents, under `.claude/` in its directory.
const EXTENSION_PATTERNS: [&str; 2] = ["skills/*/SKILL.md", "agents/*.md"];

/// All that Claude Code reads only when it starts. A process is kept for as long as this stays the
/// same, which is why some fields are only compared.
#[derive(PartialEq)]
pub struct LaunchSettings {
    group: String,
    model: Model,
    web: Web,
    max_steps: u32,
    isolated: bool,
    pub system_prompt: String,
    host_tools: Vec<Tool>,
    extensions: Vec<ExtensionFile>,
}

#[derive(PartialEq)]
struct ExtensionFile {
    path: PathBuf,
    modified: Option<SystemTime>,
}

impl LaunchSettings {
    pub fn new(turn: &Turn, host_tools: Vec<Tool>) -> Self {
        Self {
            group: turn.group.clone(),
            model: turn.models[0].clone(),
            web: turn.web,
            max_steps: turn.max_steps,
            isolated: turn.isolated,
            system_prompt: system_prompt(&sections(turn), &turn.models[0]),
            host_tools,
            extensions: find_extension_files(),
        }
    }

    pub fn command(&self, system_prompt_file: &Path, resume_at: Option<&Position>) -> Command {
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
            // The echo of a message shows that it has entered the conversation.
            "--replay-user-messages",
            // The sandbox and the host's scopes are the boundary, and nobody is there to be asked.
            "--dangerously-skip-permissions",
            "--strict-mcp-config",
            // By default a resumed conversation keeps its first system prompt, with the old memory.
            "--system-prompt-snapshot=off",
        ]);
        command
            .arg("--append-system-prompt-file")
            .arg(system_prompt_file);
        command.arg(format!("--model={}", self.model.name));
        command.arg(format!("--max-turns={}", self.max_steps));
        // The preflight asks Anthropic about each host, which the group's `network` may not allow.
        command
            .arg("--settings")
            .arg(json!({"skipWebFetchPreflight": true}).to_string());
        self.add_tool_arguments(&mut command);
        self.add_session_arguments(&mut command, resume_at);
        self.add_environment(&mut command);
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
    }

    fn add_session_arguments(&self, command: &mut Command, resume_at: Option<&Position>) {
        if let Some(position) = resume_at {
            command.arg(format!("--resume={}", position.session));
            // Naming the message leaves out whatever a failed turn has added after it.
            if let Some(message) = &position.last_message {
                command.arg(format!("--resume-session-at={message}"));
            }
        }
        if self.isolated {
            command.arg("--no-session-persistence");
        }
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
            .env(
                "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
                model.context_tokens.to_string(),
            )
            .env(
                "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
                model.reserved_output_tokens().to_string(),
            )
            .env("CLAUDE_CODE_MAX_RETRIES", MAX_RETRIES.to_string())
            .env("ENABLE_TOOL_SEARCH", "false")
            .env("MCP_TOOL_TIMEOUT", &tool_timeout)
            .env("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", &tool_timeout);
    }
}

fn find_extension_files() -> Vec<ExtensionFile> {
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
