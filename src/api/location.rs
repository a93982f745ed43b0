//! Where the control socket is, and the links that lead a command to it.

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    config::{self, Source},
    domain::{ids::digest, state_dir::StateDir},
    platform::{files::private_dir, user::own_uid},
};

pub const SOCKET_NAME: &str = "control.sock";

/// systemd's RuntimeDirectory for the system's daemon.
const SYSTEM_DIRECTORY: &str = "/run/nonnaclaw";

/// The socket in the state directory. Under systemd, this is a link to the real one.
pub fn in_state_dir(state_dir: &StateDir) -> PathBuf {
    state_dir.run().join(SOCKET_NAME)
}

/// A link to the config that the state directory's daemon runs.
pub fn config_link(state_dir: &StateDir) -> PathBuf {
    state_dir.run().join("config")
}

/// A link to the socket, whose name follows from the config's path alone. With it, a command finds
/// the daemon even while the config is broken.
pub fn link_for_config(config_file: &Path) -> Option<PathBuf> {
    let uid = own_uid();
    let parent = env::var_os("XDG_RUNTIME_DIR").map_or_else(env::temp_dir, Into::into);
    let directory = parent.join(format!("nonnaclaw-{uid}"));
    private_dir(&directory).ok()?;
    // Another user may have made the directory first.
    let metadata = directory.symlink_metadata().ok()?;
    let is_ours = metadata.is_dir() && metadata.uid() == uid;
    is_ours.then(|| directory.join(digest(config_file.as_os_str().as_encoded_bytes())))
}

/// The sockets at which a daemon for this config may be, best first. Each is worked out only when
/// it is asked for, since the second needs the config to be read. `named` says that the user named
/// the config.
pub fn candidates(source: &Source, named: bool) -> impl Iterator<Item = PathBuf> {
    let ways = [by_config_path, by_state_dir, of_system];
    ways.into_iter().filter_map(move |way| way(source, named))
}

fn by_config_path(source: &Source, _named: bool) -> Option<PathBuf> {
    // One config may run on several state directories.
    if source
        .set
        .iter()
        .any(|assignment| assignment.contains("state_dir"))
    {
        return None;
    }
    link_for_config(&source.file)?.read_link().ok()
}

fn by_state_dir(source: &Source, named: bool) -> Option<PathBuf> {
    let state_dir = StateDir::new(config::state_dir(source));
    // Two configs may share the default state directory, and a mistyped path leads to it too.
    if named && config_link(&state_dir).canonicalize().ok()? != source.file.canonicalize().ok()? {
        return None;
    }
    Some(in_state_dir(&state_dir))
}

/// The system's daemon counts only for the system's config, or where there is no other.
fn of_system(source: &Source, named: bool) -> Option<PathBuf> {
    let applies = source.file.starts_with("/etc/nonnaclaw") || (!named && !source.file.exists());
    applies.then(|| Path::new(SYSTEM_DIRECTORY).join(SOCKET_NAME))
}
