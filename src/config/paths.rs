//! Default directories, and the meaning of a path that is written in a config.

use std::{
    env,
    path::{self, Path, PathBuf},
};

/// In a skill's keys, this stands for the skill's private directory.
pub const STATE_PLACEHOLDER: &str = "{state}";

/// The state directory of a config that names none.
pub fn default_state_dir() -> PathBuf {
    if let Some(dirs) = env::var_os("STATE_DIRECTORY")
        && let Some(systemd_dir) = env::split_paths(&dirs).next()
        && systemd_dir.is_absolute()
    {
        return systemd_dir;
    }
    let parent = xdg_dir("XDG_STATE_HOME", ".local/state").unwrap_or_else(|| "/var/lib".into());
    parent.join("nonnaclaw")
}

/// The directory that an XDG variable names, or else its default under the home directory.
pub fn xdg_dir(variable: &str, default_under_home: &str) -> Option<PathBuf> {
    match env::var_os(variable).map(PathBuf::from) {
        Some(dir) if dir.is_absolute() => Some(dir),
        _ => Some(env::home_dir()?.join(default_under_home)),
    }
}

/// Makes `path` absolute where that is possible, without following any symlink.
pub fn absolute(path: &Path) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.into())
}

pub fn working_dir() -> PathBuf {
    absolute(Path::new("."))
}

/// What `path` means when it is written in a file in `dir`. No symlink is followed.
pub fn resolve_from(dir: &Path, path: &str) -> PathBuf {
    let joined = expand_tilde(path).unwrap_or_else(|| dir.join(path));
    joined.components().collect()
}

fn expand_tilde(path: &str) -> Option<PathBuf> {
    let rest = Path::new(path).strip_prefix("~").ok()?;
    Some(env::home_dir()?.join(rest))
}

/// Replaces each `{state}` in `text` with a skill's private directory.
pub fn expand_state(text: &str, home: &Path) -> String {
    text.replace(STATE_PLACEHOLDER, &home.to_string_lossy())
}

pub fn expand_state_in_path(path: &Path, home: &Path) -> PathBuf {
    expand_state(&path.to_string_lossy(), home).into()
}
