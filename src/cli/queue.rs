//! `nonnaclaw queue`

use anyhow::{Result, ensure};

use super::{global::Global, output};
use crate::{
    api::types::{QueueChange, QueueSelection},
    domain::text::clip,
    store::queue::{Item, ItemId, ItemState},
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
    Drop {
        #[command(flatten)]
        selection: Selection,
        /// With --all, also drop all that still waits to be answered or sent
        #[arg(long, conflicts_with = "ids")]
        include_waiting: bool,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Selection {
    /// As `queue` lists them, such as in-12 or out-7
    #[arg(value_name = "ID")]
    ids: Vec<ItemId>,
    /// All that was set aside. A retry also takes all that waits
    #[arg(long)]
    all: bool,
}

impl Selection {
    fn into_request(self, include_waiting: bool) -> QueueSelection {
        QueueSelection {
            ids: self.ids,
            all: self.all,
            include_waiting,
        }
    }
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    match args.command {
        None => print_list(global.history().await?.queue().await?, global),
        Some(Command::Retry(selection)) => {
            let request = selection.into_request(false);
            let change = global.daemon().await?.retry(&request).await?;
            print_change(&change, "retried", global)
        }
        Some(Command::Drop {
            selection,
            include_waiting,
        }) => drop_items(&selection.into_request(include_waiting), global).await,
    }
}

async fn drop_items(request: &QueueSelection, global: &Global) -> Result<()> {
    let daemon = global.daemon().await?;
    let change = daemon.discard(request).await?;
    print_change(&change, "dropped", global)?;
    if request.all && !request.include_waiting {
        let items = daemon.queue().await?;
        if items.iter().any(|item| item.state == ItemState::Waiting) {
            output::note("What still waits was kept. Add --include-waiting to drop that too.");
        }
    }
    Ok(())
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
        output::line(&format!("Nothing was {done}."))?;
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
