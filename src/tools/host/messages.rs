//! `send_message` and `send_file`.

use std::{
    collections::{BTreeSet, HashSet},
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::context::{CallContext, Target};
use crate::{
    config::desired::Desired,
    domain::{
        names::{ChatId, Name},
        state_dir::StateDir,
    },
    sandbox::workspace::{
        Workspace,
        outgoing::{OutgoingCopy, prune_copies},
        plain_name,
    },
    store::{Db, Store, Topic, outbox::PieceStatus, passages::Passage},
    wire::{markup::visible, paths},
};

/// An agent cannot queue more for a chat that has this many messages unsent.
const MAX_UNSENT: u32 = 100;
const MAX_UNSENT_FOR_FILES: u32 = 10;

/// How long a call waits for the first try at sending.
const MAX_FIRST_TRY_WAIT: Duration = Duration::from_secs(20);

/// A younger copy may be on its way into the outbox.
const MIN_COPY_AGE: Duration = Duration::from_secs(2 * 24 * 3600);

/// How many files are copied at once.
static COPY_SLOTS: Semaphore = Semaphore::const_new(2);

pub async fn send_message(
    context: &CallContext<'_>,
    text: &str,
    chat: Option<ChatId>,
    group: Option<Name>,
) -> Result<String> {
    let target = context.target(chat, group)?;
    let text = visible(text);
    let message = context.desired.compose(&target.chat, &text, None);
    let message = context.prepare(message, &target);
    let history_entry = HistoryEntry::new(context, &target, text);
    let posted = context.store.run(move |db| {
        history_entry.remember(db)?;
        ensure_room(db, &message.chat, MAX_UNSENT)?;
        db.post(&message)?.context("there is no text to send")
    });
    let last_piece = posted.await?;
    if target.chat.is_terminal() {
        return Ok("Queued for the terminal.".into());
    }
    await_first_try(context.store, last_piece).await
}

/// The skill gets a copy that the sandbox cannot reach, so that the file cannot be swapped for
/// another.
pub async fn send_file(
    context: &CallContext<'_>,
    path: String,
    caption: String,
    chat: Option<ChatId>,
) -> Result<String> {
    let target = context.target(chat, None)?;
    let caption = visible(&caption);
    if target.chat.is_page() {
        return offer_file(context, &target, &path, &caption).await;
    }
    let chat = target.chat.clone();
    let channel = context.desired.channels.get(chat.skill());
    let channel = channel.filter(|channel| {
        channel
            .outbound
            .iter()
            .any(|outbound| outbound.file.is_some())
    });
    let home = channel.context("this chat cannot take files")?.home.clone();
    let text = Passage::text_with_files(&caption, std::slice::from_ref(&path));
    let history_entry = HistoryEntry::new(context, &target, text);
    let workspace = workspace_of(context);
    // The slot moves into the blocking task, which goes on even if the caller hangs up.
    let slot = COPY_SLOTS.acquire().await?;
    let copying = tokio::task::spawn_blocking(move || {
        let copy = copy_out(&workspace, &path, &home);
        drop(slot);
        copy
    });
    let copy = copying.await??;
    let message = context.desired.compose_file(&chat, &caption, copy.path());
    let caption = message
        .caption
        .map(|caption| context.prepare(caption, &target));
    let file = context.prepare(message.file, &target);
    let posted = context.store.run(move |db| {
        ensure_room(db, &chat, MAX_UNSENT_FOR_FILES)?;
        history_entry.remember(db)?;
        if let Some(caption) = &caption {
            db.post(caption)?;
        }
        let piece = db.post(&file)?.context("there is no file to send")?;
        // From now on, the outbox removes the copy.
        copy.keep();
        Ok(piece)
    });
    await_first_try(context.store, posted.await?).await
}

/// The web page reads a file from the workspace when the owner asks for it, so it needs no copy.
async fn offer_file(
    context: &CallContext<'_>,
    target: &Target,
    path: &str,
    caption: &str,
) -> Result<String> {
    let workspace = workspace_of(context);
    open_to_send(&workspace, path)?;
    let text = Passage::text_with_files(caption, &[path.into()]);
    let history_entry = HistoryEntry::new(context, target, text);
    let mut message = context.desired.compose(&target.chat, caption, None);
    message.pieces = vec![message.pieces.join("\n")];
    message.file = Some(path.into());
    let message = context.prepare(message, target);
    let posted = context.store.run(move |db| {
        history_entry.remember(db)?;
        db.post(&message)
    });
    posted.await?;
    Ok("Sent. It can be downloaded for as long as the file is there.".into())
}

/// What a call sends, for the history of the group that sends it and of the one that has the chat.
struct HistoryEntry {
    groups: BTreeSet<Name>,
    chat: ChatId,
    text: String,
    is_scheduled: bool,
}

impl HistoryEntry {
    fn new(context: &CallContext<'_>, target: &Target, text: String) -> Self {
        Self {
            groups: [context.group.name.clone(), target.group.clone()].into(),
            chat: target.chat.clone(),
            text,
            is_scheduled: context.turn.is_some_and(|turn| turn.task.is_some()),
        }
    }

    fn remember(&self, db: &Db) -> Result<()> {
        for group in &self.groups {
            if self.is_scheduled {
                db.remember_scheduled(group, &self.chat, &self.text)?;
            } else {
                db.remember_said(group, &self.chat, &self.text)?;
            }
        }
        Ok(())
    }
}

fn workspace_of(context: &CallContext<'_>) -> PathBuf {
    StateDir::new(&context.desired.settings.state_dir).workspace(&context.group.name)
}

/// Copies a file of the workspace into a skill's `home`.
fn copy_out(workspace: &Path, path: &str, home: &Path) -> Result<OutgoingCopy> {
    OutgoingCopy::create(home, &plain_name(path), &mut open_to_send(workspace, path)?)
}

fn open_to_send(workspace: &Path, path: &str) -> Result<io::Take<File>> {
    let opened = Workspace::open(workspace)?.open_as_named_inside(path);
    opened.with_context(|| {
        format!(
            "refused: cannot send that; it must be a file in {}",
            paths::GROUP
        )
    })
}

fn ensure_room(db: &Db, chat: &ChatId, max_unsent: u32) -> Result<()> {
    let unsent = db.outbox_depth(Some(chat))?;
    ensure!(
        unsent < max_unsent,
        "refused: {max_unsent} messages are already waiting to be sent to that chat"
    );
    Ok(())
}

/// Waits for the first try at sending a piece, so that the agent hears what really happened.
async fn await_first_try(store: &Store, piece: i64) -> Result<String> {
    let deadline = Instant::now() + MAX_FIRST_TRY_WAIT;
    let mut outbox = store.watch(Topic::Outbox);
    loop {
        match store.run(move |db| db.piece_status(piece)).await? {
            PieceStatus::Sent => return Ok("Sent.".into()),
            PieceStatus::SetAside(error) => bail!("it could not be sent: {error}"),
            PieceStatus::Waiting(Some(error)) => {
                return Ok(format!(
                    "Not delivered yet ({error}). The host keeps trying; do not send it again."
                ));
            }
            PieceStatus::Waiting(None) => {}
        }
        if timeout_at(deadline, outbox.changed()).await.is_err() {
            return Ok("Not delivered yet. The host keeps trying; do not send it again.".into());
        }
    }
}

/// Removes old copies, such as those of a crash or a dropped reply. The `unsent` ones stay.
pub fn prune_outgoing_files(desired: &Desired, unsent: &[PathBuf]) -> io::Result<()> {
    let max_age = desired.settings.retention.max(MIN_COPY_AGE);
    // Folders are compared by their random names, which hold when the state directory moves.
    let needed: HashSet<_> = unsent
        .iter()
        .filter_map(|file| file.parent()?.file_name())
        .collect();
    for channel in desired.channels.values() {
        prune_copies(&channel.home, max_age, &needed);
    }
    Ok(())
}
