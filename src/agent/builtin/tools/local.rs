//! The tools that the engine runs by itself, inside the sandbox.

use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{fetch, files, output::ToolOutput};
use crate::{
    agent::{builtin::prefix::OfferedTool, exact, shell},
    wire::Web,
};

const DEFAULT_BASH_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub enum LocalTool {
    Bash,
    ReadFile,
    WriteFile,
    EditFile,
    WebFetch,
}

impl LocalTool {
    pub fn available(web: Web) -> Vec<Self> {
        let mut tools = vec![Self::Bash, Self::ReadFile, Self::WriteFile, Self::EditFile];
        if web != Web::None {
            tools.push(Self::WebFetch);
        }
        tools
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::ReadFile => "read_file",
            Self::WriteFile => "write_file",
            Self::EditFile => "edit_file",
            Self::WebFetch => "web_fetch",
        }
    }

    pub fn definition(self) -> OfferedTool {
        OfferedTool::new(self.name(), self.description(), &self.schema())
    }

    fn description(self) -> &'static str {
        match self {
            Self::Bash => "Run a command in a new shell.",
            Self::ReadFile => "Read text, a PDF or an image, from byte `offset` or `page`.",
            Self::WriteFile => "Create or replace a file.",
            Self::EditFile => {
                "Replace `old`, which must occur once unless `all` is true, with `new`."
            }
            Self::WebFetch => "Read a web page, as read_file reads a file.",
        }
    }

    fn schema(self) -> Value {
        let string = json!({"type": "string"});
        match self {
            Self::Bash => {
                let timeout = json!({"type": "integer", "description": "Seconds. Default: 120"});
                object_schema(json!({"command": string, "timeout": timeout}), &["command"])
            }
            Self::ReadFile => paged_schema("path"),
            Self::WriteFile => object_schema(
                json!({"path": string, "content": string}),
                &["path", "content"],
            ),
            Self::EditFile => object_schema(
                json!({"path": string, "old": string, "new": string, "all": {"type": "boolean"}}),
                &["path", "old", "new"],
            ),
            Self::WebFetch => paged_schema("url"),
        }
    }

    /// The output has `max_bytes` at most, plus a last line such as an exit status.
    pub async fn run(
        self,
        arguments: &Value,
        max_bytes: usize,
        cancellation: &CancellationToken,
    ) -> anyhow::Result<ToolOutput> {
        match self {
            Self::Bash => bash(parse(arguments)?, max_bytes, cancellation).await,
            Self::ReadFile => files::read(parse(arguments)?, max_bytes).await,
            Self::WriteFile => files::write(parse(arguments)?),
            Self::EditFile => files::edit(parse(arguments)?),
            Self::WebFetch => fetch::fetch(parse(arguments)?, max_bytes).await,
        }
    }
}

/// The schema of a tool that reads a part of what its argument `source` names.
fn paged_schema(source: &str) -> Value {
    let properties = json!({
        source: {"type": "string"},
        "offset": {"type": "integer"},
        "page": {"type": "integer"},
        "as_images": {"type": "boolean", "description": "Also see a PDF's pages"},
    });
    object_schema(properties, &[source])
}

fn object_schema(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> anyhow::Result<T> {
    let json = exact::to_string(arguments);
    let mut deserializer = serde_json::Deserializer::from_str(&json);
    serde_path_to_error::deserialize(&mut deserializer).context("bad arguments")
}

#[derive(Deserialize)]
struct BashArguments {
    command: String,
    /// In seconds.
    timeout: Option<u32>,
}

async fn bash(
    arguments: BashArguments,
    max_bytes: usize,
    cancellation: &CancellationToken,
) -> anyhow::Result<ToolOutput> {
    let timeout = match arguments.timeout {
        None | Some(0) => DEFAULT_BASH_TIMEOUT,
        Some(seconds) => Duration::from_secs(seconds.into()),
    };
    let finished = shell::run(&arguments.command, timeout, max_bytes, cancellation).await?;
    if finished.exit_code() == Some(0) {
        return Ok(ToolOutput::success(finished.output));
    }
    let text = format!("{}\n[{}]", finished.output, finished.termination);
    Ok(ToolOutput::failure(text))
}
