//! The audit trail. Entries are written in batches, so that a tool call never waits for the disk.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{
    db::{Db, Millis, Topic, parsed, time},
    handle::Store,
};
use crate::domain::{
    audit::{AuditEntry, AuditKind, NewAuditEntry},
    redact,
    text::clip,
};

/// The longest subject or detail, in bytes.
const MAX_TEXT: usize = 500;

/// Secrets are looked for in this much of a text, so that one which crosses the cut is found.
const MAX_SEARCHED: usize = 8192;

/// How long a batch is collected before it is written.
const BATCH_TIME: Duration = Duration::from_millis(50);

/// A large batch takes milliseconds, for which it must not take a processor from the calls.
const ENTRIES_BETWEEN_YIELDS: usize = 32;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditFilter {
    pub group: Option<String>,
    pub kind: Option<AuditKind>,
    pub since: Option<Timestamp>,
    /// Only entries with a higher id.
    pub after: Option<i64>,
    /// Only this many of the newest entries.
    pub limit: Option<u32>,
}

impl Store {
    /// Adds an entry. `group` is empty for what the daemon does by itself.
    pub fn audit(&self, group: &str, kind: AuditKind, subject: &str, detail: &str) {
        self.audit_buffer().push(AuditEntry {
            id: 0,
            time: self.clock().now(),
            group: group.into(),
            kind,
            subject: redact_and_clip(subject),
            detail: redact_and_clip(detail),
        });
    }

    pub fn audit_for_operator(&self, entry: &NewAuditEntry) {
        self.audit("", entry.kind, &entry.subject, &entry.detail);
    }

    /// How many entries of each kind this process has made.
    pub fn audit_counts(&self) -> BTreeMap<AuditKind, u64> {
        self.audit_buffer().counts()
    }

    /// Waits for a batch of entries, writes it, and returns its size.
    pub async fn write_next_audit_batch(&self) -> usize {
        self.audit_buffer().wait_for_entries().await;
        tokio::time::sleep(BATCH_TIME).await;
        self.flush_audit().await
    }

    /// Writes the entries made so far, and returns how many there were.
    pub async fn flush_audit(&self) -> usize {
        let batch = self.audit_buffer().take();
        self.run_with_retry(move |db| {
            let began = Instant::now();
            for (count, entry) in (1..).zip(&batch) {
                db.insert_audit_entry(entry)?;
                // On a busy machine this thread must still keep up, so it yields only for a time.
                if count % ENTRIES_BETWEEN_YIELDS == 0 && began.elapsed() < BATCH_TIME {
                    thread::yield_now();
                }
            }
            Ok(batch.len())
        })
        .await
    }
}

fn redact_and_clip(text: &str) -> String {
    let searched = &text[..text.floor_char_boundary(MAX_SEARCHED)];
    clip(&redact::text(searched), MAX_TEXT)
}

fn read_entry(row: &Row) -> rusqlite::Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.get(0)?,
        time: time(row, 1)?,
        group: row.get(2)?,
        kind: parsed(row, 3)?,
        subject: row.get(4)?,
        detail: row.get(5)?,
    })
}

impl Db<'_> {
    fn insert_audit_entry(&self, entry: &AuditEntry) -> Result<()> {
        self.wake(Topic::Audit);
        let kind: &str = entry.kind.into();
        let values = params![
            Millis(entry.time),
            entry.group,
            kind,
            entry.subject,
            entry.detail
        ];
        self.exec("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", values)?;
        Ok(())
    }

    pub fn newest_audit_id(&self) -> Result<Option<i64>> {
        self.value("SELECT max(id) FROM audit", [])
    }

    /// The entries that match, oldest first.
    pub fn audit_trail(&self, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
        // There are two statements, so that SQLite can use the index on the group.
        let of_group = if filter.group.is_some() {
            "grp = ?2"
        } else {
            "?2 IS NULL"
        };
        let sql = format!(
            "SELECT * FROM audit
             WHERE id > coalesce(?1, 0) AND {of_group} AND kind = coalesce(?3, kind)
             AND at >= coalesce(?4, 0)
             ORDER BY id DESC LIMIT coalesce(?5, -1)"
        );
        let kind = filter.kind.map(<&str>::from);
        let values = params![
            filter.after,
            filter.group,
            kind,
            filter.since.map(Millis),
            filter.limit
        ];
        let mut entries = self.all(&sql, values, read_entry)?;
        entries.reverse();
        Ok(entries)
    }
}
