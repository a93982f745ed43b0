//! Makes a copy of the state directory that a daemon can start from.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use cap_std::{ambient_authority, fs::Dir};

use super::{global::Global, output};
use crate::{
    config::registered,
    domain::state_dir::StateDir,
    platform::files::{private_dir, sync_file_system},
    sandbox::workspace::copy_tree,
    store,
};

/// What is copied besides the database. Sockets and logs are not worth keeping.
const COPIED_ENTRIES: [&str; 6] = [
    "groups",
    "homes",
    "global",
    "skills",
    "scopes",
    registered::FILE,
];

const OWNER_ONLY_MODE: u32 = 0o700;

pub fn run(target: &Path, global: &Global) -> Result<()> {
    let file = global.source().file;
    ensure!(
        global.config.is_none() || file.exists(),
        "there is no config {}",
        file.display()
    );
    let state_dir = global.state_dir();
    backup(&state_dir, target)?;
    output::note(&format!(
        "Copied {} to {}.",
        state_dir.path().display(),
        target.display()
    ));
    Ok(())
}

/// The copy of the database is consistent, even while a daemon runs. The other files are copied
/// one after another.
fn backup(state_dir: &StateDir, target: &Path) -> Result<()> {
    ensure!(
        state_dir.database().exists(),
        "there is no database in {}",
        state_dir.path().display()
    );
    create_target(state_dir, target)?;
    store::backup(&state_dir.database(), &StateDir::new(target).database())
        .context("cannot copy the database")?;

    let from = Dir::open_ambient_dir(state_dir.path(), ambient_authority())?;
    let to = Dir::open_ambient_dir(target, ambient_authority())?;
    copy_tree(&from, &to, &|name| {
        COPIED_ENTRIES.iter().any(|entry| name == *entry)
    })?;
    Ok(sync_file_system(target)?)
}

/// Makes `target` an empty, private directory, outside everything that will be copied.
fn create_target(state_dir: &StateDir, target: &Path) -> Result<()> {
    ensure!(
        !target.exists() || is_empty_dir(target),
        "{} exists, and is not an empty directory",
        target.display()
    );
    private_dir(target).with_context(|| format!("cannot create {}", target.display()))?;

    let real_target = target.canonicalize()?;
    let real_state_dir = state_dir.path().canonicalize()?;
    let is_inside_source = COPIED_ENTRIES
        .iter()
        .any(|entry| real_target.starts_with(real_state_dir.join(entry)));
    ensure!(
        !is_inside_source,
        "a backup cannot lie inside what it copies"
    );

    // A directory that already existed may have wider permissions.
    fs::set_permissions(target, Permissions::from_mode(OWNER_ONLY_MODE))?;
    Ok(())
}

fn is_empty_dir(path: &Path) -> bool {
    path.read_dir()
        .is_ok_and(|mut entries| entries.next().is_none())
}
