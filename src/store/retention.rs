//! Keeps every table bounded. Each step is one short transaction, so that polls and turns go on.

use anyhow::Result;

use super::{db::Db, handle::Store};

/// A flood in one group must not push out another's trail.
const AUDIT_PER_GROUP: i64 = 200_000;

/// A quiet chat's poll goes on listing its last messages, however old they are.
const SEEN_PER_CHAT: i64 = 2000;

const UNDECLARED_CHATS: i64 = 5000;

/// Statements that remove some of what is older than `?1`. Ids rise with time, so each looks only
/// at rows before the first one that is new enough.
const EXPIRED: &[&str] = &[
    "DELETE FROM audit WHERE id IN (SELECT id FROM (SELECT id, at FROM audit ORDER BY id LIMIT 5000) WHERE at < ?1)",
    "DELETE FROM inbox WHERE id IN (SELECT id FROM inbox WHERE received < ?1 AND (handled NOT NULL OR kind != 'turn')
     AND id < coalesce((SELECT id FROM inbox WHERE received >= ?1 ORDER BY id LIMIT 1), 1 << 62) LIMIT 5000)",
    "DELETE FROM outbox WHERE id IN (SELECT id FROM outbox WHERE created < ?1 - 600000
     AND (outcome NOT NULL OR created < ?1 - 86400000)
     AND id < coalesce((SELECT id FROM outbox WHERE created >= ?1 ORDER BY id LIMIT 1), 1 << 62) LIMIT 5000)",
    "DELETE FROM tasks WHERE NOT declared AND next IS NULL AND start < ?1
     AND NOT EXISTS (SELECT 1 FROM inbox WHERE task = name)",
    "DELETE FROM usage WHERE day < date(?1 / 1000, 'unixepoch', '-1 year')",
];

impl Store {
    /// Removes what is older than `cutoff`, or past a bound. A message that waits for a turn stays.
    pub async fn prune(&self, cutoff: i64) -> Result<()> {
        for sql in EXPIRED {
            while self.run(move |db| db.exec(sql, [cutoff])).await? > 0 {}
        }
        self.run(|db| db.forget_chats()).await?;
        for chat in self
            .run(|db| db.all("SELECT chat FROM chats", [], |row| row.get::<_, String>(0)))
            .await?
        {
            self.run(move |db| db.forget_seen(&chat, cutoff)).await?;
        }
        self.bound_audit().await
    }

    pub async fn bound_audit(&self) -> Result<()> {
        let mut group = Some(String::new());
        while let Some(name) = group {
            group = self
                .run(move |db| {
                    let sql = "DELETE FROM audit WHERE grp = ?1
                               AND id <= (SELECT id FROM audit WHERE grp = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)";
                    db.exec(sql, rusqlite::params![name, AUDIT_PER_GROUP])?;
                    db.value("SELECT min(grp) FROM audit WHERE grp > ?", [name])
                })
                .await?;
        }
        Ok(())
    }
}

impl Db<'_> {
    fn forget_chats(&self) -> Result<()> {
        let surplus = "SELECT chat FROM chats WHERE declared_at IS NULL ORDER BY last_at DESC LIMIT -1 OFFSET ?";
        self.exec(
            &format!("DELETE FROM seen WHERE chat IN ({surplus})"),
            [UNDECLARED_CHATS],
        )?;
        self.exec(
            &format!("DELETE FROM chats WHERE chat IN ({surplus})"),
            [UNDECLARED_CHATS],
        )
        .map(drop)
    }

    /// Forgets old messages, and notes how far, so that a poll that lists one again cannot revive it.
    fn forget_seen(&self, chat: &str, cutoff: i64) -> Result<()> {
        let sql = "DELETE FROM seen WHERE chat = ?1 AND at < ?2
                   AND at < (SELECT at FROM seen WHERE chat = ?1 ORDER BY at DESC LIMIT 1 OFFSET ?3)
                   RETURNING min(time, at)";
        let times = self.all(sql, rusqlite::params![chat, cutoff, SEEN_PER_CHAT], |row| {
            row.get::<_, Option<i64>>(0)
        })?;
        if let Some(newest) = times.into_iter().flatten().max() {
            self.exec(
                "UPDATE chats SET pruned_to = max(pruned_to, ?) WHERE chat = ?",
                rusqlite::params![newest, chat],
            )?;
        }
        Ok(())
    }
}
