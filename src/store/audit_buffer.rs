//! Entries of the audit trail that are not on disk yet.

use std::{collections::BTreeMap, sync::Mutex};

use tokio::sync::Notify;

use crate::domain::{
    audit::{AuditEntry, AuditKind},
    sync::lock,
};

/// While the disk is full, entries past this many are dropped.
const MAX_UNWRITTEN: usize = 50_000;

#[derive(Default)]
pub struct AuditBuffer {
    unwritten: Mutex<Vec<AuditEntry>>,
    counts: Mutex<BTreeMap<AuditKind, u64>>,
    not_empty: Notify,
}

impl AuditBuffer {
    pub fn push(&self, entry: AuditEntry) {
        *lock(&self.counts).entry(entry.kind).or_default() += 1;
        let mut unwritten = lock(&self.unwritten);
        if unwritten.is_empty() {
            self.not_empty.notify_one();
        }
        if unwritten.len() < MAX_UNWRITTEN {
            unwritten.push(entry);
        }
    }

    pub async fn wait_for_entries(&self) {
        self.not_empty.notified().await;
    }

    pub fn take(&self) -> Vec<AuditEntry> {
        std::mem::take(&mut *lock(&self.unwritten))
    }

    pub fn counts(&self) -> BTreeMap<AuditKind, u64> {
        lock(&self.counts).clone()
    }
}
