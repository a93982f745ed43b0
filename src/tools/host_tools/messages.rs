//! `send_message` and `send_file`.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::Semaphore;

use super::Call;
use crate::{
    domain::{
        names::{ChatId, Name},
        state_dir::StateDir,
        text::without_internal,
    },
    platform::files::{private_dir, private_file},
    sandbox::workspace::{Workspace, plain_name},
    store::{Db, Topic, outbox::Fate},
    wire::paths,
};

/// An agent cannot queue more than this for a chat that is not taking them.
const MAX_UNSENT: u32 = 100;
const MAX_UNSENT_FOR_FILES: u32 = 10;

static COPYING: Semaphore = Semaphore::const_new(2);

const PATIENCE: Duration = Duration::from_secs(20);

fn ensure_room(db: &Db, chat: &ChatId, most: u32) -> Result<()> {
    ensure!(
        db.outbox_depth(Some(chat))? < most,
        "refused: {most} messages are already waiting to be sent to that chat"
    );
    Ok(())
}

impl Call<'_> {
    pub(super) async fn send_message(
        &self,
        text: String,
        chat: Option<ChatId>,
        group: Option<Name>,
    ) -> Result<String> {
        let (desired, chat) = (self.desired.clone(), self.target(chat, group)?.1);
        let terminal = chat.is_terminal();
        let posted = self.dispatcher.store.run(move |db| {
            ensure_room(db, &chat, MAX_UNSENT)?;
            db.post(&desired.compose(&chat, &without_internal(&text), None))?
                .context("there is no text to send")
        });
        let piece = posted.await?;
        if terminal {
            Ok("Queued for the terminal.".into())
        } else {
            self.outcome(piece).await
        }
    }

    /// The skill gets a copy that the sandbox cannot reach, so nothing can be swapped under it.
    pub(super) async fn send_file(
        &self,
        path: String,
        caption: String,
        chat: Option<ChatId>,
    ) -> Result<String> {
        let (desired, chat) = (self.desired.clone(), self.target(chat, None)?.1);
        let channel = desired.channels.get(chat.skill()).filter(|channel| {
            channel
                .outbound
                .iter()
                .any(|outbound| outbound.file.is_some())
        });
        let outgoing = channel.context("this chat cannot take files")?.outgoing();
        let workspace = StateDir::new(&desired.settings.state_dir).workspace(&self.group.name);
        // The permit and the copy go with the work, which goes on even if the caller hangs up.
        let permit = COPYING.acquire().await?;
        let (folder, name) = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let inside = Path::new(&path)
                .strip_prefix(paths::GROUP)
                .unwrap_or(path.as_ref());
            let source = Workspace::open(&workspace)?.file(inside);
            let mut source = source.with_context(|| {
                format!(
                    "refused: cannot send that; it must be a file in {}",
                    paths::GROUP
                )
            })?;
            private_dir(&outgoing)?;
            let (folder, name) = (
                tempfile::Builder::new()
                    .prefix("file-")
                    .tempdir_in(outgoing)?,
                plain_name(&path),
            );
            let mut copy = private_file().write(true).open(folder.path().join(&name))?;
            std::io::copy(&mut source, &mut copy).and_then(|_| copy.sync_all())?;
            anyhow::Ok((folder, name))
        })
        .await??;
        let queued = self.dispatcher.store.run(move |db| {
            ensure_room(db, &chat, MAX_UNSENT_FOR_FILES)?;
            db.post(&desired.compose_file(
                &chat,
                &without_internal(&caption),
                &folder.keep().join(name).to_string_lossy(),
            ))?
            .context("")
        });
        self.outcome(queued.await?).await
    }

    /// Waits for the first try, so that the agent hears what really happened.
    async fn outcome(&self, piece: i64) -> Result<String> {
        let (store, deadline) = (
            &self.dispatcher.store,
            tokio::time::Instant::now() + PATIENCE,
        );
        let mut changed = store.watch(Topic::Outbox);
        loop {
            match store.run(move |db| db.fate(piece)).await? {
                Fate::Sent => return Ok("Sent.".into()),
                Fate::SetAside(error) => bail!("it could not be sent: {error}"),
                Fate::Waiting(Some(error)) => {
                    return Ok(format!(
                        "Not delivered yet ({error}). The host keeps trying; do not send it again."
                    ));
                }
                Fate::Waiting(None) => {}
            }
            if tokio::time::timeout_at(deadline, changed.changed())
                .await
                .is_err()
            {
                return Ok(
                    "Not delivered yet. The host keeps trying; do not send it again.".into(),
                );
            }
        }
    }
}
