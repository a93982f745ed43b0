//! `nonnaclaw chat`

mod conversation;
mod editor;
mod files;
mod live;
pub mod markdown;
mod progress;
mod screen;

use std::{
    io::{self, IsTerminal},
    mem,
    path::PathBuf,
};

use anyhow::{Result, bail};

use self::{conversation::Conversation, editor::LineEditor, screen::Screen};
use super::{global::Global, output, own_daemon::with_daemon};
use crate::{
    api::{client::Client, types::OpenTerminal},
    domain::names::Name,
};

#[derive(clap::Args)]
pub struct Args {
    /// The group to talk to [default: the admin group, or else the first by name]
    #[arg(short, long)]
    group: Option<Name>,
    /// Send this, print the reply and exit
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Send this file, such as a photo, a PDF or a voice note, print the reply and exit
    #[arg(short, long, value_name = "PATH")]
    file: Vec<PathBuf>,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    with_daemon(global, async |client| talk(client, args, global).await).await
}

async fn talk(client: Client, args: Args, global: &Global) -> Result<()> {
    let files: Result<Vec<_>> = args.file.iter().map(|path| files::read(path)).collect();
    let mut files = files?;
    let is_one_message = args.message.is_some() || !files.is_empty();
    let interactive = !is_one_message && io::stdin().is_terminal();
    let screen = Screen::of_stdout().filter(|_| !global.json);
    let options = OpenTerminal {
        group: args.group,
        interactive,
        missed: true,
        drafts: screen.is_some_and(|screen| screen.can_redraw),
    };
    let mut conversation = Conversation::open(client, &options, screen, global.json).await?;
    if is_one_message {
        return match conversation
            .exchange(args.message.unwrap_or_default(), files)
            .await?
        {
            Some(error) => bail!(error),
            None => Ok(()),
        };
    }
    if interactive {
        output::note(&conversation.welcome());
    }
    let history_file = interactive.then(|| global.state_dir().chat_history());
    let mut editor = LineEditor::new(history_file)?;
    let mut any_failed = false;
    while let Some(line) = read_line(&mut editor, &mut conversation).await? {
        if let Some(path) = files::named_in(&line).filter(|_| interactive) {
            match files::read(&path) {
                Ok(file) => {
                    files.push(file);
                    output::note("It goes with your next line, even an empty one.");
                }
                Err(error) => output::note(&format!("error: {error:#}")),
            }
            continue;
        }
        if line.trim().is_empty() && files.is_empty() {
            continue;
        }
        if let Some(error) = conversation.exchange(line, mem::take(&mut files)).await? {
            output::note(&format!("error: {error}"));
            any_failed = true;
        }
    }
    if any_failed && !interactive {
        bail!("not every message was answered");
    }
    Ok(())
}

/// Waits for the next line, and meanwhile shows what the assistant says unasked. `None` at the end
/// of the input.
async fn read_line(
    editor: &mut LineEditor,
    conversation: &mut Conversation,
) -> Result<Option<String>> {
    editor.prompt().await?;
    loop {
        tokio::select! {
            line = editor.next_line() => return Ok(line),
            said = conversation.next_unasked() => editor.print_above(said?)?,
        }
    }
}
