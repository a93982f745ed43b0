//! The audit trail. Entries are written in batches, so that a tool call never waits for the disk.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Db, Store, Topic};
use crate::{
    host::{lock, now, redact, timestamp},
    rules::text::clip,
};

/// While the disk is full, entries past this many are dropped.
const MAX_UNWRITTEN: usize = 50_000;
const MAX_DETAIL: usize = 500;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: i64,
    pub time: jiff::Timestamp,
    /// Empty for what the daemon did by itself.
    pub group: String,
    pub kind: std::borrow::Cow<'static, str>,
    pub subject: String,
    pub detail: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Filter {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub since: Option<i64>,
    /// Only entries with a higher id.
    pub after: i64,
    /// The newest so many.
    pub limit: u32,
}

impl Store {
    pub fn audit(&self, group: &str, kind: &'static str, subject: &str, detail: &str) {
        let clean = |text: &str| {
            clip(
                &redact::text(&text[..text.floor_char_boundary(8192)]),
                MAX_DETAIL,
            )
        };
        let (subject, detail) = (clean(subject), clean(detail));
        let entry = Entry {
            id: 0,
            time: timestamp(now()),
            group: group.into(),
            kind: kind.into(),
            subject,
            detail,
        };
        *lock(&self.shared.counts).entry(kind).or_default() += 1;
        let mut unwritten = lock(&self.shared.unwritten);
        if unwritten.is_empty() {
            self.shared.audited.notify_one();
        }
        if unwritten.len() < MAX_UNWRITTEN {
            unwritten.push(entry);
        }
    }

    /// How many entries of each kind this process has made.
    pub fn audit_counts(&self) -> BTreeMap<&'static str, u64> {
        lock(&self.shared.counts).clone()
    }

    /// Waits for entries and a moment more, writes them, and says how many there were.
    pub async fn write_next_audit(&self) -> usize {
        self.shared.audited.notified().await;
        tokio::time::sleep(Duration::from_millis(50)).await;
        self.flush_audit().await
    }

    pub async fn flush_audit(&self) -> usize {
        let batch = std::mem::take(&mut *lock(&self.shared.unwritten));
        self.insist(move |db| {
            let mut insert = db
                .sql
                .prepare_cached("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)")?;
            for entry in &batch {
                insert.execute(params![
                    entry.time.as_millisecond(),
                    entry.group,
                    entry.kind,
                    entry.subject,
                    entry.detail
                ])?;
                db.wake(Topic::Audit);
            }
            Ok(batch.len())
        })
        .await
    }
}

impl Db<'_> {
    pub fn newest_audit(&self) -> Result<i64> {
        Ok(self.value("SELECT max(id) FROM audit", [])?.unwrap_or(0))
    }

    /// Oldest first.
    pub fn audit_trail(&self, filter: &Filter) -> Result<Vec<Entry>> {
        // Two statements, so that SQLite can use the index on the group.
        let group = if filter.group.is_some() {
            "grp = ?2"
        } else {
            "?2 IS NULL"
        };
        let sql = format!(
            "SELECT * FROM audit WHERE id > ?1 AND {group} AND kind = coalesce(?3, kind) AND at >= coalesce(?4, 0)
             ORDER BY id DESC LIMIT ?5"
        );
        let mut entries = self.all(
            &sql,
            params![
                filter.after,
                filter.group,
                filter.kind,
                filter.since,
                filter.limit
            ],
            |row| {
                let (time, kind) = (timestamp(row.get(1)?), row.get::<_, String>(3)?.into());
                Ok(Entry {
                    id: row.get(0)?,
                    time,
                    group: row.get(2)?,
                    kind,
                    subject: row.get(4)?,
                    detail: row.get(5)?,
                })
            },
        )?;
        entries.reverse();
        Ok(entries)
    }
}
