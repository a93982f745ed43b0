//! Has an incomplete message's voice notes transcribed, and tells its sender when that fails.
//!
//! While the server or the budget is at fault, a note waits without limit. Later messages of its
//! chat do not wait with it.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::{admit::Fate, classify::Classified, intake::Intake};
use crate::{
    config::desired::Desired,
    domain::{audit::AuditKind, time::TimeExt},
    policy::backoff,
    speech::{Failure, GroupTranscriber, VoiceNote},
    store::{Db, inbox::Kind},
};

/// How long later messages wait for a note, also while its server fails.
const MAX_WAIT_IN_ORDER: Duration = Duration::from_secs(15);

/// A fault that is over after this many tries is not worth a notice.
const QUIET_TRIES: u32 = 3;
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// A chat is told this often of notes that may not have been meant for the assistant.
const NOTICE_INTERVAL: Duration = Duration::from_hours(24);

const WAITING_NOTICE: &str = "I cannot listen to voice notes just now. I keep them, and will listen \
                              as soon as I can. I can still read what you type.";

/// One incomplete message that has voice notes.
pub struct VoiceMessage<'a> {
    pub intake: &'a Intake<'a>,
    /// Its row in the store.
    pub id: i64,
    pub message: &'a Classified,
}

impl VoiceMessage<'_> {
    /// `None` if the message is not to be worked on now.
    pub async fn transcribe(&self, note: &VoiceNote) -> Option<Result<String, Failure>> {
        let mut tries = pin!(self.try_until_clear(note));
        if let Ok(outcome) = timeout(MAX_WAIT_IN_ORDER, &mut tries).await {
            return outcome;
        }
        let id = self.id;
        let store = self.intake.store;
        store
            .run_with_retry(move |db| db.postpone_incomplete(id, None))
            .await;
        self.intake.incomplete_added.notify_one();
        tries.await
    }

    async fn try_until_clear(&self, note: &VoiceNote) -> Option<Result<String, Failure>> {
        let mut failures = 0;
        loop {
            let desired = self.intake.source.desired();
            let transcriber = GroupTranscriber {
                store: self.intake.store,
                zone: &desired.settings.zone,
                group: desired.group_of(&self.message.chat)?,
            };
            let cause = match transcriber.transcribe(note).await {
                Err(Failure::Unavailable(cause)) => cause,
                outcome => return Some(outcome),
            };
            failures += 1;
            if failures == QUIET_TRIES {
                let detail = format!("a voice note waits: {cause}");
                let chat = &self.message.chat;
                self.intake
                    .store
                    .audit(&transcriber.group.name, AuditKind::Error, chat, &detail);
            }
            if failures >= QUIET_TRIES && !self.note_wait(cause).await {
                return None;
            }
            sleep(backoff::after(failures, MAX_PAUSE)).await;
        }
    }

    /// Tells the chat, unless another of its notes waits already. Returns whether the message is
    /// still among those that are worked on.
    async fn note_wait(&self, cause: String) -> bool {
        let id = self.id;
        let feed = self.intake.feed.key.clone();
        let chat = &self.message.chat;
        let reply = self.message.item.reply_json();
        let notice = self
            .intake
            .source
            .desired()
            .compose(chat, WAITING_NOTICE, reply.as_deref());
        let noted = self.intake.store.run_with_retry(move |db| {
            let was_told = db
                .waiting_voice_notes()?
                .iter()
                .any(|it| it.chat == notice.chat);
            if db.postpone_incomplete(id, Some(&cause))? && !was_told {
                db.post(&notice)?;
            }
            Ok(db.incomplete_heads(&feed)?.iter().any(|head| head.id == id))
        });
        let is_wanted = noted.await;
        self.intake.incomplete_added.notify_one();
        is_wanted
    }
}

/// Tells the sender that a voice note was not transcribed. `fate` is what became of its message.
pub fn tell_sender(
    db: &Db,
    desired: &Desired,
    message: &Classified,
    fate: Fate,
    failure: &Failure,
) -> Result<()> {
    let text = match failure {
        Failure::NotSetUp => {
            "I cannot listen to voice notes, because no transcription is set up for this chat. \
             Please type what you want from me."
        }
        Failure::TooLarge => "That recording is too long for me. Please send a shorter one.",
        Failure::Unreadable(_) | Failure::Unavailable(_) => {
            "I could not make out that voice note. Please send it again, or type it."
        }
    };
    let notice = desired.compose(&message.chat, text, message.item.reply_json().as_deref());
    let is_due = match fate {
        Fate::Unheard | Fate::Stored(Kind::Turn) => true,
        Fate::Stored(Kind::Context) => {
            let said = db.recently_said(&message.chat, db.now().minus(NOTICE_INTERVAL))?;
            !said.iter().any(|text| notice.pieces.contains(text))
        }
        _ => false,
    };
    if is_due {
        db.post(&notice.unknown_to_model())?;
    }
    Ok(())
}
