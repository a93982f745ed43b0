//! `nonnaclaw queue`

use anyhow::{Result, ensure};

use super::{global::Global, output};
use crate::{
    api::types::{QueueChange, QueueSelection},
    domain::text::clip,
    store::queue::{Item, ItemId},
};

const MAX_TEXT_SHOWN: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Bring back what was set aside, and try what waits at once
    Retry(Selection),
    /// Take items out of the queue for good
    Drop(Selection),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Selection {
    /// As `queue` lists them, such as in-12 or out-7
    #[arg(value_name = "ID")]
    ids: Vec<ItemId>,
    /// All that `queue` lists: what waits, and what was set aside
    #[arg(long)]
    all: bool,
}

impl From<Selection> for QueueSelection {
    fn from(Selection { ids, all }: Selection) -> Self {
        Self { ids, all }
    }
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    match args.command {
        None => print_list(global.history().await?.queue().await?, global),
        Some(Command::Retry(selection)) => {
            let change = global.daemon().await?.retry(&selection.into()).await?;
            print_change(&change, "retried", global)
        }
        Some(Command::Drop(selection)) => {
            let change = global.daemon().await?.discard(&selection.into()).await?;
            print_change(&change, "dropped", global)
        }
    }
}

fn print_list(items: Vec<Item>, global: &Global) -> Result<()> {
    if global.json {
        return output::json(&items);
    }
    if items.is_empty() {
        return output::line("Nothing waits, and nothing was set aside.");
    }
    let rows = items.into_iter().map(|item| {
        [
            item.id.to_string(),
            item.state.to_string(),
            item.chat.to_string(),
            clip(&item.text, MAX_TEXT_SHOWN),
            item.cause.unwrap_or_default(),
        ]
    });
    output::table(["ID", "STATE", "CHAT", "TEXT", "CAUSE"], rows)
}

/// Fails if any item was left as it is.
fn print_change(change: &QueueChange, done: &str, global: &Global) -> Result<()> {
    if global.json {
        output::json(change)?;
    } else if change.changed.is_empty() && change.unchanged.is_empty() {
        output::line("The queue is empty.")?;
    } else {
        for id in &change.changed {
            output::line(&format!("{id} was {done}."))?;
        }
    }
    let reasons: Vec<_> = change
        .unchanged
        .iter()
        .map(|item| format!("{} was not {done}: {}", item.id, item.reason))
        .collect();
    ensure!(reasons.is_empty(), reasons.join("\n"));
    Ok(())
}
