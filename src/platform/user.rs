//! User and group ids.

use std::fmt;

use rustix::process::{getegid, geteuid};

/// The id of the user root, and of its group.
pub const ROOT_ID: u32 = 0;

/// A user and group id that no person has.
const UNPRIVILEGED_ID: u32 = 65532;

/// The ids that a process runs with, or that own a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UserIds {
    pub uid: u32,
    pub gid: u32,
}

/// Prints `uid:gid`.
impl fmt::Display for UserIds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.uid, self.gid)
    }
}

/// The id of the user that this process runs as.
pub fn own_uid() -> u32 {
    geteuid().as_raw()
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    own_uid() == ROOT_ID
}

/// A user that is never root: this process's own, or one that no person has if this one is root.
pub fn unprivileged_user() -> UserIds {
    if is_root() {
        UserIds {
            uid: UNPRIVILEGED_ID,
            gid: UNPRIVILEGED_ID,
        }
    } else {
        UserIds {
            uid: own_uid(),
            gid: getegid().as_raw(),
        }
    }
}
