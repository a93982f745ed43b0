//! Writes one call to the audit trail and, if it is part of a turn, to that turn's record.

use serde_json::Value;

use super::result::{self, failure, refused};
use crate::{
    domain::{
        audit::AuditKind,
        event::{Call, Event, JournalMark, Place},
        ids::digest,
        names::Name,
        sync::lock,
    },
    mcp::{CallError, RawJson},
    store::Store,
    turn::{active::Turn, journal::EarlierResult, record::MAX_TEXT},
};

const UNKNOWN_RESULT: &str = "Not repeated: this very call was made before an interruption, and \
                              its result is not known. Check whether it took effect; if it did \
                              not, call again.";

const CUT_OFF: &str = "the call was cut off before its result came, and may have taken effect";

pub struct CallLog<'a> {
    store: &'a Store,
    group: &'a Name,
    /// The tool's full name.
    tool: &'a str,
    /// As the caller sent them.
    sent_arguments: &'a str,
    /// Absent for a call that is not part of a turn.
    entry: Option<Entry<'a>>,
    /// The call has been made, and its outcome is not noted yet.
    is_in_flight: bool,
}

/// The call's place in a turn's record.
struct Entry<'a> {
    turn: &'a Turn,
    number: u32,
    state: EntryState,
    /// The text of a host tool's result, so that it need not be parsed out of the JSON again.
    output: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum EntryState {
    Unwritten,
    /// It is recorded, but a retry of the turn may make it again.
    Written,
    Journalled,
}

/// A call that may change something. It is what the journal tells calls apart by.
pub struct Effect {
    target: String,
    digest: String,
}

impl<'a> CallLog<'a> {
    pub fn new(store: &'a Store, group: &'a Name, tool: &'a str, sent_arguments: &'a str) -> Self {
        Self {
            store,
            group,
            tool,
            sent_arguments,
            entry: None,
            is_in_flight: false,
        }
    }

    /// Makes the call part of a turn. It fails if the turn can make no more calls.
    pub async fn join(&mut self, turn: &'a Turn) -> Result<(), CallError> {
        turn.catch_up().await;
        let number = turn.recorder.number_host_call().map_err(refused)?;
        self.entry = Some(Entry {
            turn,
            number,
            state: EntryState::Unwritten,
            output: None,
        });
        if turn.stop.is_cancelled() {
            return Err(refused("the turn has been stopped"));
        }
        Ok(())
    }

    pub fn tool(&self) -> &'a str {
        self.tool
    }

    /// The call as an effect on `target`. `None` outside a turn, where there is no journal.
    pub fn effect(&self, target: impl FnOnce() -> String, arguments: &str) -> Option<Effect> {
        self.entry.is_some().then(|| Effect {
            target: target(),
            digest: digest(arguments),
        })
    }

    /// If an earlier try at this turn had the same effect, returns its result in place of a second
    /// one.
    pub async fn replay(
        &mut self,
        effect: &Effect,
        arguments: &str,
    ) -> Option<Result<RawJson, CallError>> {
        let entry = self.entry.as_mut()?;
        let earlier =
            lock(&entry.turn.journal).take_repeat(self.tool, &effect.target, &effect.digest)?;
        entry.state = EntryState::Written;
        let call = Call {
            replayed: true,
            ..entry.call(self.tool, arguments)
        };
        entry.turn.recorder.record(Event::Call(call)).await;
        Some(match earlier {
            EarlierResult::Known(json) => Ok(RawJson(json.into())),
            EarlierResult::Unknown => Err(CallError::NotSent(UNKNOWN_RESULT.into())),
        })
    }

    /// Notes a call that is about to be made. An effect is on disk first, or else the call fails.
    pub async fn begin(
        &mut self,
        effect: Option<Effect>,
        arguments: &str,
    ) -> Result<(), CallError> {
        self.audit(AuditKind::Tool, arguments);
        self.is_in_flight = true;
        let Some(entry) = &mut self.entry else {
            return Ok(());
        };
        let call = Event::Call(entry.call(self.tool, arguments));
        let Some(Effect { target, digest }) = effect else {
            entry.state = EntryState::Written;
            entry.turn.recorder.record(call).await;
            return Ok(());
        };
        let mark = JournalMark::Effect {
            target: Some(target),
            digest,
        };
        if let Err(error) = entry.turn.recorder.record_durably(call, mark).await {
            return Err(CallError::NotSent(format!(
                "the call could not be recorded, so it was not made: {error}"
            )));
        }
        entry.state = EntryState::Journalled;
        Ok(())
    }

    /// The result of a host tool that succeeded with `text`.
    pub fn success(&mut self, text: String) -> RawJson {
        let json = result::success(&text);
        if let Some(entry) = &mut self.entry {
            entry.output = Some(text);
        }
        json
    }

    /// Notes how the call went, and returns what its caller gets: a result, or the server's own
    /// JSON-RPC error.
    pub async fn finish(mut self, outcome: Result<RawJson, CallError>) -> Result<RawJson, Value> {
        let was_allowed = std::mem::take(&mut self.is_in_flight);
        match &outcome {
            Ok(json) if result::is_error(json) => {
                self.audit(
                    AuditKind::Error,
                    &format!("the call failed: {}", result::readable(json)),
                );
            }
            Ok(_) => {}
            Err(CallError::NotSent(reason)) => self.audit(AuditKind::Refusal, reason),
            Err(CallError::Lost(reason)) => self.audit(AuditKind::Error, reason),
            Err(CallError::Rpc(error)) => {
                self.audit(AuditKind::Error, &error["message"].to_string())
            }
        }
        if let Some(entry) = self.entry.take() {
            // Boxed, to keep the future small for the many calls that are not part of a turn.
            Box::pin(entry.record_outcome(self.tool, self.sent_arguments, &outcome)).await;
        }
        match outcome {
            Ok(json) => Ok(json),
            Err(CallError::Rpc(error)) => Err(error),
            Err(CallError::NotSent(reason)) if was_allowed => Ok(result::not_made(&reason)),
            Err(CallError::NotSent(reason) | CallError::Lost(reason)) => Ok(failure(&reason)),
        }
    }

    fn audit(&self, kind: AuditKind, detail: &str) {
        self.store.audit(self.group, kind, self.tool, detail);
    }
}

impl Drop for CallLog<'_> {
    fn drop(&mut self) {
        if self.is_in_flight {
            self.audit(AuditKind::Error, CUT_OFF);
        }
    }
}

impl Entry<'_> {
    fn call(&self, tool: &str, arguments: &str) -> Call {
        Call {
            number: self.number,
            tool: tool.into(),
            arguments: arguments.into(),
            place: Place::Host,
            replayed: false,
        }
    }

    async fn record_outcome(
        self,
        tool: &str,
        sent_arguments: &str,
        outcome: &Result<RawJson, CallError>,
    ) {
        let recorder = &self.turn.recorder;
        if self.state == EntryState::Unwritten {
            recorder
                .record(Event::Call(self.call(tool, sent_arguments)))
                .await;
        }
        let Self {
            number,
            state,
            output,
            ..
        } = self;
        let outcome = outcome.clone();
        let recorded = recorder.record_with(move || {
            let result = result_event(number, output, &outcome);
            let is_journalled = state == EntryState::Journalled;
            (
                result,
                is_journalled.then(|| journal_mark(&outcome)).flatten(),
            )
        });
        // The caller need not wait for this write. Its next call does, since that is queued behind.
        tokio::spawn(recorded);
    }
}

/// `known_output` is the result's text, if that is at hand.
fn result_event(
    call: u32,
    known_output: Option<String>,
    outcome: &Result<RawJson, CallError>,
) -> Event {
    let (output, failed) = match (known_output, outcome) {
        (Some(text), _) => (text, false),
        (None, Ok(json)) => (result::readable(json), result::is_error(json)),
        (None, Err(error)) => (error.to_string(), true),
    };
    Event::Result {
        call,
        output,
        failed,
    }
}

/// Without a mark, the call stays in the journal with an unknown result.
fn journal_mark(outcome: &Result<RawJson, CallError>) -> Option<JournalMark> {
    match outcome {
        // A result that is too large to replay is not worth copying.
        Ok(json) if json.0.len() > MAX_TEXT => None,
        Ok(json) => Some(JournalMark::Replay(String::from_utf8_lossy(&json.0).into())),
        // The server may have acted.
        Err(CallError::Lost(_)) => None,
        Err(CallError::NotSent(_) | CallError::Rpc(_)) => Some(JournalMark::NoEffect),
    }
}
