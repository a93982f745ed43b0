//! `nonnaclaw tasks`

use anyhow::{Context, Result, anyhow};
use jiff::{Timestamp, tz::TimeZone};

use super::{
    global::Global,
    output,
    time::{date_and_time, note_zone, zone_named},
};
use crate::{
    api::{client::Client, types::TaskAction},
    config,
    domain::{clock::Clock, names::Name, state_dir::StateDir, text::clip},
    policy::calendar::parse_time,
    schedule::{self, Action, ListedTask, TaskQuery},
    store::{Store, tasks::Run},
};

/// How many past runs the list has for each task, and how many `history` shows.
const RUNS_IN_LIST: u32 = 5;
const RUNS_IN_HISTORY: u32 = 100;

const MAX_PROMPT_SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// List the runs after this time: RFC 3339, or local as in "2027-03-01T15:30"
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// How many runs to list for each
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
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
    let query = TaskQuery {
        group: args.group,
        from: None,
        next: args.next,
        history: RUNS_IN_LIST,
    };
    let (name, action) = match args.command {
        None => return print_list(list(global, query, args.from.as_deref()).await?, global),
        Some(Command::History { name }) => return print_history(&name, query, global).await,
        Some(Command::Run { name }) => (name, Action::Run),
        Some(Command::Pause { name }) => (name, Action::Pause),
        Some(Command::Resume { name }) => (name, Action::Resume),
        Some(Command::Cancel { name }) => (name, Action::Cancel),
    };
    let daemon = global.daemon().await?;
    warn_of_refused_config(&daemon).await;
    daemon.act_on_task(&TaskAction { name, action }).await
}

/// A schedule that was just edited keeps its old form while the daemon refuses the config.
async fn warn_of_refused_config(daemon: &Client) {
    let status = daemon.status().await;
    if status.is_ok_and(|status| status.config.error.is_some()) {
        output::note(
            "warning: the last reload was refused, so the daemon still runs the schedules of the \
             config before it; `nonnaclaw status` says why",
        );
    }
}

async fn list(
    global: &Global,
    mut query: TaskQuery,
    from: Option<&str>,
) -> Result<Vec<ListedTask>> {
    if let Some(daemon) = global.find_daemon().await? {
        warn_of_refused_config(&daemon).await;
        if from.is_some() {
            query.from = parse_from(from, &global.zone(&daemon).await?)?;
        }
        return daemon.tasks(&query).await;
    }
    let desired = config::load(&global.source()).into_desired()?;
    query.from = parse_from(from, &desired.settings.zone)?;
    let database = StateDir::new(&desired.settings.state_dir).database();
    let mut stored = Vec::new();
    if database.exists() {
        stored = Client::without_daemon(Store::open_for_reading(&database, Clock::System)?)
            .tasks(&query)
            .await?;
    }
    Ok(schedule::list_as_declared(
        &desired,
        stored,
        &query,
        Clock::System.now(),
    ))
}

fn parse_from(text: Option<&str>, zone: &TimeZone) -> Result<Option<Timestamp>> {
    text.map(|text| parse_time(text, zone).map_err(|reason| anyhow!(reason)))
        .transpose()
}

fn print_list(tasks: Vec<ListedTask>, global: &Global) -> Result<()> {
    if global.json {
        return output::json(&tasks);
    }
    if tasks.is_empty() {
        return output::line("There are no schedules or tasks.");
    }
    output::table(
        ["NAME", "GROUP", "WHEN", "NEXT", "LAST RUN", "PROMPT"],
        tasks.into_iter().flat_map(rows),
    )
}

/// Each coming run after the first gets a row of its own.
fn rows(task: ListedTask) -> Vec<[String; 6]> {
    let mut coming = task.next.into_iter();
    let no_run = if task.paused { "paused" } else { "never" };
    let mut rows = vec![[
        task.name,
        task.group.to_string(),
        task.when,
        coming.next().unwrap_or_else(|| no_run.into()),
        task.history.first().map(outcome).unwrap_or_default(),
        clip(&task.prompt, MAX_PROMPT_SHOWN),
    ]];
    rows.extend(coming.map(|time| ["", "", "", &time, "", ""].map(String::from)));
    rows
}

async fn print_history(name: &str, mut query: TaskQuery, global: &Global) -> Result<()> {
    query.history = RUNS_IN_HISTORY;
    let tasks = list(global, query, None).await?;
    let task = tasks.into_iter().find(|task| task.name == name);
    let task = task.with_context(|| format!("there is no task `{name}`"))?;
    if global.json {
        return output::json(&task.history);
    }
    if task.history.is_empty() {
        return output::line("No run of it is recorded.");
    }
    let zone = zone_named(task.timezone);
    note_zone(&zone);
    let rows = task.history.iter().map(|run| {
        [
            date_and_time(run.due, &zone),
            outcome(run),
            run.error.clone().unwrap_or_default(),
        ]
    });
    output::table(["DUE", "OUTCOME", "ERROR"], rows)
}

fn outcome(run: &Run) -> String {
    match run.outcome {
        None => "waiting or running".into(),
        Some(_) if run.unsent => "not sent".into(),
        Some(outcome) => outcome.to_string(),
    }
}
