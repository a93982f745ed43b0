//! Notices when any file of the config changes: in place, by a rename, or through a symlink.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use notify::{
    Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
    event::{AccessKind, AccessMode, ModifyKind},
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use crate::{config::Loaded, domain::sync::lock, platform::symlinks::trace};

/// A change applies once the files have been quiet this long, and at the latest after `LONGEST`.
const QUIET: Duration = Duration::from_millis(60);
const LONGEST: Duration = Duration::from_millis(500);

/// A file that is still open for writing is half-written, however valid. It gets this long.
const WRITING: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Interest {
    paths: HashSet<PathBuf>,
    patterns: Vec<glob::Pattern>,
    /// The first and the last event that have not been acted on.
    pending: Option<(Instant, Instant)>,
    being_written: HashSet<PathBuf>,
}

pub struct Watcher {
    inner: RecommendedWatcher,
    /// Each with its inode and birth: a directory made anew may get its old inode back.
    folders: HashSet<(PathBuf, (u64, Option<SystemTime>))>,
    interest: Arc<Mutex<Interest>>,
    /// Rung at each event that matters.
    heard: Arc<Notify>,
}

impl Interest {
    fn note(&mut self) {
        self.pending = Some((
            self.pending.map_or_else(Instant::now, |(first, _)| first),
            Instant::now(),
        ));
    }

    /// Whether the event matters.
    fn hear(&mut self, event: &Event) -> bool {
        let ours = |path: &&PathBuf| {
            self.paths.contains(*path)
                || self
                    .patterns
                    .iter()
                    .any(|pattern| pattern.matches_path(path))
        };
        let paths: Vec<_> = event.paths.iter().filter(ours).collect();
        for path in &paths {
            match event.kind {
                EventKind::Modify(ModifyKind::Data(_)) => {
                    self.being_written.insert((*path).clone());
                }
                EventKind::Access(AccessKind::Close(AccessMode::Write))
                | EventKind::Remove(_)
                | EventKind::Modify(ModifyKind::Name(_)) => {
                    self.being_written.remove(*path);
                }
                _ => {}
            }
        }
        !paths.is_empty() || event.need_rescan()
    }
}

impl Watcher {
    pub fn new() -> notify::Result<Self> {
        let (interest, heard) = (Arc::<Mutex<Interest>>::default(), Arc::new(Notify::new()));
        let (shared, bell) = (interest.clone(), heard.clone());
        let handler = move |event: notify::Result<Event>| {
            let mut interest = lock(&shared);
            if event.is_ok_and(|event| interest.hear(&event)) {
                interest.note();
                bell.notify_one();
            }
        };
        let kinds = notify::Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Ok(Self {
            inner: RecommendedWatcher::new(handler, kinds)?,
            folders: HashSet::new(),
            interest,
            heard,
        })
    }

    /// Watches what a load that `began` then has read.
    pub fn follow(&mut self, loaded: &Loaded, began: i64) {
        let (mut paths, mut patterns) = (HashSet::new(), Vec::new());
        // Only the daemon writes this one, and its directory is never quiet.
        for file in loaded
            .files
            .iter()
            .filter(|file| !file.ends_with(crate::config::registered::FILE))
        {
            trace(file, &mut paths);
        }
        let mut folders: HashSet<PathBuf> = HashSet::new();
        for glob in &loaded.globs {
            // Each level that holds a wildcard is watched in every directory that the levels above match.
            for level in glob
                .ancestors()
                .filter(|level| crate::domain::names::is_glob(&level.to_string_lossy()))
            {
                let (Some(parent), Some(name)) = (level.parent(), level.file_name()) else {
                    continue;
                };
                let matched = glob::glob(&parent.to_string_lossy())
                    .into_iter()
                    .flatten()
                    .flatten();
                let name = name.to_string_lossy().replace("**", "*");
                for folder in matched
                    .chain([parent.to_owned()])
                    .filter_map(|folder| trace(&folder, &mut paths))
                {
                    let literal = glob::Pattern::escape(&folder.to_string_lossy());
                    patterns.extend(glob::Pattern::new(&format!("{literal}/{name}")));
                    folders.insert(folder);
                }
            }
        }
        folders.extend(
            paths
                .iter()
                .filter_map(|path| path.parent().map(Into::into)),
        );
        let changed_since = |path: &PathBuf| {
            fs::symlink_metadata(path)
                .is_ok_and(|m| m.ctime() * 1000 + m.ctime_nsec() / 1_000_000 >= began - 10)
        };
        let identity = |folder: &PathBuf| {
            folder
                .metadata()
                .ok()
                .map(|found| (found.ino(), found.created().ok()))
        };
        let folders: HashSet<_> = folders
            .into_iter()
            .filter_map(|folder| Some((folder.clone(), identity(&folder)?)))
            .collect();
        let known = std::mem::take(&mut lock(&self.interest).paths);
        let mut unheard: Vec<_> = paths.difference(&known).cloned().collect();
        // A folder's own removal is an event too.
        paths.extend(folders.iter().map(|(folder, _)| folder.clone()));
        {
            let mut interest = lock(&self.interest);
            (interest.paths, interest.patterns) = (paths, patterns);
        }
        for (folder, _) in self.folders.difference(&folders) {
            let _ = self.inner.unwatch(folder);
        }
        // Adding a watch waits until all events so far are read, which in a busy directory takes long.
        let watched = |entry: &&(PathBuf, (u64, Option<SystemTime>))| {
            entry.1.1.is_some() && self.folders.contains(*entry)
        };
        for (folder, _) in folders.iter().filter(|entry| !watched(entry)) {
            if let Err(error) = self.inner.watch(folder, RecursiveMode::NonRecursive) {
                tracing::debug!(folder = %folder.display(), %error, "cannot watch for changes");
            }
        }
        unheard.extend(
            folders
                .difference(&self.folders)
                .map(|(folder, _)| folder.clone()),
        );
        self.folders = folders;
        // What changed between its reading and its watching made no event.
        if unheard.iter().any(changed_since) {
            lock(&self.interest).note();
        }
    }

    /// Waits for a change, and for it to be over.
    pub async fn changed(&self) {
        loop {
            let due = {
                let mut interest = lock(&self.interest);
                let whole = interest.being_written.is_empty();
                let due = interest.pending.map(|(first, last)| {
                    if whole {
                        (last + QUIET).min(first + LONGEST)
                    } else {
                        last + WRITING
                    }
                });
                if due.is_some_and(|due| due <= Instant::now()) {
                    (interest.pending, interest.being_written) = (None, HashSet::new());
                    return;
                }
                due
            };
            tokio::select! {
                () = self.heard.notified() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }
}
