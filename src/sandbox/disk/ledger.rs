//! What each group's files took when they were last measured.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{task::spawn_blocking, time::Instant};

use super::usage::measure;
use crate::{
    config::desired::Group,
    domain::{state_dir::StateDir, sync::lock, tasks::Tasks},
    platform::disk::space,
    policy::disk::{DiskProblem, Usage},
};

/// A measurement is stale after this long, or after [`REST_FACTOR`] times as long as it took if
/// that is more.
const MIN_REST: Duration = Duration::from_secs(2);
const REST_FACTOR: u32 = 50;

#[derive(Default)]
pub struct Ledger {
    records: Mutex<HashMap<String, Record>>,
}

#[derive(Clone, Copy, Default)]
struct Record {
    usage: Usage,
    /// `None` while a measurement for [`Ledger::problem`] runs.
    stale_at: Option<Instant>,
    /// The group has been stopped since the disk last had room.
    was_stopped: bool,
}

impl Ledger {
    /// Measures the group's files, and adds those that are deleted but still open.
    pub async fn measure(&self, state_dir: &StateDir, group: &Arc<Group>, deleted: u64) -> Usage {
        let started_at = Instant::now();
        let walking = spawn_blocking({
            let state_dir = state_dir.clone();
            let group = group.clone();
            move || measure(&state_dir, &group)
        });
        let mut usage = walking.await.unwrap_or_default();
        usage.bytes = usage.bytes.saturating_add(deleted);
        let rest = MIN_REST.max(started_at.elapsed() * REST_FACTOR);
        self.update(group, |record| {
            record.usage = usage;
            record.stale_at = Some(Instant::now() + rest);
        });
        usage
    }

    pub fn usage(&self, group: &Group) -> Usage {
        self.update(group, |record| record.usage)
    }

    pub fn is_stale(&self, group: &Group) -> bool {
        self.update(group, |record| record.is_stale())
    }

    pub fn note_stop(&self, group: &Group) {
        self.update(group, |record| record.was_stopped = true);
    }

    /// What the owner should hear of. A nearly full disk is the problem only of a group that was
    /// stopped for it. Files may be deleted from outside a sandbox, so asking about a group that is
    /// over its limit has it measured again, for the next answer.
    pub fn problem(
        self: &Arc<Self>,
        state_dir: StateDir,
        group: &Arc<Group>,
        tasks: &Tasks,
    ) -> Option<DiskProblem> {
        let mut records = lock(&self.records);
        let record = records.get_mut(&*group.name)?;
        let of_disk = space(state_dir.path()).ok().and_then(DiskProblem::of_disk);
        record.was_stopped &= of_disk.is_some();
        let of_files = DiskProblem::of_files(record.usage, group.disk_bytes);
        if of_files.is_some() && record.is_stale() {
            record.stale_at = None;
            let ledger = self.clone();
            let group = group.clone();
            tasks.spawn_until_shutdown(async move { ledger.measure(&state_dir, &group, 0).await });
        }
        of_files.or(of_disk.filter(|_| record.was_stopped))
    }

    fn update<T>(&self, group: &Group, change: impl FnOnce(&mut Record) -> T) -> T {
        let mut records = lock(&self.records);
        change(records.entry(group.name.to_string()).or_default())
    }
}

impl Record {
    fn is_stale(&self) -> bool {
        self.stale_at.is_some_and(|time| time <= Instant::now())
    }
}
