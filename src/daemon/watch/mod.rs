//! Notices when any file of the config changes: in place, by a rename, or through a symlink.

mod changes;
mod list;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::{sync::Notify, time::timeout_at};

use self::{
    changes::ChangeTracker,
    list::{Folder, WatchList},
};
use crate::{
    config::Loaded,
    domain::{sync::lock, time::TimeExt},
    platform::files::last_changed_at,
};

/// The kernel dates files by a coarse clock, which can be this far behind ours.
const FILE_TIME_TOLERANCE: Duration = Duration::from_millis(10);

pub struct Watcher {
    inner: RecommendedWatcher,
    watched_folders: HashSet<Folder>,
    shared: Arc<Shared>,
}

/// What the watcher shares with the thread that receives the events.
#[derive(Default)]
struct Shared {
    tracker: Mutex<ChangeTracker>,
    event_recorded: Notify,
}

impl Shared {
    fn on_event(&self, event: notify::Result<Event>) {
        if let Ok(event) = event
            && lock(&self.tracker).record_event(&event)
        {
            self.event_recorded.notify_one();
        }
    }
}

impl Watcher {
    pub fn new() -> notify::Result<Self> {
        let shared = Arc::new(Shared::default());
        let handler = {
            let shared = shared.clone();
            move |event| shared.on_event(event)
        };
        let config = notify::Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Ok(Self {
            inner: RecommendedWatcher::new(handler, config)?,
            watched_folders: HashSet::new(),
            shared,
        })
    }

    /// Watches the files that a load of the config has read. `began` is when that load began.
    pub fn follow(&mut self, loaded: &Loaded, began: Timestamp) {
        let list = WatchList::of(loaded);
        let newly_watched = self.not_yet_watched(&list);

        // The removal of a folder is an event too.
        let mut paths = list.paths;
        paths.extend(list.folders.iter().map(|folder| folder.path.clone()));
        lock(&self.shared.tracker).track(paths, list.patterns);
        self.watch_only(list.folders);

        // There was no event for a change made after a file was read and before it was watched.
        if newly_watched.iter().any(|path| changed_since(path, began)) {
            lock(&self.shared.tracker).record_change();
        }
    }

    /// Waits for a change, and for it to be complete.
    pub async fn changed(&self) {
        loop {
            let complete_at = {
                let mut tracker = lock(&self.shared.tracker);
                if tracker.take_complete_change() {
                    return;
                }
                tracker.complete_at()
            };
            let next_event = self.shared.event_recorded.notified();
            match complete_at {
                Some(deadline) => {
                    let _ = timeout_at(deadline, next_event).await;
                }
                None => next_event.await,
            }
        }
    }

    fn not_yet_watched(&self, list: &WatchList) -> Vec<PathBuf> {
        let tracker = lock(&self.shared.tracker);
        let paths = list.paths.iter().filter(|path| !tracker.tracks_path(path));
        let folders = list.folders.difference(&self.watched_folders);
        let folder_paths = folders.map(|folder| &folder.path);
        paths.chain(folder_paths).cloned().collect()
    }

    fn watch_only(&mut self, folders: HashSet<Folder>) {
        for folder in self.watched_folders.difference(&folders) {
            let _ = self.inner.unwatch(&folder.path);
        }
        for folder in &folders {
            // Adding a watch waits until all earlier events have been read, which takes long in a
            // busy folder. So a watch that is known to be in place is left alone.
            if folder.has_certain_identity() && self.watched_folders.contains(folder) {
                continue;
            }
            if let Err(error) = self.inner.watch(&folder.path, RecursiveMode::NonRecursive) {
                tracing::debug!(folder = %folder.path.display(), %error, "cannot watch for changes");
            }
        }
        self.watched_folders = folders;
    }
}

fn changed_since(path: &Path, time: Timestamp) -> bool {
    last_changed_at(path).is_some_and(|changed_at| changed_at >= time.minus(FILE_TIME_TOLERANCE))
}
