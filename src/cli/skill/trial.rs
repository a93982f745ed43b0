//! `nonnaclaw skill try`.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{declared, output};
use crate::{
    channel::{Line, Page},
    cli::global::Global,
    config::desired::{Settings, Skill, Transport},
    domain::{
        names::{ChatId, Name},
        redact,
        state_dir::StateDir,
        text::{clip, one_line, printable},
        time::now,
    },
    mcp::{Bridge, Json, Supervision, service::Service},
};

/// `$since` lies this far back, so that there is something to see.
const LOOK_BACK: i64 = 7 * 86_400_000;
const WAIT_FOR_PUSH: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// A skill of the config
    name: Name,
    /// A chat to poll, by the server's id for it [default: the declared ones]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat: Vec<String>,
    /// Also read from a server that hands each message over only once. The daemon will not get those
    #[arg(long)]
    consume: bool,
}

#[derive(Default, Serialize)]
struct Report {
    tools: Vec<Value>,
    polls: Vec<Poll>,
    /// Why nothing was polled.
    note: Option<&'static str>,
}

#[derive(Default, Serialize)]
struct Poll {
    arguments: Option<Box<RawValue>>,
    raw: Option<Box<RawValue>>,
    messages: Vec<Box<RawValue>>,
    problems: Vec<String>,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let (skill, settings, mut chats) = declared(&args.name, global)?;
    if !args.chat.is_empty() {
        let prefix = format!("{}:", args.name);
        chats = args
            .chat
            .iter()
            .map(|id| ChatId::new(&args.name, id.strip_prefix(&prefix).unwrap_or(id)))
            .collect();
    }
    if matches!(skill.server.transport, Transport::Sandbox { .. }) {
        bail!("`{}` runs only inside a group's sandbox", args.name);
    }
    let secrets = skill.server.transport.secrets().chain(
        skill
            .services
            .values()
            .flat_map(|service| service.secrets()),
    );
    redact::learn(
        secrets.filter_map(|secret| secret.expose().ok()),
        &chats.iter().map(ChatId::id).collect::<String>(),
    );
    ensure!(
        args.consume || skill.server.push.is_none(),
        "`{}` pushes each message once, to whoever started it; stop the daemon, and pass --consume",
        args.name
    );

    let with = Supervision::new(StateDir::new(&settings.state_dir));
    // A running daemon has the services, and a second copy would fight it for their ports and files.
    let alone = global.find_daemon().await?.is_none();
    let services = skill.services.iter().filter(|_| alone);
    let _services: Vec<_> = services
        .map(|(id, process)| Service::start(id, process.clone(), &with, None))
        .collect();
    let bridge = Bridge::start(
        &crate::domain::names::BridgeId::of_skill(&args.name),
        skill.server.clone(),
        &with,
        None,
        None,
    );
    let report = examine(skill, bridge, settings, &chats, args.consume).await;
    with.tasks.stop().await;

    let report = report?;
    output::write(&redact::text(&if global.json {
        serde_json::to_string_pretty(&report)?
    } else {
        report.describe()
    }))?;
    Ok(
        if report.polls.iter().all(|poll| poll.problems.is_empty()) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        },
    )
}

async fn examine(
    skill: Skill,
    bridge: Arc<Bridge>,
    settings: Arc<Settings>,
    chats: &[ChatId],
    consume: bool,
) -> Result<Report> {
    let mut report = Report {
        tools: bridge.session().await?.tools().to_vec(),
        ..Report::default()
    };
    let Some(channel) = skill.channel.filter(|channel| channel.inbound.is_some()) else {
        return Ok(report);
    };
    let line = Line {
        channel: channel.into(),
        bridge,
        settings,
        mapper: Arc::default(),
    };
    let chats: Vec<_> = if line.channel.polls_each_chat {
        chats.iter().map(Some).collect()
    } else {
        vec![None]
    };
    if line.inbound()?.consumes && !consume {
        report.note = Some(
            "Not polled: the server hands each message over only once. Pass --consume to poll anyway.",
        );
    } else if chats.is_empty() {
        report.note = Some(
            "Not polled: each chat is polled on its own, and none is declared. Pass --chat ID.",
        );
    } else {
        for chat in chats {
            let mut poll = Poll::default();
            match poll.read(&line, chat).await {
                Ok(page) => {
                    let fields = page
                        .items
                        .iter()
                        .map(|item| serde_json::value::to_raw_value(&item.fields));
                    (poll.messages, poll.problems) =
                        (fields.collect::<Result<_, _>>()?, page.problems);
                }
                Err(error) => poll.problems.push(format!("{error:#}")),
            }
            report.polls.push(poll);
        }
    }
    Ok(report)
}

impl Poll {
    /// Keeps each step's result, since those before a failure explain it.
    async fn read(&mut self, line: &Line, chat: Option<&ChatId>) -> Result<Page> {
        if line.inbound()?.notification.is_some() {
            output::note("Waiting for a message to be pushed…");
            let pushed =
                tokio::time::timeout(WAIT_FOR_PUSH, line.bridge.pushes.lock().await.recv()).await;
            let params: Json = pushed
                .ok()
                .flatten()
                .context("nothing was pushed in two minutes")?;
            self.raw = Some(params.parse()?);
            return line.read_push(&params).await;
        }
        let arguments = line
            .poll_arguments(chat, None, (now() - LOOK_BACK) / 1000)
            .await?;
        self.arguments = Some(RawValue::from_string(arguments.clone())?);
        let result = line.poll(&arguments).await?;
        self.raw = Some(result.parse()?);
        line.read(chat, &arguments, &result).await
    }
}

impl Report {
    fn describe(&self) -> String {
        let mut lines = vec!["Tools (? marks an optional argument):".into()];
        lines.extend(
            self.tools
                .iter()
                .map(|tool| format!("  {}", signature(tool))),
        );
        for Poll {
            arguments,
            raw,
            messages,
            problems,
        } in &self.polls
        {
            lines.extend(
                arguments
                    .iter()
                    .map(|arguments| format!("\nPoll: {arguments}")),
            );
            lines.extend(
                raw.iter()
                    .map(|raw| format!("\nRaw:\n  {}", blocks(raw).replace('\n', "\n  "))),
            );
            lines.push(format!("\nMapped ({}):", messages.len()));
            lines.extend(messages.iter().map(|message| format!("  {message}")));
            lines.extend(
                problems
                    .iter()
                    .map(|problem| format!("  error: {}", one_line(problem))),
            );
        }
        lines.extend(self.note.map(|note| format!("\n{note}")));
        printable(&lines.join("\n"))
    }
}

fn signature(tool: &Value) -> String {
    let schema = &tool["inputSchema"];
    let required = |name: &str| {
        schema["required"]
            .as_array()
            .is_some_and(|all| all.contains(&name.into()))
    };
    let names = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys());
    let arguments: Vec<_> = names
        .map(|name| format!("{name}{}", if required(name) { "" } else { "?" }))
        .collect();
    let about = tool["description"]
        .as_str()
        .and_then(|text| text.trim().lines().next())
        .unwrap_or_default();
    one_line(
        format!(
            "{}({})  {}",
            tool["name"].as_str().unwrap_or("?"),
            arguments.join(", "),
            clip(about, 80)
        )
        .trim(),
    )
}

/// A result's text blocks, which are what the filters get; else all of it.
fn blocks(raw: &RawValue) -> String {
    let result: Value = serde_json::from_str(raw.get()).unwrap_or_default();
    let texts: Vec<_> = result["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|b| b["text"].as_str())
        .collect();
    if texts.is_empty() {
        raw.get().into()
    } else {
        texts.join("\n")
    }
}
