//! Removes old rows. Each step is one short transaction, so that polls and turns go on meanwhile.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::{
    db::{Db, Millis, optional_time, time},
    handle::Store,
};
use crate::policy::retention::{
    AUDIT_ENTRIES_PER_GROUP, Cutoffs, Jump, SEEN_MESSAGES_PER_CHAT, TrustedTime, UNDECLARED_CHATS,
};

// Each of these statements removes some of the rows that are older than `?1`. Ids rise with time,
// so a statement looks only at the rows before the first one that is new enough. A row that
// a wrong clock dated in the future does not count as that one.

const OLD_AUDIT_ENTRIES: &str = "DELETE FROM audit WHERE id IN (
    SELECT id FROM (SELECT id, at FROM audit ORDER BY id LIMIT 5000) WHERE at < ?1)";

/// A message that waits for a turn stays. So does one that was set aside, unless a terminal has
/// shown why.
const OLD_MESSAGES: &str = "DELETE FROM inbox WHERE id IN (
    SELECT id FROM inbox WHERE received < ?1 AND (handled NOT NULL OR kind != 'turn')
    AND (outcome IS NOT 'set aside' OR shown)
    AND id < coalesce((SELECT id FROM inbox WHERE received >= ?1
                       AND received / 1000 <= unixepoch() ORDER BY id LIMIT 1), 1 << 62)
    LIMIT 5000)";

/// A turn stays while any of its messages waits or is set aside, since its events are that
/// message's journal.
const OLD_TURNS: &str = "DELETE FROM turns WHERE number IN (
    SELECT number FROM turns WHERE started < ?1 AND ended NOT NULL AND NOT EXISTS (
        SELECT 1 FROM turn_messages JOIN inbox ON inbox.id = message
        WHERE turn = number AND (handled IS NULL OR inbox.outcome = 'set aside')
    ) LIMIT 100)";

const OLD_SENT_REPLIES: &str = "DELETE FROM outbox WHERE id IN (
    SELECT id FROM outbox WHERE created < ?1 AND (outcome = 'sent' OR dropped)
    AND id < coalesce((SELECT id FROM outbox WHERE created >= ?1
                       AND created / 1000 <= unixepoch() ORDER BY id LIMIT 1), 1 << 62)
    LIMIT 5000)";

/// Only those for a terminal that nobody opens. A reply for a chat waits without limit.
const OLD_UNSENT_REPLIES: &str = "DELETE FROM outbox WHERE id IN (
    SELECT id FROM outbox WHERE outcome IS NULL AND chat GLOB 'terminal:*' AND created < ?1
    LIMIT 5000)";

const OLD_OWN_MESSAGES: &str = "DELETE FROM own_messages WHERE rowid IN (
    SELECT rowid FROM own_messages WHERE at < ?1 LIMIT 5000)";

const OLD_ERASED_TEXTS: &str =
    "DELETE FROM erased_texts WHERE id IN (SELECT id FROM erased_pieces WHERE tried < ?1)";

const OLD_ERASED_PIECES: &str = "DELETE FROM erased_pieces WHERE tried < ?1";

/// A channel removes its own, unless it has gone or can no longer edit.
const OLD_PROGRESS: &str = "DELETE FROM progress WHERE tried < ?1
    AND NOT EXISTS (SELECT 1 FROM inbox WHERE id = message AND handled IS NULL)";

const OLD_FINISHED_TASKS: &str =
    "DELETE FROM tasks WHERE NOT declared AND next IS NULL AND start < ?1
    AND NOT EXISTS (SELECT 1 FROM inbox WHERE task = name)";

/// What was said to and by the assistant stays until it is forgotten.
const OLD_OVERHEARD_PASSAGES: &str = "DELETE FROM passages WHERE id IN (
    SELECT id FROM passages WHERE overheard < ?1 LIMIT 1000)";

const OLD_HOOK_EVENTS: &str = "DELETE FROM hook_events WHERE rowid IN (
    SELECT rowid FROM hook_events WHERE at < ?1 LIMIT 5000)";

const OLD_USAGE: &str = "DELETE FROM usage WHERE day < date(?1 / 1000, 'unixepoch')";

impl Store {
    /// Removes all that is older than its cutoff, or past its bound.
    pub async fn prune(&self, cutoffs: Cutoffs) -> Result<()> {
        let steps = [
            (OLD_AUDIT_ENTRIES, cutoffs.general),
            (OLD_TURNS, cutoffs.general),
            (OLD_MESSAGES, cutoffs.general),
            (OLD_OVERHEARD_PASSAGES, cutoffs.general),
            (OLD_SENT_REPLIES, cutoffs.sent_replies),
            (OLD_UNSENT_REPLIES, cutoffs.unsent_replies),
            (OLD_OWN_MESSAGES, cutoffs.sent_replies),
            (OLD_ERASED_TEXTS, cutoffs.sent_replies),
            (OLD_ERASED_PIECES, cutoffs.sent_replies),
            (OLD_PROGRESS, cutoffs.general),
            (OLD_FINISHED_TASKS, cutoffs.general),
            (OLD_HOOK_EVENTS, cutoffs.general),
            (OLD_USAGE, cutoffs.usage),
        ];
        for (sql, cutoff) in steps {
            while self.run(move |db| db.exec(sql, [Millis(cutoff)])).await? > 0 {}
        }
        self.run(|db| db.forget_undeclared_chats()).await?;
        let chats: Vec<String> = self
            .run(|db| db.all("SELECT chat FROM chats", [], |row| row.get(0)))
            .await?;
        for chat in chats {
            self.run(move |db| db.forget_seen(&chat, cutoffs.general))
                .await?;
        }
        self.bound_audit().await
    }

    /// Removes each group's oldest audit entries past its bound.
    pub async fn bound_audit(&self) -> Result<()> {
        // The daemon's own entries have the empty name, which sorts first.
        let mut next = Some(String::new());
        while let Some(group) = next {
            next = self.run(move |db| db.bound_audit_of(&group)).await?;
        }
        Ok(())
    }
}

impl Db<'_> {
    /// Notes what the clock shows, and returns the time to prune by.
    pub fn observe_clock(&self, retention: Duration) -> Result<TrustedTime> {
        let sql = "SELECT time, jumped_to, doubted_until FROM trusted_time";
        let before = self.first(sql, [], |row| {
            let jump = optional_time(row, 1)?.zip(optional_time(row, 2)?);
            Ok(TrustedTime {
                time: time(row, 0)?,
                jump: jump.map(|(to, doubted_until)| Jump { to, doubted_until }),
            })
        })?;
        let before = before.unwrap_or(TrustedTime::at(self.now()));
        let trusted = before.observe(self.now(), retention);
        let values = params![
            Millis(trusted.time),
            trusted.jump.map(|jump| Millis(jump.to)),
            trusted.jump.map(|jump| Millis(jump.doubted_until)),
        ];
        self.exec("REPLACE INTO trusted_time VALUES (0, ?, ?, ?)", values)?;
        Ok(trusted)
    }

    /// Returns the next group that has any entries.
    fn bound_audit_of(&self, group: &str) -> Result<Option<String>> {
        let sql = "DELETE FROM audit WHERE grp = ?1
                   AND id <= (
                       SELECT id FROM audit WHERE grp = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2
                   )";
        self.exec(sql, params![group, AUDIT_ENTRIES_PER_GROUP])?;
        self.value("SELECT min(grp) FROM audit WHERE grp > ?", [group])
    }

    fn forget_undeclared_chats(&self) -> Result<()> {
        let surplus = "SELECT chat FROM chats WHERE declared_at IS NULL
                       ORDER BY last_at DESC LIMIT -1 OFFSET ?";
        for table in ["seen", "chats"] {
            self.exec(
                &format!("DELETE FROM {table} WHERE chat IN ({surplus})"),
                [UNDECLARED_CHATS],
            )?;
        }
        Ok(())
    }

    /// Forgets old messages, and notes up to what time, so that a poll which lists one of them
    /// again does not take it for new.
    fn forget_seen(&self, chat: &str, cutoff: Timestamp) -> Result<()> {
        let sql = "DELETE FROM seen WHERE chat = ?1 AND at < ?2
                   AND at < (SELECT at FROM seen WHERE chat = ?1 ORDER BY at DESC LIMIT 1 OFFSET ?3)
                   RETURNING min(time, at)";
        let values = params![chat, Millis(cutoff), SEEN_MESSAGES_PER_CHAT];
        let times: Vec<Option<i64>> = self.all(sql, values, |row| row.get(0))?;
        if let Some(newest) = times.into_iter().flatten().max() {
            self.exec(
                "UPDATE chats SET pruned_to = max(pruned_to, ?) WHERE chat = ?",
                params![newest, chat],
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        domain::{clock::Clock, event::Event, ids::TurnId},
        store::turns::{NewTurn, TimedEvent, TurnKey},
    };

    fn begin_turn(db: &Db, group: &str) -> Result<TurnKey> {
        db.begin_turn(&NewTurn {
            id: &TurnId::random(),
            group: &group.parse()?,
            chat: &"chat:home".parse()?,
            task: None,
            model: None,
            messages: &[],
        })
    }

    #[tokio::test]
    async fn a_result_that_outlives_its_turn_reaches_no_other_turn() {
        let events = Store::in_memory(Clock::System).run(|db| {
            let pruned = begin_turn(db, "one")?;
            db.exec("UPDATE turns SET ended = started", [])?;
            assert_eq!(db.exec(OLD_TURNS, [Millis(Timestamp::MAX)])?, 1);
            begin_turn(db, "other")?;
            let event = Event::Result {
                call: 1,
                output: "late".into(),
                failed: false,
            };
            let time = db.now();
            db.append_event(pruned, &TimedEvent { time, event }, None)?;
            db.value::<u32>("SELECT count(*) FROM events", [])
        });
        assert_eq!(events.await.unwrap(), Some(0));
    }
}
