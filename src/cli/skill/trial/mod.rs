//! `nonnaclaw skill try`.

mod echo;
mod report;
mod tools;

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use tokio::time::timeout;

use self::{
    echo::{Reading, send_test},
    report::{PollReport, Report},
};
use super::{
    lookup::{FoundSkill, find_skill},
    server::{OwnServer, SkillInDaemon, print_hints, unless_interrupted},
};
use crate::{
    channel::{ChannelClient, ChatServer, Page, PageReader},
    cli::{global::Global, output},
    config::types::{Format, Inbound},
    domain::{
        clock::Clock,
        names::{ChatId, Name},
        redact,
        time::TimeExt,
    },
};

/// `$since` lies this far back, so that there is something to see.
const LOOK_BACK: Duration = Duration::from_hours(7 * 24);

const WAIT_FOR_PUSH: Duration = Duration::from_mins(2);

#[derive(clap::Args)]
pub struct Args {
    /// A skill of the config
    name: Name,
    /// A chat to poll, by the server's id for it [default: the declared ones]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    chat: Vec<String>,
    /// Also read from a server that hands each message over only once. The daemon will not get
    /// those
    #[arg(long)]
    consume: bool,
    /// Send one test message to this chat, and look for its echo
    #[arg(long, value_name = "CHAT", allow_hyphen_values = true)]
    send: Option<String>,
}

impl Args {
    /// A chat may be given with or without the skill's name before it.
    fn chat_id(&self, id: &str) -> ChatId {
        let prefix = format!("{}:", self.name);
        ChatId::new(&self.name, id.strip_prefix(&prefix).unwrap_or(id))
    }
}

struct Trial<'a> {
    args: &'a Args,
    found: &'a FoundSkill,
    /// The chats to poll, if each is polled on its own.
    chats: Vec<ChatId>,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let name = &args.name;
    let found = find_skill(name, global)?;
    let channel = found.skill.channel.as_ref();
    ensure!(
        args.send.is_none() || channel.is_some_and(|channel| channel.outbound.is_some()),
        "`{name}` has no `outbound`, so it cannot send"
    );
    ensure!(args.send.as_deref() != Some(""), "--send needs a chat's id");
    let named = args
        .chat
        .iter()
        .chain(args.send.iter().filter(|_| args.chat.is_empty()));
    let mut chats: Vec<_> = named.map(|id| args.chat_id(id)).collect();
    if chats.is_empty() {
        chats.clone_from(&found.chats);
    }
    found.redact_secrets(&chats);
    let trial = Trial {
        args: &args,
        found: &found,
        chats,
    };
    let report = match SkillInDaemon::find(name, global).await? {
        // A second container could not reach the services in the daemon's.
        Some(daemon) if daemon.runs_server && daemon.runs_services && found.is_confined() => {
            trial.with_daemons_server(daemon).await?
        }
        daemon => trial.with_own_server(daemon.as_ref()).await?,
    };
    let text = if global.json {
        serde_json::to_string_pretty(&report)?
    } else {
        report.describe()
    };
    output::raw_line(&redact::text(&text))?;
    if report.has_problems() {
        Ok(ExitCode::FAILURE)
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

impl Trial<'_> {
    async fn with_daemons_server(&self, daemon: SkillInDaemon) -> Result<Report> {
        output::note("Using the daemon's server, since its container has the skill's services.");
        let daemon = Arc::new(daemon);
        let pushes = self.found.skill.server.push_notification.is_some();
        let obstacle = pushes.then_some("Not read: the daemon takes what the server pushes.");
        let work = async {
            self.examine(daemon.tools().await?, daemon.clone(), obstacle)
                .await
        };
        let report = unless_interrupted(work).await;
        with_hints(report, daemon.hints().await.unwrap_or_default())
    }

    async fn with_own_server(&self, daemon: Option<&SkillInDaemon>) -> Result<Report> {
        let name = &self.args.name;
        ensure!(
            self.args.consume || self.found.skill.server.push_notification.is_none(),
            "`{name}` pushes each message once, to whoever started it; stop the daemon, and pass --consume"
        );
        let server = OwnServer::start(name, self.found, daemon)?;
        let work = async {
            self.examine(server.tools().await?, server.bridge.clone(), None)
                .await
        };
        let report = unless_interrupted(work).await;
        with_hints(report, server.stop().await)
    }

    /// Reads each feed once if the skill has any, and makes the test send. `obstacle` says why
    /// nothing can be read from this server.
    async fn examine(
        &self,
        tools: Vec<Value>,
        server: Arc<dyn ChatServer>,
        obstacle: Option<&'static str>,
    ) -> Result<Report> {
        let mut report = Report {
            tools,
            ..Report::default()
        };
        let Some(channel) = self.found.skill.channel.clone() else {
            return Ok(report);
        };
        let settings = self.found.desired.settings.clone();
        let client = &ChannelClient::new(self.args.name.clone(), channel.into(), settings, server);
        let mut reading = Reading::NotAllowed;
        if let Some(inbound) = &client.channel.inbound {
            report.note = obstacle.or(self.why_not_polled(client, inbound));
            if report.note.is_none() {
                reading = Reading::Allowed;
                report.polls = self.read_feeds(client).await?;
            }
        }
        if let Some(id) = &self.args.send {
            report.send = Some(send_test(client, &self.args.chat_id(id), reading).await);
        }
        Ok(report)
    }

    fn why_not_polled(&self, client: &ChannelClient, inbound: &Inbound) -> Option<&'static str> {
        if inbound.consumes && !self.args.consume {
            Some(
                "Not polled: the server hands each message over only once. Pass --consume to poll anyway.",
            )
        } else if client.channel.polls_each_chat && self.chats.is_empty() {
            Some(
                "Not polled: each chat is polled on its own, and none is declared. Pass --chat ID.",
            )
        } else {
            None
        }
    }

    async fn read_feeds(&self, client: &ChannelClient) -> Result<Vec<PollReport>> {
        let mut polls = Vec::new();
        if client.channel.polls_each_chat {
            for chat in &self.chats {
                polls.push(try_feed(client, Some(chat)).await?);
            }
        // With a test send, the push to wait for is its echo.
        } else if self.args.send.is_none() || client.inbound()?.notification.is_none() {
            polls.push(try_feed(client, None).await?);
        }
        Ok(polls)
    }
}

/// Hints matter most when the server did not start, so they are shown with an error too.
fn with_hints(report: Result<Report>, hints: Vec<String>) -> Result<Report> {
    let report = report.inspect_err(|_| print_hints(&hints))?;
    Ok(Report { hints, ..report })
}

/// Reads one page. The report keeps each step's result, since those before a failure explain it.
async fn try_feed(client: &ChannelClient, chat: Option<&ChatId>) -> Result<PollReport> {
    let mut report = PollReport::default();
    let page = if client.inbound()?.notification.is_some() {
        wait_for_push(client, &mut report).await
    } else {
        poll_once(client, chat, &mut report).await
    };
    match page {
        Ok(page) => {
            for item in &page.items {
                report.messages.push(to_raw_value(&item.fields)?);
            }
            report.problems = page.problems;
        }
        Err(error) => report.problems.push(format!("{error:#}")),
    }
    if !report.problems.is_empty() && client.inbound()?.format == Format::Json {
        report.suggest_text_format_for_prose();
    }
    Ok(report)
}

async fn wait_for_push(client: &ChannelClient, report: &mut PollReport) -> Result<Page> {
    output::note("Waiting for a message to be pushed…");
    let pushes = client.pushes();
    let mut pushes = pushes.lock().await;
    let Ok(Some(params)) = timeout(WAIT_FOR_PUSH, pushes.recv()).await else {
        bail!("nothing was pushed in two minutes");
    };
    report.raw = Some(params.parse()?);
    PageReader::read_push(client, &params).await
}

async fn poll_once(
    client: &ChannelClient,
    chat: Option<&ChatId>,
    report: &mut PollReport,
) -> Result<Page> {
    let since = Clock::System.now().minus(LOOK_BACK);
    let arguments = client.poll_arguments(chat, None, since).await?;
    report.arguments = Some(RawValue::from_string(arguments.clone())?);
    let result = client.poll(&arguments).await?;
    report.raw = Some(result.parse()?);
    let reader = PageReader { client, chat };
    reader.read_result(&arguments, &result).await
}
