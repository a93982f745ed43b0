//! Transcribes a group's voice note within its budget, and finds whose fault a failure is.

use jiff::tz::TimeZone;

use super::{
    note::{MAX_BYTES, VoiceNote},
    request::{self, Transcript},
};
use crate::{
    config::desired::{Group, Transcriber},
    domain::{audit::AuditKind, words::simplify},
    store::{Store, usage::MeteredCall},
    wire::usage::Tokens,
};

/// A server that reports more than this for one note is not believed.
const MAX_TOKENS: u64 = 10_000_000;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    #[error("no transcription is set up for this group; see `[transcription]`")]
    NotSetUp,
    #[error("it is larger than the limit of {} MB", MAX_BYTES / 1_000_000)]
    TooLarge,
    /// The note's own fault.
    #[error("{0}")]
    Unreadable(String),
    /// The same note may be transcribed later.
    #[error("{0}")]
    Unavailable(String),
}

pub struct GroupTranscriber<'a> {
    pub store: &'a Store,
    pub zone: &'a TimeZone,
    pub group: &'a Group,
}

impl GroupTranscriber<'_> {
    /// The text is never blank.
    pub async fn transcribe(&self, note: &VoiceNote) -> Result<String, Failure> {
        let server = self.group.transcriber.as_ref().ok_or(Failure::NotSetUp)?;
        if note.bytes.len() as u64 > MAX_BYTES {
            return Err(Failure::TooLarge);
        }
        self.check_budget().await?;
        let hint = self.group.trigger.as_deref().and_then(as_spoken);
        let mut transcript = ask(server, note, hint).await?;
        self.meter(server, &transcript);
        // A model that hears no words may repeat its hint, and that would start a turn.
        let heard = as_spoken(&transcript.text).map(simplify);
        if hint.is_some() && heard == hint.map(simplify) {
            transcript = ask(server, note, None).await?;
            self.meter(server, &transcript);
        }
        match transcript.text.trim() {
            "" => Err(Failure::Unreadable("no words were heard in it".into())),
            text => Ok(text.into()),
        }
    }

    async fn check_budget(&self) -> Result<(), Failure> {
        let zone = self.zone.clone();
        let name = self.group.name.clone();
        let used = self
            .store
            .run_with_retry(move |db| db.usage_today(&zone, &name))
            .await;
        match self
            .group
            .spent_budget(used.tokens.total(), used.cost.known)
        {
            Some(budget) => Err(Failure::Unavailable(budget.to_string())),
            None => Ok(()),
        }
    }

    fn meter(&self, server: &Transcriber, transcript: &Transcript) {
        let usage = &transcript.usage;
        let count = |key: &str| usage[key].as_u64().unwrap_or(0).min(MAX_TOKENS);
        let tokens = Tokens {
            input: count("input_tokens"),
            output: count("output_tokens"),
            ..Tokens::default()
        };
        let seconds = usage["seconds"].as_f64().filter(|seconds| *seconds >= 0.0);
        let cost = match server.price_per_minute {
            Some(0.0) => Some(0.0),
            price => price
                .zip(seconds)
                .map(|(price, seconds)| price * seconds / 60.0),
        };
        let detail = match seconds {
            Some(seconds) => format!("a voice note of {seconds:.0} s"),
            None => "a voice note".into(),
        };
        let group = self.group.name.clone();
        let model = server.model.clone();
        let zone = self.zone.clone();
        self.store.audit(&group, AuditKind::Tokens, &model, &detail);
        // The write is queued at once, so it comes before the next check of the budget.
        drop(self.store.run_unsynced(move |db| {
            let call = MeteredCall {
                group: &group,
                model: &model,
                turn: None,
                tokens,
                cost,
            };
            db.add_usage(&zone, &call)
        }));
    }
}

/// A trigger without the punctuation around it, if anything is left.
fn as_spoken(trigger: &str) -> Option<&str> {
    let word = trigger.trim_matches(|character: char| !character.is_alphanumeric());
    (!word.is_empty()).then_some(word)
}

/// Servers answer bad audio and their own faults with the same statuses. So a note is blamed only
/// if it fails both before and after the server has transcribed something else. Some servers
/// refuse a hint, so the second try has none.
async fn ask(
    server: &Transcriber,
    note: &VoiceNote,
    hint: Option<&str>,
) -> Result<Transcript, Failure> {
    match request::send(server, note, hint).await {
        Ok(transcript) => return Ok(transcript),
        Err(error) if error.is_outage => return Err(Failure::Unavailable(error.cause)),
        Err(_) => {}
    }
    request::probe(server).await.map_err(Failure::Unavailable)?;
    request::send(server, note, None).await.map_err(|error| {
        if error.is_outage {
            Failure::Unavailable(error.cause)
        } else {
            Failure::Unreadable(error.cause)
        }
    })
}
