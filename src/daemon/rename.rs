//! Finds the renames that have anything to move, and moves their files.

use std::{
    fs::{self, DirEntry, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use crate::{
    config::{desired::Desired, registered, rename::Rename},
    domain::{owner::Owner, state_dir::StateDir},
    platform::files::has_entries,
    sandbox::workspace::outgoing::TEMPORARY_DIR,
    store::Db,
};

/// The renames that a crash has cut short, and then those of `new` that have not been made yet.
/// Fails if one of them would overwrite anything.
pub fn pending(db: &Db, running: &Desired, new: &[Rename]) -> Result<Vec<Rename>> {
    let state_dir = StateDir::new(&running.settings.state_dir);
    let mut pending = db.unfinished_renames()?;
    for rename in new {
        let old = &rename.from;
        let has_files = state_dir.dirs_of(old).iter().any(|dir| has_entries(dir));
        if !pending.contains(rename) && (has_files || running.runs(old) || db.has_rows_of(old)?) {
            check(db, &state_dir, rename).with_context(|| format!("cannot rename the {rename}"))?;
            pending.push(rename.clone());
        }
    }
    Ok(pending)
}

fn check(db: &Db, state_dir: &StateDir, rename: &Rename) -> Result<()> {
    let old = rename.from.name();
    let new = &rename.to;
    let is_group = rename.from.group().is_some();
    // Moving the new name's directories away gives up its conversation too.
    let both_have_talked =
        is_group && db.conversation(old)?.is_some() && db.conversation(new)?.is_some();
    let taken: Vec<_> = directories(state_dir, rename)
        .filter(|(from, to)| (has_data(from) && has_data(to)) || (both_have_talked && to.exists()))
        .map(|(_, to)| to.display().to_string())
        .collect();
    if !taken.is_empty() {
        bail!(
            "both names have data. To go on with that of `{old}`, move {} away; to go on with \
             that of `{new}`, remove `renamed_from`",
            taken.join(" and ")
        );
    }
    if is_group && let Some(key) = db.conflicting_state_key(old, new)? {
        bail!(
            "both names have saved state under {key:?}. Have `{new}` delete its own with \
             `delete_state`, or remove `renamed_from`"
        );
    }
    Ok(())
}

/// The empty temporary directory that the daemon makes for a channel is no data.
fn has_data(dir: &Path) -> bool {
    let Ok(mut entries) = fs::read_dir(dir) else {
        return dir.is_dir();
    };
    let temporary = dir.join(TEMPORARY_DIR);
    let is_other = |entry: io::Result<DirEntry>| !entry.is_ok_and(|it| it.path() == temporary);
    entries.any(is_other) || has_entries(&temporary)
}

/// Each directory under the old name, with its path under the new one.
fn directories(state_dir: &StateDir, rename: &Rename) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let new_dirs = state_dir.dirs_of(&rename.new_owner());
    state_dir.dirs_of(&rename.from).into_iter().zip(new_dirs)
}

/// Each step is atomic, and is left out if it has been made. So this can be run again after a
/// crash.
pub fn move_files(state_dir: &StateDir, rename: &Rename) -> Result<()> {
    for (from, to) in directories(state_dir, rename) {
        for dir in [&from, &to] {
            let _ = fs::remove_dir(dir.join(TEMPORARY_DIR));
        }
        if has_entries(&from) {
            move_durably(&from, &to)?;
        } else {
            let _ = fs::remove_dir(from);
        }
    }
    let Owner::Skill(old) = &rename.from else {
        return Ok(());
    };
    for extension in ["log", "log.1"] {
        let from = state_dir.log(old).with_extension(extension);
        let to = state_dir.log(&rename.to).with_extension(extension);
        if from.exists() && !to.exists() {
            move_durably(&from, &to)?;
        }
    }
    // A file that cannot be read has a warning of its own, and no groups.
    let before = registered::read(state_dir.path()).unwrap_or_default();
    let mut after = before.clone();
    registered::rename_chats(&mut after, rename);
    if after != before {
        registered::write(state_dir.path(), &after)
            .context("cannot write the registered groups")?;
    }
    Ok(())
}

fn move_durably(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to)
        .and_then(|()| File::open(to.parent().unwrap_or(to))?.sync_all())
        .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}
