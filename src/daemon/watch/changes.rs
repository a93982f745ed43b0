//! Picks out the file events that concern the config, and decides when a change is complete.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::Duration,
};

use glob::Pattern;
use notify::{
    Event, EventKind,
    event::{AccessKind, AccessMode, ModifyKind},
};
use tokio::time::Instant;

/// A change is complete once there has been no event for this long.
const QUIET_PERIOD: Duration = Duration::from_millis(60);

/// If events keep coming, a change counts as complete this long after its first event.
const MAX_DELAY: Duration = Duration::from_millis(500);

/// A file that is still open for writing is half-written, even if it is valid. Its writer may pause
/// for this long.
const MAX_WRITER_PAUSE: Duration = Duration::from_secs(30);

/// A change that has not been reported yet.
#[derive(Clone, Copy)]
struct PendingChange {
    first_event_at: Instant,
    last_event_at: Instant,
}

#[derive(Default)]
pub struct ChangeTracker {
    paths: HashSet<PathBuf>,
    patterns: Vec<Pattern>,
    pending: Option<PendingChange>,
    being_written: HashSet<PathBuf>,
}

impl ChangeTracker {
    /// Sets the paths and patterns whose events count.
    pub fn track(&mut self, paths: HashSet<PathBuf>, patterns: Vec<Pattern>) {
        self.paths = paths;
        self.patterns = patterns;
    }

    /// Whether `path` itself is tracked, and not only through a pattern.
    pub fn tracks_path(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    /// Records an event if it concerns the config, and returns whether it does.
    pub fn record_event(&mut self, event: &Event) -> bool {
        // A rescan means that events were lost, and any of them may have been about the config.
        let mut is_relevant = event.need_rescan();
        for path in &event.paths {
            if self.is_relevant(path) {
                is_relevant = true;
                self.update_being_written(path, event.kind);
            }
        }
        if is_relevant {
            self.record_change();
        }
        is_relevant
    }

    pub fn record_change(&mut self) {
        let now = Instant::now();
        let first_event_at = self.pending.map_or(now, |change| change.first_event_at);
        self.pending = Some(PendingChange {
            first_event_at,
            last_event_at: now,
        });
    }

    /// When the pending change will be complete, unless there is another event.
    pub fn complete_at(&self) -> Option<Instant> {
        let change = self.pending?;
        if !self.being_written.is_empty() {
            return Some(change.last_event_at + MAX_WRITER_PAUSE);
        }
        let quiet_at = change.last_event_at + QUIET_PERIOD;
        Some(quiet_at.min(change.first_event_at + MAX_DELAY))
    }

    /// Forgets the pending change if it is complete, and returns whether it was.
    pub fn take_complete_change(&mut self) -> bool {
        let is_complete = self
            .complete_at()
            .is_some_and(|time| time <= Instant::now());
        if is_complete {
            self.pending = None;
            self.being_written.clear();
        }
        is_complete
    }

    fn is_relevant(&self, path: &Path) -> bool {
        let matches = |pattern: &Pattern| pattern.matches_path(path);
        self.tracks_path(path) || self.patterns.iter().any(matches)
    }

    fn update_being_written(&mut self, path: &Path, kind: EventKind) {
        match kind {
            EventKind::Modify(ModifyKind::Data(_)) => {
                self.being_written.insert(path.to_owned());
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write))
            | EventKind::Remove(_)
            | EventKind::Modify(ModifyKind::Name(_)) => {
                self.being_written.remove(path);
            }
            _ => {}
        }
    }
}
