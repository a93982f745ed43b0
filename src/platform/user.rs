//! The users that the daemon and its agents run as.

use rustix::process::{getegid, geteuid};

/// The user and group id of agents under a daemon that is root. No person has it.
const UNPRIVILEGED_ID: u32 = 65532;

/// The id of the user that this process runs as.
pub fn own_uid() -> u32 {
    geteuid().as_raw()
}

/// The user and group that an agent runs as. It is never root.
pub fn agent_ids() -> (u32, u32) {
    match own_uid() {
        0 => (UNPRIVILEGED_ID, UNPRIVILEGED_ID),
        uid => (uid, getegid().as_raw()),
    }
}
