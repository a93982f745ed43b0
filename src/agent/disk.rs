//! The sandbox's part in the limit on its group's files. The host measures and decides. This passes
//! its limits on to commands, and tells it what cannot be seen from outside.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::fs::MetadataExt,
    path::Path,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rustix::process::{DumpableBehavior, Resource, getrlimit, set_dumpable_behavior};
use tokio::{io::AsyncWriteExt, sync::Notify, time::sleep};

use super::{file, gateway::Gateway, process};
use crate::wire::{
    Section,
    disk::{DiskLimits, LINK, MIN_CHANGE_BYTES},
    paths::{GLOBAL, GROUP, HOME},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// The unit of a file's blocks, and of `ulimit -f` in sh.
const BLOCK_BYTES: u64 = 512;
const BASH_BLOCK_BYTES: u64 = 1024;

/// The script that applies the present limit to a shell. It exists only while there is one.
const LIMITS_SCRIPT: &str = "/tmp/.nonnaclaw-limits";

/// Claude Code runs this before each command. It may read it only once, so this never changes.
const LOADER_SCRIPT: &str = "/tmp/.nonnaclaw-load-limits";
const LOADER_VARIABLE: &str = "CLAUDE_ENV_FILE";

static WRITERS_STOPPED: Notify = Notify::const_new();

fn lock_limits() -> MutexGuard<'static, DiskLimits> {
    static LIMITS: Mutex<DiskLimits> = Mutex::new(DiskLimits::NONE);
    LIMITS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn set_limits(limits: DiskLimits) {
    *lock_limits() = limits;
    // If this fails, the host still stops a command that writes too much.
    let _ = match max_file_bytes() {
        Some(bytes) => fs::write(LIMITS_SCRIPT, limits_script(bytes)),
        None => fs::remove_file(LIMITS_SCRIPT),
    };
}

fn limits_script(max_file_bytes: u64) -> String {
    let blocks = max_file_bytes / BASH_BLOCK_BYTES;
    let mut script = format!("ulimit -f {blocks}\n");
    if let Some(notice) = notice() {
        let quoted = notice.replace('\'', r"'\''");
        script += "trap 'test $? = 0 || echo \"$disk_notice\" >&2' EXIT\n";
        script += &format!("disk_notice='{quoted}'\n");
    }
    script
}

/// The limit on a file's size, if it is lower than the container's own.
pub fn max_file_bytes() -> Option<u64> {
    let own_limit = getrlimit(Resource::Fsize).maximum.unwrap_or(u64::MAX);
    Some(lock_limits().max_file_bytes).filter(|bytes| *bytes < own_limit)
}

/// Why writes fail, if the group has no room.
pub fn notice() -> Option<String> {
    lock_limits().notice.clone()
}

pub fn prompt_section() -> Option<Section> {
    notice().map(|text| Section::new("disk", text))
}

/// A command for `program` that runs under the limit, and cannot raise it.
pub fn limited_command(program: &Path) -> Command {
    let Some(bytes) = max_file_bytes() else {
        return Command::new(program);
    };
    let script = format!("ulimit -f {}; exec \"$0\" \"$@\"", bytes / BLOCK_BYTES);
    let mut command = Command::new("sh");
    command.arg("-c").arg(script).arg(program);
    command
}

/// Limits the shells that Claude Code starts, and not its own process, which has to save its
/// conversation. A script that the image names in the same variable still runs.
pub fn limit_shells_of(claude_code: &mut Command) {
    let of_image = env::var_os(LOADER_VARIABLE).and_then(|path| fs::read_to_string(path).ok());
    let script = format!(
        "{}\nif test -f {LIMITS_SCRIPT}; then . {LIMITS_SCRIPT}; fi\n",
        of_image.unwrap_or_default()
    );
    if fs::write(LOADER_SCRIPT, script).is_ok() {
        claude_code.env(LOADER_VARIABLE, LOADER_SCRIPT);
    }
}

/// Kills all commands and background jobs. The engine and the MCP servers go on.
pub fn stop_writers() {
    WRITERS_STOPPED.notify_waiters();
    process::groups_without_own_leader().kill();
}

/// Ends at the next [`stop_writers`].
pub async fn writers_stopped() {
    WRITERS_STOPPED.notified().await;
}

/// Tells the host whenever free space changes while other processes run here. With none, it sleeps.
/// If this fails, the host watches all the time.
pub async fn report_changes(gateway: Gateway) -> anyhow::Result<()> {
    // No other process here may trace the agent, and so silence it.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let mut link = gateway.open_link(LINK).await?;
    let mut reported_free = free_bytes()?;
    let mut reported_deleted = 0;
    loop {
        process::wait_for_any_child().await;
        sleep(LOOK_INTERVAL).await;
        let free = free_bytes()?;
        let has_changed = free.abs_diff(reported_free) >= MIN_CHANGE_BYTES;
        if !has_changed && reported_deleted == 0 {
            continue;
        }
        let deleted = deleted_bytes();
        if has_changed || deleted != reported_deleted {
            link.write_u64(deleted).await?;
            reported_free = free;
            reported_deleted = deleted;
        }
    }
}

fn free_bytes() -> rustix::io::Result<u64> {
    let stats = rustix::fs::statvfs(GROUP)?;
    Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
}

/// What the group's files take that are deleted, but still open in some process.
fn deleted_bytes() -> u64 {
    let is_ours = |path: &Path| {
        [GROUP, HOME, GLOBAL]
            .iter()
            .any(|top| path.starts_with(top))
    };
    let blocks_by_file: HashMap<_, _> = file::entries(Path::new("/proc"))
        .flat_map(|process| file::entries(&process.path().join("fd")))
        .map(|descriptor| descriptor.path())
        // A path that is too long to be read could be anywhere.
        .filter(|link| fs::read_link(link).map_or(true, |path| is_ours(&path)))
        .filter_map(|link| fs::metadata(link).ok())
        .filter(|metadata| metadata.nlink() == 0)
        .map(|metadata| ((metadata.dev(), metadata.ino()), metadata.blocks()))
        .collect();
    blocks_by_file.values().sum::<u64>() * BLOCK_BYTES
}
