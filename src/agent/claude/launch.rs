//! How Claude Code is started. A process is kept for as long as its [`Launch`] stays the same.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

use serde_json::json;

use super::Conversation;
use crate::{
    agent::{mcp::Tool, prompt},
    wire::{Model, Turn, Web, paths},
};

/// Claude Code calls the group's tools by this and then their own names.
pub const TOOL_PREFIX: &str = "mcp__nonnaclaw__";

/// Its tools for scheduling and messaging are left out: they would compete with the host's, and
/// die with the sandbox.
const TOOLS: &str = "Agent,Bash,Edit,Glob,Grep,NotebookEdit,Read,Skill,Write";

/// The proxy serves only the group's model, so every name for a model has to mean that one.
const MODEL_VARIABLES: [&str; 6] = [
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];

const SWITCHES: [&str; 6] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    // Work that ended after its turn would have no chat to answer.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    // Memory is in our system prompt, the same for both engines.
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    // They are for programmers at a terminal, and cost tokens in every conversation.
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS",
    "CLAUDE_CODE_SUBAGENT_MODEL_FORCE",
];

/// All that Claude Code reads only when it starts.
#[derive(PartialEq)]
pub struct Launch {
    group: String,
    model: Model,
    web: Web,
    max_steps: u32,
    isolated: bool,
    pub system: String,
    tools: Vec<Tool>,
    extensions: Vec<(PathBuf, Option<SystemTime>)>,
}

impl Launch {
    pub fn new(turn: &Turn, tools: Vec<Tool>) -> Self {
        let files = ["skills/*/SKILL.md", "agents/*.md"]
            .map(|files| format!("{}/.claude/{files}", paths::GROUP));
        let files = files
            .iter()
            .filter_map(|files| glob::glob(files).ok())
            .flatten()
            .flatten();
        let dated = |path: PathBuf| {
            (
                path.clone(),
                path.metadata().and_then(|file| file.modified()).ok(),
            )
        };
        Self {
            group: turn.group.clone(),
            model: turn.model.clone(),
            web: turn.web,
            max_steps: turn.max_steps,
            isolated: turn.isolated,
            system: prompt::system(turn, turn.model.tools),
            tools,
            extensions: files.map(dated).collect(),
        }
    }

    pub fn command(&self, system: &Path, resume: Option<&Conversation>) -> Command {
        let (model, gateway) = (&self.model, format!("http://{}", paths::GATEWAY));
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
        ]);
        // The sandbox and the host's scopes are the boundary, and nobody is there to be asked.
        command.args(["--dangerously-skip-permissions", "--strict-mcp-config"]);
        // By default a resumed conversation keeps its first system prompt, and so its first memory.
        command
            .args([
                "--system-prompt-snapshot=off",
                "--append-system-prompt-file",
            ])
            .arg(system);
        command.args([
            format!("--model={}", model.name),
            format!("--max-turns={}", self.max_steps),
        ]);
        // The preflight asks Anthropic about each host, which the group's `network` may not allow.
        command
            .arg("--settings")
            .arg(json!({"skipWebFetchPreflight": true}).to_string());
        if model.tools {
            let fetch = if self.web == Web::None {
                ""
            } else {
                ",WebFetch"
            };
            let search = if model.web_search { ",WebSearch" } else { "" };
            let server = json!({"type": "http", "url": format!("{gateway}/mcp/{}", self.group)});
            command.arg(format!("--tools={TOOLS}{fetch}{search}"));
            command.arg(format!(
                "--mcp-config={}",
                json!({"mcpServers": {"nonnaclaw": server}})
            ));
        } else {
            command.arg("--tools=");
        }
        if let Some(Conversation { session, last, .. }) = resume {
            // Naming the message leaves out whatever a turn that failed has added since.
            command
                .arg(format!("--resume={session}"))
                .args(last.iter().map(|at| format!("--resume-session-at={at}")));
        }
        command.args(self.isolated.then_some("--no-session-persistence"));

        let key = if model.oauth {
            "CLAUDE_CODE_OAUTH_TOKEN"
        } else {
            "ANTHROPIC_API_KEY"
        };
        command
            .env(key, "added-by-the-host")
            .env("ANTHROPIC_BASE_URL", format!("{gateway}/model"));
        command
            .envs(MODEL_VARIABLES.map(|name| (name, &model.name)))
            .envs(SWITCHES.map(|name| (name, "1")));
        command.env(
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
            model.context_tokens.to_string(),
        );
        command.env(
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
            model.max_output_tokens.to_string(),
        );
        command
            .env("CLAUDE_CODE_MAX_RETRIES", "4")
            .env("ENABLE_TOOL_SEARCH", "false");
        // A call that waits for approval may take long, and the turn has its own time limit.
        let patience = ["MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"];
        command.envs(patience.map(|name| (name, "86400000")));
        command
    }
}
