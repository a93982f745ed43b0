//! How the host starts a program in a skill's container.
//!
//! The container's first process connects to the socket [`super::paths::CONTROL_SOCKET`]. For each
//! program, the host sends one byte there with [`DESCRIPTORS`] file descriptors: a new socket, and
//! the program's input, output and error output. So nothing lies between the host and the program.
//!
//! On the new socket, the host writes one [`Launch`] and reads [`LaunchEvent`]s, each a line of
//! JSON. It closes its side to have the program stopped.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

pub const DESCRIPTORS: usize = 4;

/// How long a program has between SIGTERM and SIGKILL.
pub const STOP_GRACE_PERIOD: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
    /// Secrets travel here, so the container runtime never has them.
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LaunchEvent {
    /// The id is the one that the program has inside the container.
    Started {
        pid: i32,
    },
    NotStarted {
        reason: String,
    },
    /// The status is in the form that `wait` gives.
    Exited {
        status: i32,
    },
}
