//! `nonnaclaw skill try`.

mod report;

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::timeout;

use self::report::{PollReport, Report};
use super::lookup::{FoundSkill, find_skill};
use crate::{
    channel::{ChannelClient, Page, PageReader},
    cli::{global::Global, output},
    config::desired::{Settings, Skill, Transport},
    domain::{
        clock::Clock,
        names::{BridgeId, ChatId, Name},
        redact,
        time::TimeExt,
    },
    mcp::{Bridge, Standalone, service::Service},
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
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let FoundSkill {
        skill,
        desired,
        chats: declared_chats,
    } = find_skill(&args.name, global)?;
    let chats = if args.chat.is_empty() {
        declared_chats
    } else {
        named_chats(&args)
    };
    if matches!(skill.server.transport, Transport::Sandbox { .. }) {
        bail!("`{}` runs only inside a group's sandbox", args.name);
    }
    redact_secrets(&skill, &chats);
    ensure!(
        args.consume || skill.server.push_notification.is_none(),
        "`{}` pushes each message once, to whoever started it; stop the daemon, and pass --consume",
        args.name
    );

    let settings = desired.settings.clone();
    let standalone = Standalone::new(desired)?;
    let supervision = &standalone.supervision;
    // A running daemon has the services. A second copy would compete for their ports and files.
    let mut services = Vec::new();
    if global.find_daemon().await?.is_none() {
        for (id, process) in &skill.services {
            services.push(Service::start(id, process.clone(), supervision, None));
        }
    }
    let id = BridgeId::of_skill(&args.name);
    let bridge = Bridge::start(&id, skill.server.clone(), supervision, None, None);
    let report = examine(&args, skill, bridge, settings, &chats).await;
    standalone.stop().await;

    let report = report?;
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

/// The chats of `--chat`. Each may be given with or without the skill's name before it.
fn named_chats(args: &Args) -> Vec<ChatId> {
    let prefix = format!("{}:", args.name);
    args.chat
        .iter()
        .map(|id| id.strip_prefix(&prefix).unwrap_or(id))
        .map(|id| ChatId::new(&args.name, id))
        .collect()
}

/// Has the skill's secrets hidden in all output. The ids of the chats stay readable.
fn redact_secrets(skill: &Skill, chats: &[ChatId]) {
    let of_server = skill.server.transport.secrets();
    let of_services = skill
        .services
        .values()
        .flat_map(|service| service.secrets());
    let secrets = of_server
        .chain(of_services)
        .filter_map(|secret| secret.expose().ok());
    let chat_ids: String = chats.iter().map(ChatId::id).collect();
    redact::learn(secrets, &chat_ids);
}

/// Lists the server's tools, and reads each feed once if the skill has any.
async fn examine(
    args: &Args,
    skill: Skill,
    bridge: Arc<Bridge>,
    settings: Arc<Settings>,
    chats: &[ChatId],
) -> Result<Report> {
    let mut report = Report {
        tools: bridge.session().await?.tools().to_vec(),
        ..Report::default()
    };
    let Some(channel) = skill.channel.filter(|channel| channel.inbound.is_some()) else {
        return Ok(report);
    };
    let client = &ChannelClient::new(args.name.clone(), Arc::new(channel), settings, bridge);
    if client.inbound()?.consumes && !args.consume {
        report.note = Some(
            "Not polled: the server hands each message over only once. Pass --consume to poll \
             anyway.",
        );
    } else if !client.channel.polls_each_chat {
        report.polls.push(try_feed(client, None).await?);
    } else if chats.is_empty() {
        report.note = Some(
            "Not polled: each chat is polled on its own, and none is declared. Pass --chat ID.",
        );
    } else {
        for chat in chats {
            report.polls.push(try_feed(client, Some(chat)).await?);
        }
    }
    Ok(report)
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
