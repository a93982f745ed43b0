//! A copy of the state directory that a daemon can start from.

use std::{io, path::Path};

use anyhow::{Context, Result, ensure};
use cap_std::{ambient_authority, fs::Dir};

use crate::{
    domain::state_dir::StateDir, platform::files::private_dir, sandbox::workspace::copy_tree, store,
};

/// What is worth keeping besides the database. Sockets and logs are not.
const KEPT: [&str; 6] = [
    "groups",
    "homes",
    "global",
    "skills",
    "scopes",
    crate::config::registered::FILE,
];

/// The database is copied as of one moment, even under a running daemon; other files one by one.
pub fn backup(state: &StateDir, to: &Path) -> Result<()> {
    ensure!(
        state.database().exists(),
        "there is no database in {}",
        state.path().display()
    );
    ensure!(
        !to.exists()
            || to
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none()),
        "{} exists, and is not an empty directory",
        to.display()
    );
    private_dir(to).with_context(|| format!("cannot create {}", to.display()))?;
    let (real, state_dir) = (to.canonicalize()?, state.path().canonicalize()?);
    ensure!(
        !KEPT
            .iter()
            .any(|kept| real.starts_with(state_dir.join(kept))),
        "a backup cannot lie inside what it copies"
    );
    std::fs::set_permissions(to, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    store::backup(&state.database(), &StateDir::new(to).database())
        .context("cannot copy the database")?;
    let open = |path| -> io::Result<Dir> { Dir::open_ambient_dir(path, ambient_authority()) };
    copy_tree(&open(state.path())?, &open(to)?, &|name| {
        KEPT.iter().any(|kept| name == *kept)
    })?;
    Ok(rustix::fs::syncfs(std::fs::File::open(to)?)?)
}
