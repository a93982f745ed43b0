//! What the daemon tells systemd. Without systemd, all of this does nothing.

use std::{env, io, path::PathBuf, time::Duration};

use rustix::fs::fstat;
use sd_notify::NotifyState;

fn notify(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}

/// `status` is the line that `systemctl status` shows.
pub fn notify_ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(status)]);
}

pub fn notify_reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
}

pub fn notify_stopping() {
    notify(&[NotifyState::Stopping]);
}

pub fn notify_alive() {
    notify(&[NotifyState::Watchdog]);
}

/// How often systemd must hear [`notify_alive`], if it has a watchdog for us.
pub fn watchdog_period() -> Option<Duration> {
    sd_notify::watchdog_enabled()
}

/// The unit's RuntimeDirectory. It counts only if it is named after this program, because the
/// variable may have been inherited from another program's unit.
pub fn runtime_directory() -> Option<PathBuf> {
    let directory = PathBuf::from(env::var_os("RUNTIME_DIRECTORY")?);
    let is_ours = directory.to_string_lossy().contains(env!("CARGO_PKG_NAME"));
    is_ours.then_some(directory)
}

/// Whether standard error goes to systemd's journal.
pub fn stderr_is_journal() -> bool {
    let Ok(stderr) = fstat(io::stderr()) else {
        return false;
    };
    let identity = format!("{}:{}", stderr.st_dev, stderr.st_ino);
    env::var("JOURNAL_STREAM").is_ok_and(|journal| journal == identity)
}
