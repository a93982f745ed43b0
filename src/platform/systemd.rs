//! What the daemon tells systemd. Without systemd, all of this does nothing.

use std::{env, path::PathBuf, time::Duration};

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

/// The unit's RuntimeDirectory. One that was inherited from another program's unit does not count.
pub fn runtime_directory() -> Option<PathBuf> {
    let directory = PathBuf::from(env::var_os("RUNTIME_DIRECTORY")?);
    directory
        .to_string_lossy()
        .contains("nonnaclaw")
        .then_some(directory)
}
