//! File IPC: a script calls a tool by dropping `requests/X.json`, and reads `results/X.json`.
//!
//! It lives in the sandbox so that the host never opens a path that a sandbox controls. The host
//! sees an ordinary MCP call.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use notify::{RecursiveMode, Watcher};
use rustix::fs::OFlags;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::{sync::Notify, task::JoinSet};

use super::{file, gateway::Gateway, mcp};
use crate::wire::paths;

const MAX_REQUEST: usize = 1 << 20;
const AT_ONCE: usize = 16;
/// Past either of these, the oldest results that nobody collected are removed.
const KEPT_RESULTS: usize = 1024;
const KEPT_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    tool: String,
    arguments: Option<Box<RawValue>>,
}

fn requests() -> PathBuf {
    Path::new(paths::IPC).join("requests")
}

fn results() -> PathBuf {
    Path::new(paths::IPC).join("results")
}

pub fn start(gateway: Gateway) -> anyhow::Result<()> {
    let group: Arc<str> = std::env::var("NONNACLAW_GROUP")
        .context("NONNACLAW_GROUP")?
        .into();
    let changed = Arc::new(Notify::new());
    let wake = changed.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Our own reading must not wake us.
        if !event.is_ok_and(|event| event.kind.is_access()) {
            wake.notify_one();
        }
    })?;
    let mut watched = None;
    watch(&mut watcher, &mut watched)?;
    tokio::spawn(serve(gateway, group, changed, move || {
        drop(watch(&mut watcher, &mut watched))
    }));
    Ok(())
}

/// Makes the directories and watches for requests, also anew after a script has removed them.
fn watch(watcher: &mut impl Watcher, watched_inode: &mut Option<u64>) -> anyhow::Result<()> {
    fs::create_dir_all(requests())?;
    fs::create_dir_all(results())?;
    let inode = Some(fs::metadata(requests())?.ino());
    if inode != *watched_inode {
        watcher.watch(&requests(), RecursiveMode::NonRecursive)?;
        *watched_inode = inode;
    }
    Ok(())
}

/// The directory is the queue: each wake-up looks at it afresh, so a burst of events loses nothing.
async fn serve(gateway: Gateway, group: Arc<str>, changed: Arc<Notify>, mut repair: impl FnMut()) {
    let (mut calls, mut taken) = (JoinSet::new(), HashMap::<_, OsString>::new());
    loop {
        repair();
        for entry in fs::read_dir(requests()).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if taken.len() == AT_ONCE {
                break;
            }
            let hidden = name.as_encoded_bytes().starts_with(b".");
            if !hidden
                && name.as_encoded_bytes().ends_with(b".json")
                && !taken.values().any(|other| *other == name)
            {
                taken.insert(
                    calls
                        .spawn(answer(gateway.clone(), group.clone(), name.clone()))
                        .id(),
                    name,
                );
            }
        }
        tokio::select! {
            () = changed.notified() => {}
            // A request that cannot be removed stays taken, or it would run again and again.
            Some(done) = calls.join_next_with_id() => if let Ok((id, true)) = done {
                taken.remove(&id);
            },
        }
    }
}

/// Returns whether the request is gone.
async fn answer(gateway: Gateway, group: Arc<str>, name: OsString) -> bool {
    let path = requests().join(&name);
    let request = read(&path).await.context("bad request file");
    // Removed first, so that a script can use the name again as soon as it sees the result.
    let removed = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    let _ = fs::remove_file(results().join(&name));
    let call = async {
        let Request { tool, arguments } = request?;
        let arguments = arguments.map_or_else(|| RawValue::from_string("{}".into()), Ok)?;
        let result = mcp::call(&gateway, &group, &tool, &arguments).await?;
        publish(&name, result.get()).context("the tool ran, but its result cannot be written")
    };
    if let Err(error) = call.await {
        let result =
            json!({"content": [{"type": "text", "text": format!("{error:#}")}], "isError": true});
        if let Err(error) = publish(&name, &result.to_string()) {
            eprintln!("cannot write a file IPC result: {error:#}");
        }
    }
    removed.is_ok() || fs::symlink_metadata(&path).is_err()
}

async fn read(path: &Path) -> anyhow::Result<Request> {
    let mut patience = 0..50;
    loop {
        anyhow::ensure!(!path.is_symlink(), "it is a symlink");
        match serde_json::from_slice(&file::read(path, OFlags::NOFOLLOW, MAX_REQUEST)?) {
            // A script that writes in place, and does not rename, gets a second to finish.
            Err(error) if error.is_eof() && patience.next().is_some() => {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            request => return Ok(request?),
        }
    }
}

fn publish(name: &OsStr, result: &str) -> anyhow::Result<()> {
    fs::create_dir_all(results())?;
    prune();
    let mut draft = tempfile::NamedTempFile::new_in(paths::IPC)?;
    draft.write_all(result.as_bytes())?;
    draft.persist(results().join(name))?;
    Ok(())
}

fn prune() {
    let entries = fs::read_dir(results()).into_iter().flatten().flatten();
    let mut kept: Vec<_> = entries
        .filter_map(|entry| Some((entry.metadata().ok()?, entry.path())))
        .collect();
    kept.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut bytes = 0u64;
    for (newer, (metadata, path)) in kept.iter().enumerate() {
        bytes = bytes.saturating_add(metadata.len());
        if newer + 1 >= KEPT_RESULTS || bytes > KEPT_BYTES {
            let _ = fs::remove_file(path);
        }
    }
}
