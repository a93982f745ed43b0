//! `nonnaclaw recall`

use anyhow::Result;
use jiff::tz::TimeZone;

use super::{
    global::Global,
    output,
    time::{date_and_time, end_of, note_zone, start_of},
};
use crate::{
    domain::{
        names::{ChatId, Name},
        text::one_line,
    },
    memory::search::{Query, Recalled},
    policy::calendar::PastTime,
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long)]
    group: Name,
    /// Any text. With none, the latest messages are listed
    #[arg(allow_hyphen_values = true)]
    query: Option<String>,
    /// Only messages since a day ("2027-03-01"), a time, or of the last while ("2h")
    #[arg(long, value_name = "WHEN")]
    since: Option<PastTime>,
    /// Only messages up to a time, or to the end of a day
    #[arg(long, value_name = "WHEN")]
    until: Option<PastTime>,
    /// Only this chat's messages
    #[arg(long)]
    chat: Option<ChatId>,
    /// List the messages around the one with this id
    #[arg(long, value_name = "ID", conflicts_with = "query")]
    around: Option<u32>,
    /// How many messages to print, up to 200 [default: 30]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let client = global.memory(false).await?;
    let zone = global.zone(&client).await?;
    let query = Query {
        query: args.query.unwrap_or_default(),
        since: args.since.map(|time| start_of(&time, &zone)).transpose()?,
        until: args.until.map(|time| end_of(&time, &zone)).transpose()?,
        chat: args.chat,
        around: args.around,
        limit: args.limit,
    };
    let found = client.recall(&args.group, &query).await?;
    if global.json {
        return output::json(&found);
    }
    if found.is_empty() {
        return output::line("Nothing was found.");
    }
    note_zone(&zone);
    print_messages(&found, &zone)
}

/// Each line of a text is indented, so that none can pass for the heading of another message.
pub fn print_messages(messages: &[Recalled], zone: &TimeZone) -> Result<()> {
    for message in messages {
        let time = date_and_time(message.time, zone);
        let sender = message.name.as_ref().unwrap_or(&message.sender);
        let mut heading = format!("#{}  {time}  {}  {sender}", message.id, message.chat);
        heading.extend(message.file.as_ref().map(|file| format!("  {file}")));
        let text = message.text.replace('\n', "\n    ");
        output::line(&format!("{}\n    {text}", one_line(&heading)))?;
    }
    Ok(())
}
