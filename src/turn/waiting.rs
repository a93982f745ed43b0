//! Tells a chat, once, why its messages wait.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    config::desired::Desired,
    domain::time::TimeExt,
    store::{
        Db,
        inbox::{Deferral, InboxRow},
    },
};

pub const NO_MODEL_NOTICE: &str = "I cannot reach my model just now. I keep your messages, and will answer as soon as it is back.";

const NO_SLOT_NOTICE: &str =
    "I am busy with other chats just now. I keep your messages, and will answer as soon as I can.";

/// A model that is back within this time is not worth a notice.
const MODEL_NOTICE_AFTER: Duration = Duration::from_secs(10);

/// A chat is told at once of a wait that is known to be longer than this.
const LONG_WAIT: Duration = Duration::from_secs(30);

const SLOT_NOTICE_AFTER: Duration = Duration::from_secs(30);

/// Why a chat's next turn cannot start.
#[derive(Clone)]
pub enum Wait {
    /// Its model is not asked before `until`.
    ForModel { error: String, until: Timestamp },
    /// `sandbox.max_running` other groups are at work.
    ForSlot,
}

impl Wait {
    /// When the chat of `row` is to hear of the wait.
    pub fn notice_time(&self, row: &InboxRow) -> Timestamp {
        match self {
            Self::ForModel { until, .. } if *until > row.received.plus(LONG_WAIT) => row.received,
            Self::ForModel { .. } => row.received.plus(MODEL_NOTICE_AFTER),
            Self::ForSlot => row.received.plus(SLOT_NOTICE_AFTER),
        }
    }

    /// Notes the cause on `head`, and tells its chat if a person's message there has waited long
    /// enough. Returns when to call this again.
    pub fn explain(
        &self,
        db: &Db,
        desired: &Desired,
        head: &InboxRow,
    ) -> Result<Option<Timestamp>> {
        let (cause, notice) = match self {
            Self::ForModel { error, .. } => (error.as_str(), NO_MODEL_NOTICE),
            Self::ForSlot => (
                "`sandbox.max_running` other groups are at work",
                NO_SLOT_NOTICE,
            ),
        };
        db.note_cause_of_wait(head.id, cause)?;
        // Nobody waits for a run of a schedule, but someone may be waiting behind it.
        let oldest = db
            .waiting_messages(&head.message.group, &head.message.chat, 1)?
            .pop();
        let Some(row) = oldest.filter(|row| !row.deferral.chat_was_told) else {
            return Ok(None);
        };
        if self.notice_time(&row) > db.now() {
            return Ok(Some(self.notice_time(&row)));
        }
        db.post(&desired.compose(&row.message.chat, notice, row.message.body.reply.as_deref()))?;
        let told = Deferral {
            chat_was_told: true,
            ..row.deferral
        };
        db.defer(row.id, told)?;
        Ok(None)
    }
}
