//! `nonnaclaw turns`

mod timeline;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::{
    global::Global,
    output,
    time::{date_and_time, note_zone, start_of},
};
use crate::{
    domain::{ids::TurnId, names::Name},
    policy::calendar::PastTime,
    store::turns::{TurnFilter, TurnSummary},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Only this group's turns
    #[arg(short, long)]
    group: Option<Name>,
    /// Only turns since a time ("2027-03-01T15:30") or of the last while ("2h")
    #[arg(long, value_name = "WHEN")]
    since: Option<PastTime>,
    /// How many of the newest turns to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    limit: u32,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show what the model was told, what it wrote, and each call with its result
    Show {
        /// The turn's id, or the start of it
        id: TurnId,
    },
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let client = global.history().await?;
    if let Some(Command::Show { id }) = args.command {
        let turn = client.turn(&id).await?;
        return if global.json {
            output::json(&turn)
        } else {
            output::line(&timeline::render(&turn, &global.zone(&client).await?))
        };
    }
    let since = match args.since {
        Some(since) => Some(start_of(&since, &global.zone(&client).await?)?),
        None => None,
    };
    let filter = TurnFilter {
        group: args.group,
        since,
        limit: Some(args.limit),
        ..TurnFilter::default()
    };
    let turns = client.turns(&filter).await?;
    if global.json {
        return output::json(&turns);
    }
    if turns.is_empty() {
        return output::line(&match &filter.group {
            Some(group) => format!("No turn of a group named `{group}` matches."),
            None => "No turn matches.".into(),
        });
    }
    let zone = global.zone(&client).await?;
    note_zone(&zone);
    let header = [
        "ID", "STARTED", "GROUP", "CHAT", "SCHEDULE", "OUTCOME", "MODEL", "TOKENS", "COST",
    ];
    output::table(header, turns.into_iter().map(|turn| row(turn, &zone)))
}

fn row(turn: TurnSummary, zone: &TimeZone) -> [String; 9] {
    [
        turn.id.to_string(),
        date_and_time(turn.started, zone),
        turn.group.to_string(),
        turn.chat.to_string(),
        turn.schedule.unwrap_or_default(),
        turn.outcome.to_string(),
        turn.model.unwrap_or_default(),
        turn.tokens.to_string(),
        turn.cost.to_string(),
    ]
}
