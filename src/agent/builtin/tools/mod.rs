//! The tools of one turn: the engine's own, and the group's from the host.

mod fetch;
mod files;
mod remote;

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::conversation::{Call, Content, tokens};
use crate::{
    agent::{gateway::Gateway, link::Reporter, mcp, mcp::Tool, shell},
    wire::{Turn, Web, text::keep_ends},
};

/// The most bytes of one result that a model sees.
pub const MAX_OUTPUT: usize = 30_000;

/// Room for what a tool adds after its output, such as an exit status.
const FOOTER: usize = 200;

pub struct Toolbox<'a> {
    turn: &'a Turn,
    gateway: &'a Gateway,
    pub offered: Vec<Tool>,
    /// The size of `offered` in a request.
    pub tokens: usize,
    /// The host's name for each of its tools, by the name that the model sees.
    remote: HashMap<String, String>,
}

fn tool(name: &str, description: &str, required: &[&str], properties: Value) -> Tool {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Tool {
        name: name.into(),
        description: Some(description.into()),
        schema,
    }
}

fn own(web: Web) -> Vec<Tool> {
    let string = json!({"type": "string"});
    let offset = json!({"type": "integer", "description": "The byte to start at, to read on"});
    let timeout = json!({"type": "integer", "description": "Seconds. Default: 120"});
    let mut tools = vec![
        tool(
            "bash",
            "Run a command in a new shell, and return its output.",
            &["command"],
            json!({"command": string, "timeout": timeout}),
        ),
        tool(
            "read_file",
            "Read a text file, or look at an image.",
            &["path"],
            json!({"path": string, "offset": offset}),
        ),
        tool(
            "write_file",
            "Create or replace a file.",
            &["path", "content"],
            json!({"path": string, "content": string}),
        ),
        tool(
            "edit_file",
            "Replace the text `old`, which must occur once in the file unless `all` is true, with `new`.",
            &["path", "old", "new"],
            json!({"path": string, "old": string, "new": string, "all": {"type": "boolean"}}),
        ),
    ];
    if web != Web::None {
        tools.push(tool(
            "web_fetch",
            "Read a web page as text.",
            &["url"],
            json!({"url": string, "offset": offset}),
        ));
    }
    tools
}

impl<'a> Toolbox<'a> {
    pub fn new(turn: &'a Turn, gateway: &'a Gateway, listed: Vec<Tool>) -> Self {
        let (mut offered, mut remote) = (own(turn.web), HashMap::new());
        for tool in listed {
            let name = remote::name(&tool.name, |name| {
                name == "web_search" || offered.iter().any(|t| t.name == name)
            });
            remote.insert(name.clone(), tool.name);
            let description = Some(tool.description.unwrap_or_default());
            offered.push(Tool {
                name,
                description,
                schema: remote::schema(tool.schema),
            });
        }
        let size = |tool: &Tool| {
            tokens(tool.description.as_deref().unwrap_or_default())
                + tokens(&tool.schema.to_string())
        };
        let tokens = offered.iter().map(|tool| size(tool) + 16).sum();
        Self {
            turn,
            gateway,
            offered,
            tokens,
            remote,
        }
    }

    /// Runs a call. Either way the model gets about `max` bytes at most.
    pub async fn call(
        &self,
        call: &Call,
        max: usize,
        reporter: &Reporter,
    ) -> Result<Content, Content> {
        let ran = self.run(call, max - FOOTER, reporter).await;
        let (mut content, failed) = ran.unwrap_or_else(|error| (format!("{error:#}").into(), true));
        content.text = if content.text.trim().is_empty() {
            "(no output)".into()
        } else {
            keep_ends(&content.text, max)
        };
        if failed { Err(content) } else { Ok(content) }
    }

    /// The result, and whether it is a failure.
    async fn run(
        &self,
        call: &Call,
        max: usize,
        reporter: &Reporter,
    ) -> anyhow::Result<(Content, bool)> {
        let Call {
            name, arguments, ..
        } = call;
        anyhow::ensure!(arguments.is_object(), "the arguments must be a JSON object");
        let local =
            !self.remote.contains_key(name) && self.offered.iter().any(|tool| tool.name == *name);
        let host_name = self.remote.get(name).unwrap_or(name);
        reporter.tool(host_name, arguments, local).await?;
        if !local {
            // Also a name that was never offered: the host refuses it, and that is then in its audit trail.
            let arguments = serde_json::value::to_raw_value(arguments)?;
            return remote::content(
                &mcp::call(self.gateway, &self.turn.group, host_name, &arguments).await?,
            );
        }
        let content = match name.as_str() {
            "bash" => return bash(parse(arguments)?, max).await,
            "read_file" => files::read(parse(arguments)?, max)?,
            "write_file" => files::write(parse(arguments)?)?,
            "edit_file" => files::edit(parse(arguments)?)?,
            "web_fetch" => fetch::page(parse(arguments)?, max).await?,
            _ => bail!("there is no tool {name}"),
        };
        Ok((content, false))
    }
}

fn parse<'a, T: Deserialize<'a>>(arguments: &'a Value) -> anyhow::Result<T> {
    T::deserialize(arguments).context("bad arguments")
}

#[derive(Deserialize)]
struct Bash {
    command: String,
    timeout: Option<u32>,
}

async fn bash(Bash { command, timeout }: Bash, max: usize) -> anyhow::Result<(Content, bool)> {
    let time = Duration::from_secs(timeout.filter(|seconds| *seconds > 0).unwrap_or(120).into());
    let ran = shell::run(&command, time, max).await?;
    let failed = ran.status() != Some(0);
    Ok((
        if failed {
            format!("{}\n[{}]", ran.output, ran.end)
        } else {
            ran.output
        }
        .into(),
        failed,
    ))
}

/// One page of something `total` bytes long, which says how to get the next.
fn page(bytes: &[u8], offset: u64, total: u64) -> Content {
    let more = offset.saturating_add(bytes.len() as u64) < total;
    // A character that the page would split goes to the next one.
    let split = bytes
        .utf8_chunks()
        .last()
        .filter(|_| more)
        .map_or(0, |chunk| chunk.invalid().len());
    let bytes = &bytes[..bytes.len() - split];
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    if more {
        text += &format!(
            "\n[There are {total} bytes. Read on with offset {}.]",
            offset + bytes.len() as u64
        );
    }
    text.into()
}
