//! The resource limits of this process.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const WANTED_OPEN_FILES: u64 = 65_536;

/// The hard limit on open files, or `u64::MAX` if there is none.
pub fn max_open_files() -> u64 {
    hard_limit(Resource::Nofile)
}

/// The hard limit on the user's processes, or `u64::MAX` if there is none.
pub fn max_processes() -> u64 {
    hard_limit(Resource::Nproc)
}

/// The hard limit on the size of a file, or `u64::MAX` if there is none.
pub fn max_file_bytes() -> u64 {
    hard_limit(Resource::Fsize)
}

fn hard_limit(resource: Resource) -> u64 {
    getrlimit(resource).maximum.unwrap_or(u64::MAX)
}

/// Raises the limit on open files as far as is allowed. The usual limit is too low for a server
/// with many sockets, each of which may have many connections.
pub fn raise_file_limit() {
    let wanted = max_open_files().min(WANTED_OPEN_FILES);
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|current| current.max(wanted));
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Limits this process's address space for good. If the hard limit is already lower, it stays.
pub fn limit_address_space(bytes: u64) {
    let limit = Rlimit {
        current: Some(bytes),
        maximum: Some(bytes),
    };
    let _ = setrlimit(Resource::As, limit);
}
