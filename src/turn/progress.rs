//! Tells a chat that a long turn is still at work.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    batch::Batch,
    record::{Progress, Recorder},
};
use crate::{
    config::{desired::Desired, types::Edit},
    domain::{
        names::ChatId,
        redact,
        text::{clip, one_line},
        time::TimeExt,
    },
    store::Store,
};

pub const WORKING_NOTICE: &str = "I am working on it. This takes a little longer.";
const NOTICE_AFTER: Duration = Duration::from_secs(30);

/// A draft is stored this often between two edits, so that each edit finds a recent one.
const WRITES_PER_EDIT: u32 = 4;

const MAX_TOOL_NAME: usize = 64;

/// Room in a piece for a shared account's prefix, and for the mark where a draft is cut.
const SPARE_BYTES: usize = 32;

pub struct ProgressReporter {
    pub store: Store,
    pub desired: Arc<Desired>,
    pub recorder: Arc<Recorder>,
    pub batch: Arc<Batch>,
}

impl ProgressReporter {
    /// Runs until it is dropped, at the turn's end.
    pub async fn run(self) -> Infallible {
        // Nobody waits for a run of a schedule, and it may end in silence.
        let outbound = self.desired.outbound_of(self.batch.chat());
        if let Some(outbound) = outbound.filter(|_| self.batch.task().is_none()) {
            if let Some(edit) = &outbound.edit {
                self.keep_message_current(edit).await;
            } else if outbound.needs_working_notice() {
                self.say_once().await;
            }
        }
        std::future::pending().await
    }

    async fn keep_message_current(&self, edit: &Edit) {
        let mut progress = self.recorder.watch_progress();
        sleep(edit.after.0).await;
        loop {
            let chat = self.batch.chat();
            let text = describe(&self.desired, chat, &progress.borrow_and_update());
            let batch = self.batch.clone();
            let written = self.store.run_unsynced(move |db| {
                db.set_progress(batch.head().id, batch.chat(), batch.reply_to(), &text)
            });
            // If this fails, the next change is tried all the same.
            let _ = written.await;
            sleep(edit.every.0 / WRITES_PER_EDIT).await;
            if progress.changed().await.is_err() {
                return;
            }
        }
    }

    /// It says nothing if an earlier try has said it, or if the chat has heard from this turn.
    async fn say_once(&self) {
        sleep(NOTICE_AFTER).await;
        let received = self.batch.head().received;
        let notice = self
            .desired
            .compose(self.batch.chat(), WORKING_NOTICE, self.batch.reply_to());
        let turn_began = self.store.clock().now().minus(NOTICE_AFTER);
        let posted = self.store.run(move |db| {
            let was_told = db
                .recently_said(&notice.chat, received)?
                .iter()
                .any(|said| notice.pieces.contains(said));
            if !was_told && db.recently_said(&notice.chat, turn_began)?.is_empty() {
                db.post(&notice)?;
            }
            Ok(())
        });
        // The reply does not depend on it.
        let _ = posted.await;
    }
}

/// One piece, which always ends with a line that says that it is not the answer yet.
fn describe(desired: &Desired, chat: &ChatId, progress: &Progress) -> String {
    let status = match &progress.tool {
        Some(tool) => format!(
            "⏳ Working on it ({})…",
            one_line(&clip(tool, MAX_TOOL_NAME))
        ),
        None => "⏳ Working on it…".into(),
    };
    let max_chars = desired
        .outbound_of(chat)
        .map_or(0, |outbound| outbound.max_chars);
    let room = (max_chars as usize).saturating_sub(status.len() + SPARE_BYTES);
    let draft = clip(&redact::text(&progress.draft), room);
    let mut message = desired.compose(chat, &format!("{draft}\n\n{status}"), None);
    message.pieces.pop().unwrap_or(status)
}
