//! The record of turns: one row for each, and its events.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::db::{Db, Millis, Topic, count, decoded, optional_time, parsed, time};
use crate::domain::{
    event::{Event, JournalMark, TurnOutcome},
    ids::{MessageId, TurnId},
    money::Cost,
    names::{ChatId, Name},
};

/// The key of a turn's row. People use its [`TurnId`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TurnKey(pub(super) i64);

pub struct NewTurn<'a> {
    pub id: &'a TurnId,
    pub group: &'a Name,
    pub chat: &'a ChatId,
    pub task: Option<&'a str>,
    pub model: Option<&'a str>,
    pub messages: &'a [MessageId],
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TurnSummary {
    pub id: TurnId,
    pub group: Name,
    pub chat: ChatId,
    /// The schedule or task that this is a run of.
    pub schedule: Option<String>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub outcome: TurnOutcome,
    /// The last model that wrote anything. Until one has, it is the one that is asked first.
    pub model: Option<String>,
    /// Read and written, by all of its model calls.
    pub tokens: u64,
    #[serde(flatten)]
    pub cost: Cost,
    /// The start of its first message, while that is kept.
    pub message: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TurnFilter {
    pub group: Option<Name>,
    pub since: Option<Timestamp>,
    /// Only the turns that began before the one with this whole id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<TurnId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<TurnOutcome>,
    /// Words that are all in one message or reply of the turn, or the name of its schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    /// Only this many of the newest turns.
    pub limit: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TimedEvent {
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

pub struct OpenTurn {
    pub key: TurnKey,
    pub summary: TurnSummary,
    pub last_event_at: Timestamp,
}

/// An event of an earlier try, with what the journal needs to know about it.
pub struct EarlierEvent {
    pub turn: TurnKey,
    pub group: Name,
    pub event: Event,
    pub mark: Option<JournalMark>,
}

const SUMMARY_COLUMNS: &str =
    "id, grp, chat, task, started, ended, outcome, model, tokens, number, cost, unpriced_calls,
     (SELECT iif(json_valid(body), substr(body ->> 'text', 1, 120), NULL)
      FROM turn_messages JOIN inbox ON inbox.id = message
      WHERE turn = number ORDER BY message LIMIT 1)";

fn read_summary(row: &Row) -> rusqlite::Result<TurnSummary> {
    Ok(TurnSummary {
        id: parsed(row, 0)?,
        group: parsed(row, 1)?,
        chat: parsed(row, 2)?,
        schedule: row.get(3)?,
        started: time(row, 4)?,
        ended: optional_time(row, 5)?,
        outcome: parsed(row, 6)?,
        model: row.get(7)?,
        tokens: count(row, 8)?,
        cost: Cost::new(row.get(10)?, count(row, 11)?),
        message: row.get(12).unwrap_or_default(),
    })
}

impl Db<'_> {
    pub fn begin_turn(&self, turn: &NewTurn) -> Result<TurnKey> {
        let sql = "INSERT INTO turns (id, grp, chat, task, model, started, outcome)
                   VALUES (?, ?, ?, ?, ?, ?, 'running')";
        let values = params![
            turn.id.as_str(),
            &**turn.group,
            &**turn.chat,
            turn.task,
            turn.model,
            Millis(self.now())
        ];
        let key = TurnKey(self.insert(sql, values)?);
        self.add_messages_to_turn(key, turn.messages)?;
        Ok(key)
    }

    /// From now on, the turn's calls are in the journal of these messages.
    pub fn add_messages_to_turn(&self, turn: TurnKey, messages: &[MessageId]) -> Result<()> {
        let sql = "INSERT INTO turn_messages (turn, message) VALUES (?, ?)";
        for message in messages {
            self.exec(sql, [turn.0, message.0])?;
        }
        Ok(())
    }

    /// Takes from a turn the messages that it was sent and did not read.
    pub fn keep_only_messages_of_turn(&self, turn: TurnKey, read: &[MessageId]) -> Result<()> {
        let sql = "DELETE FROM turn_messages
                   WHERE turn = ? AND message NOT IN (SELECT value FROM json_each(?))";
        self.exec(sql, params![turn.0, serde_json::to_string(read)?])?;
        Ok(())
    }

    /// Adds an event to a turn, and keeps the turn's own row in step with its events.
    pub fn append_event(
        &self,
        turn: TurnKey,
        event: &TimedEvent,
        mark: Option<&JournalMark>,
    ) -> Result<()> {
        let body = serde_json::to_string(&event.event)?;
        let mark = mark.map(serde_json::to_string).transpose()?;
        // A call may return after its turn has been removed.
        let sql = "INSERT INTO events (turn, at, body, journal)
                   SELECT number, ?2, ?3, ?4 FROM turns WHERE number = ?1";
        self.exec(sql, params![turn.0, Millis(event.time), body, mark])?;
        match &event.event {
            Event::Tokens {
                model,
                tokens,
                cost,
                ..
            } => {
                let sql = "UPDATE turns
                           SET tokens = tokens + ?1, cost = cost + coalesce(?2, 0),
                               unpriced_calls = unpriced_calls + (?2 IS NULL),
                               model = coalesce(?3, model)
                           WHERE number = ?4";
                let total = i64::try_from(tokens.total())?;
                let writer = (tokens.output > 0).then_some(model);
                self.exec(sql, params![total, cost, writer, turn.0])?;
            }
            Event::End(end) => {
                self.wake(Topic::Progress);
                let values = params![Millis(event.time), <&str>::from(end.outcome), turn.0];
                self.exec(
                    "UPDATE turns SET ended = ?, outcome = ? WHERE number = ?",
                    values,
                )?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The turns that have no end.
    pub fn open_turns(&self) -> Result<Vec<OpenTurn>> {
        let sql = format!(
            "SELECT {SUMMARY_COLUMNS},
                    coalesce((SELECT max(at) FROM events WHERE turn = number), started)
             FROM turns WHERE ended IS NULL"
        );
        self.all(&sql, [], |row| {
            Ok(OpenTurn {
                key: TurnKey(row.get(9)?),
                summary: read_summary(row)?,
                last_event_at: time(row, 13)?,
            })
        })
    }

    /// The turns that match, newest first.
    pub fn turns(&self, filter: &TurnFilter) -> Result<Vec<TurnSummary>> {
        // Each condition is left out when it is not wanted, so that SQLite can use the indexes.
        let of_group = if filter.group.is_some() {
            "grp = ?1"
        } else {
            "?1 IS NULL"
        };
        let since = if filter.since.is_some() {
            "started >= ?2 AND number >=
             (SELECT min(number) FROM turns INDEXED BY turns_started WHERE started >= ?2)"
        } else {
            "?2 IS NULL"
        };
        let before = if filter.before.is_some() {
            "number < (SELECT number FROM turns WHERE id = ?4)"
        } else {
            "?4 IS NULL"
        };
        let of_outcome = match filter.outcome {
            Some(TurnOutcome::Running) => "ended IS NULL AND outcome = ?5",
            Some(_) => "outcome = ?5",
            None => "?5 IS NULL",
        };
        let search = filter.search.as_deref().map(str::trim);
        let found = search.map(|text| self.turns_with(text, filter.group.as_deref()));
        let found = found.transpose()?;
        let is_found = if found.is_some() {
            "number IN (SELECT value FROM json_each(?6))"
        } else {
            "?6 IS NULL"
        };
        let sql = format!(
            "SELECT {SUMMARY_COLUMNS} FROM turns WHERE {of_group} AND {since} AND {before}
             AND {of_outcome} AND {is_found}
             ORDER BY number DESC LIMIT coalesce(?3, -1)"
        );
        let values = params![
            filter.group.as_deref(),
            filter.since.map(Millis),
            filter.limit,
            filter.before.as_ref().map(TurnId::as_str),
            filter.outcome.map(<&str>::from),
            found.as_ref().map(serde_json::to_string).transpose()?,
        ];
        self.all(&sql, values, read_summary)
    }

    /// Up to two turns whose id starts with `prefix`.
    pub fn turns_by_prefix(&self, prefix: &TurnId) -> Result<Vec<(TurnKey, TurnSummary)>> {
        // 'g' sorts after every hex digit.
        let sql = format!(
            "SELECT {SUMMARY_COLUMNS} FROM turns WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 2"
        );
        self.all(&sql, [prefix.as_str()], |row| {
            Ok((TurnKey(row.get(9)?), read_summary(row)?))
        })
    }

    /// A turn's events, in the order that they happened.
    pub fn events(&self, turn: TurnKey) -> Result<Vec<TimedEvent>> {
        self.all(
            "SELECT at, body FROM events WHERE turn = ? ORDER BY id",
            [turn.0],
            |row| {
                Ok(TimedEvent {
                    time: time(row, 0)?,
                    event: decoded(row, 1)?,
                })
            },
        )
    }

    /// The calls, results and corrections of every turn so far that had any of these messages, in
    /// whichever group, in the order that they happened.
    pub fn earlier_events(&self, messages: &[MessageId]) -> Result<Vec<EarlierEvent>> {
        let sql = "SELECT turn, grp, body, journal
                   FROM events JOIN turns ON turns.number = events.turn
                   WHERE turn IN (SELECT turn FROM turn_messages
                                  WHERE message IN (SELECT value FROM json_each(?)))
                   AND json_valid(body) AND (journal NOT NULL OR body ->> 'type' IN ('call', 'steer'))
                   ORDER BY events.id";
        let read = |row: &Row| {
            Ok(EarlierEvent {
                turn: TurnKey(row.get(0)?),
                group: parsed(row, 1)?,
                event: decoded(row, 2)?,
                mark: decoded(row, 3)?,
            })
        };
        // An event that cannot be read must not keep its messages from ever being answered.
        self.all_skipping_unreadable(sql, [serde_json::to_string(messages)?], read)
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::*;
    use crate::{store::file::prepare, wire::usage::Tokens};

    #[test]
    fn a_turn_has_the_cost_of_all_its_calls_and_the_last_model_that_wrote() -> Result<()> {
        let connection = prepare(Connection::open_in_memory()?)?;
        let db = Db::new(&connection, Timestamp::UNIX_EPOCH);
        let key = db.begin_turn(&NewTurn {
            id: &TurnId::random(),
            group: &"main".parse()?,
            chat: &"chat:home".parse()?,
            task: None,
            model: Some("first"),
            messages: &[],
        })?;
        for (model, output, cost) in [
            ("first", 5, Some(0.5)),
            ("fallback", 5, None),
            ("first", 0, Some(0.25)),
        ] {
            let event = Event::Tokens {
                model: model.into(),
                tokens: Tokens {
                    output,
                    ..Tokens::default()
                },
                cost,
                estimated: false,
            };
            let time = db.now();
            db.append_event(key, &TimedEvent { time, event }, None)?;
        }
        let turn = db.turns(&TurnFilter::default())?.remove(0);
        assert_eq!(turn.model.as_deref(), Some("fallback"));
        assert_eq!(turn.cost, Cost::new(0.75, 1));
        Ok(())
    }
}
