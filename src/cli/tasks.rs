//! `nonnaclaw tasks`

use anyhow::{Result, anyhow};

use super::output;
use crate::{
    cli::global::Global,
    daemon::control::Request,
    domain::{names::Name, text::clip},
    policy::calendar::parse_time,
    schedule::{
        Action, Listed, Query, {self},
    },
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// List the runs after this time: RFC 3339, or local as in "2027-03-01T15:30"
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// How many runs to list for each
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    next: u16,
    /// Only this group's
    #[arg(short, long)]
    group: Option<Name>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run it now, besides its set times
    Run { name: String },
    /// Keep it from running until it is resumed
    Pause { name: String },
    /// Let it run again
    Resume { name: String },
    /// Delete a task that an agent made
    Cancel { name: String },
    /// Show its last runs
    History { name: String },
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let act = async |name, action| {
        global
            .daemon()
            .await?
            .ask(&Request::Task { name, action })
            .await
    };
    let mut query = Query {
        group: args.group,
        from: None,
        next: args.next.into(),
        history: 5,
    };
    match args.command {
        Some(Command::Run { name }) => act(name, Action::Run).await,
        Some(Command::Pause { name }) => act(name, Action::Pause).await,
        Some(Command::Resume { name }) => act(name, Action::Resume).await,
        Some(Command::Cancel { name }) => act(name, Action::Cancel).await,
        Some(Command::History { name }) => {
            query.history = 100;
            let task = list(global, query, None)
                .await?
                .into_iter()
                .find(|task| task.name == name);
            let history = task
                .ok_or_else(|| anyhow!("there is no task `{name}`"))?
                .history;
            let rows = history.iter().map(|run| {
                [
                    format!("{:.0}", run.due),
                    outcome(run),
                    run.error.clone().unwrap_or_default(),
                ]
            });
            if global.json {
                output::json(&history)
            } else {
                output::table(["DUE", "OUTCOME", "ERROR"], rows)
            }
        }
        None => match list(global, query, args.from).await? {
            tasks if global.json => output::json(&tasks),
            tasks if tasks.is_empty() => output::line("There are no schedules or tasks."),
            tasks => output::table(
                ["NAME", "GROUP", "WHEN", "NEXT", "LAST RUN", "PROMPT"],
                tasks.into_iter().flat_map(rows),
            ),
        },
    }
}

async fn list(global: &Global, mut query: Query, from: Option<String>) -> Result<Vec<Listed>> {
    let daemon = global.find_daemon().await?;
    let desired = (daemon.is_none() || from.is_some())
        .then(|| crate::config::load(&global.source(false)).into_desired());
    let zone = desired
        .iter()
        .flatten()
        .next()
        .map_or_else(jiff::tz::TimeZone::system, |desired| {
            desired.settings.zone.clone()
        });
    query.from = from
        .map(|time| parse_time(&time, &zone).map_err(|why| anyhow!(why)))
        .transpose()?
        .map(|time| time.as_millisecond());
    match (daemon, desired) {
        (Some(mut daemon), _) => daemon.ask(&Request::Tasks(query)).await,
        (None, desired) => {
            schedule::list_offline(
                &desired.ok_or_else(|| anyhow!("there is no config"))??,
                query,
            )
            .await
        }
    }
}

fn outcome(run: &crate::store::tasks::Run) -> String {
    run.outcome.clone().unwrap_or_else(|| "running".into())
}

/// Runs after the first get a row each.
fn rows(task: Listed) -> Vec<[String; 6]> {
    let mut next = task.next.into_iter();
    let first = next
        .next()
        .unwrap_or_else(|| if task.paused { "paused" } else { "never" }.into());
    let last = task.history.first().map(outcome).unwrap_or_default();
    let head = [
        task.name,
        task.group,
        task.when,
        first,
        last,
        clip(&task.prompt, 50),
    ];
    let more = next.map(|time| ["", "", "", &time, "", ""].map(String::from));
    [head].into_iter().chain(more).collect()
}
