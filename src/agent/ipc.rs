//! File IPC: a script calls a tool by creating `requests/X.json`, and reads `results/X.json`.
//!
//! This runs in the sandbox so that the host never opens a path that a sandbox controls. The host
//! sees an ordinary MCP call.

use std::{
    cmp::Reverse,
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use rustix::fs::OFlags;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tempfile::NamedTempFile;
use tokio::{
    sync::Notify,
    task::{self, JoinSet},
};

use super::{file, gateway::Gateway, mcp};
use crate::wire::{json::repair, paths};

const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_CONCURRENT_REQUESTS: usize = 16;

/// Past either of these limits, the oldest results that nobody has collected are removed.
const MAX_KEPT_RESULTS: usize = 1024;
const MAX_KEPT_BYTES: u64 = 16 << 20;

/// A script that writes its request in place, and does not rename it, gets a second to finish.
const MAX_REREADS: u32 = 50;
const REREAD_DELAY: Duration = Duration::from_millis(20);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    tool: String,
    arguments: Option<Box<RawValue>>,
}

/// What became of a request's file.
enum RequestFile {
    Removed,
    Stuck,
}

fn requests_dir() -> PathBuf {
    Path::new(paths::IPC).join("requests")
}

fn results_dir() -> PathBuf {
    Path::new(paths::IPC).join("results")
}

pub fn start(gateway: Gateway) -> anyhow::Result<()> {
    let group = std::env::var("NONNACLAW_GROUP").context("NONNACLAW_GROUP is not set")?;
    let watcher = RequestWatcher::new()?;
    tokio::spawn(serve(gateway, group.into(), watcher));
    Ok(())
}

struct RequestWatcher {
    watcher: RecommendedWatcher,
    watched_inode: Option<u64>,
    changed: Arc<Notify>,
}

impl RequestWatcher {
    fn new() -> anyhow::Result<Self> {
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // Our own reading must not wake us.
            let is_read = event.is_ok_and(|event| event.kind.is_access());
            if !is_read {
                notifier.notify_one();
            }
        })?;
        let mut this = Self {
            watcher,
            watched_inode: None,
            changed,
        };
        this.ensure_watching()?;
        Ok(this)
    }

    /// Creates the directories and watches for requests, also after a script has removed them.
    fn ensure_watching(&mut self) -> anyhow::Result<()> {
        let requests = requests_dir();
        fs::create_dir_all(&requests)?;
        fs::create_dir_all(results_dir())?;
        let inode = fs::metadata(&requests)?.ino();
        if self.watched_inode != Some(inode) {
            self.watcher.watch(&requests, RecursiveMode::NonRecursive)?;
            self.watched_inode = Some(inode);
        }
        Ok(())
    }
}

/// The directory is the queue. It is listed at every wake-up, so a burst of events loses nothing.
async fn serve(gateway: Gateway, group: Arc<str>, mut watcher: RequestWatcher) {
    let mut tasks = JoinSet::new();
    let mut in_progress: HashMap<task::Id, OsString> = HashMap::new();
    loop {
        // If this fails, it is tried again at the next wake-up.
        let _ = watcher.ensure_watching();
        for entry in file::entries(&requests_dir()) {
            if in_progress.len() == MAX_CONCURRENT_REQUESTS {
                break;
            }
            let name = entry.file_name();
            if is_request_name(&name) && !in_progress.values().any(|other| *other == name) {
                let task = tasks.spawn(answer(gateway.clone(), group.clone(), name.clone()));
                in_progress.insert(task.id(), name);
            }
        }
        tokio::select! {
            () = watcher.changed.notified() => {}
            Some(finished) = tasks.join_next_with_id() => {
                // A request that is stuck stays in progress, or it would run again and again.
                if let Ok((id, RequestFile::Removed)) = finished {
                    in_progress.remove(&id);
                }
            }
        }
    }
}

fn is_request_name(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    !name.starts_with(b".") && name.ends_with(b".json")
}

async fn answer(gateway: Gateway, group: Arc<str>, name: OsString) -> RequestFile {
    let path = requests_dir().join(&name);
    let request = read_request(&path).await.context("bad request file");
    // The request is removed first, so that a script can use its name again as soon as it sees
    // the result.
    let removal = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    let _ = fs::remove_file(results_dir().join(&name));

    let outcome = match request {
        Ok(request) => call_tool(&gateway, &group, request, &name).await,
        Err(error) => Err(error),
    };
    if let Err(error) = outcome {
        write_error(&name, &error);
    }

    if removal.is_ok() || fs::symlink_metadata(&path).is_err() {
        RequestFile::Removed
    } else {
        RequestFile::Stuck
    }
}

async fn read_request(path: &Path) -> anyhow::Result<Request> {
    let mut rereads = 0;
    loop {
        ensure!(!path.is_symlink(), "it is a symlink");
        let bytes = file::read_whole(path, OFlags::NOFOLLOW, MAX_REQUEST_BYTES)?;
        match serde_json::from_str(&repair(&bytes)) {
            Err(error) if error.is_eof() && rereads < MAX_REREADS => {
                rereads += 1;
                tokio::time::sleep(REREAD_DELAY).await;
            }
            parsed => return Ok(parsed?),
        }
    }
}

async fn call_tool(
    gateway: &Gateway,
    group: &str,
    request: Request,
    result_name: &OsStr,
) -> anyhow::Result<()> {
    let arguments = match request.arguments {
        Some(arguments) => arguments,
        None => RawValue::from_string("{}".into())?,
    };
    let result = mcp::call_tool(gateway, group, &request.tool, &arguments).await?;
    write_result(result_name, result.get())
        .context("the tool ran, but its result cannot be written")
}

fn write_error(name: &OsStr, error: &anyhow::Error) {
    let result = json!({
        "content": [{"type": "text", "text": format!("{error:#}")}],
        "isError": true,
    });
    if let Err(error) = write_result(name, &result.to_string()) {
        eprintln!("cannot write a file IPC result: {error:#}");
    }
}

fn write_result(name: &OsStr, result: &str) -> anyhow::Result<()> {
    fs::create_dir_all(results_dir())?;
    remove_old_results();
    let mut draft = NamedTempFile::new_in(paths::IPC)?;
    draft.write_all(result.as_bytes())?;
    draft.persist(results_dir().join(name))?;
    Ok(())
}

/// Makes room for one more result.
fn remove_old_results() {
    let mut results: Vec<_> = file::entries(&results_dir())
        .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
        .collect();
    results.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));

    let mut total_bytes = 0u64;
    for (index, (metadata, path)) in results.iter().enumerate() {
        total_bytes = total_bytes.saturating_add(metadata.len());
        if index + 1 >= MAX_KEPT_RESULTS || total_bytes > MAX_KEPT_BYTES {
            let _ = fs::remove_file(path);
        }
    }
}
