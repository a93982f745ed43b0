//! Resource limits.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const WANTED_OPEN_FILES: u64 = 65_536;

/// Raises the limit on open files as far as is allowed. Each group has a socket, and each sandbox
/// may hold many connections.
pub fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(WANTED_OPEN_FILES);
    let current = current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
