//! Ends the turns that an earlier daemon left running.

use anyhow::Result;

use crate::{
    domain::{
        audit::AuditKind,
        event::{Event, TurnEnd, TurnOutcome},
    },
    store::{
        Db, Store,
        turns::{TimedEvent, TurnSummary},
    },
};

const REASON: &str = "the daemon stopped before the turn did";

/// Gives each such turn its last event, and its entry in the audit trail.
pub async fn end_interrupted_turns(store: &Store) {
    for turn in store.run_with_retry(end_open_turns).await {
        let subject = turn.schedule.as_deref().unwrap_or(&turn.chat);
        let outcome = TurnOutcome::Interrupted;
        let detail = format!("{outcome}: {REASON} ({}, turn {})", turn.chat, turn.id);
        store.audit(&turn.group, AuditKind::Turn, subject, &detail);
    }
}

fn end_open_turns(db: &Db) -> Result<Vec<TurnSummary>> {
    let mut ended = Vec::new();
    for turn in db.open_turns()? {
        let end = TurnEnd {
            reason: Some(REASON.into()),
            consequence: Some("its messages are tried again".into()),
            ..TurnEnd::new(TurnOutcome::Interrupted)
        };
        let event = TimedEvent {
            time: turn.last_event_at,
            event: Event::End(end),
        };
        db.append_event(turn.key, &event, None)?;
        ended.push(turn.summary);
    }
    Ok(ended)
}
