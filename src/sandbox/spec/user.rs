//! Which user a sandbox runs as.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    config::container::SkillContainer,
    platform::user::{ROOT_ID, UserIds, is_root, unprivileged_user},
    sandbox::view::View,
};

const OTHERS_READ: u32 = 0o004;
const OTHERS_SEARCH: u32 = 0o001;

/// The user of a sandbox that has these writable mounts. It is never root.
///
/// If the daemon is root, this is the owner of the first mount that does not belong to root.
/// Any other daemon can only use its own user.
pub fn sandbox_user<'a>(writable: impl Iterator<Item = &'a Path>) -> UserIds {
    let mut user = unprivileged_user();
    if !is_root() {
        return user;
    }
    let owned_mount = writable
        .filter_map(|path| fs::metadata(path).ok())
        .find(|metadata| metadata.uid() != ROOT_ID);
    if let Some(metadata) = owned_mount {
        user.uid = metadata.uid();
        if metadata.gid() != ROOT_ID {
            user.gid = metadata.gid();
        }
    }
    user
}

/// The user of a skill's sandbox.
///
/// If the daemon is root, this is the owner of the skill's first writable path, or else of a path
/// that is closed to others. That may be root, but not if a group can make the skill run its code.
pub fn skill_user(container: &SkillContainer, view: &View) -> UserIds {
    let named = view.named.iter().map(PathBuf::as_path);
    let mut writable = named
        .clone()
        .filter(|path| view.is_writable(path) == Some(true));
    if !is_root() || !container.run_by.is_empty() {
        return sandbox_user(writable.chain(named));
    }
    // A file that is yet to be made goes to the owner of its directory.
    let first_writable = writable.next().into_iter().flat_map(Path::ancestors);
    let all = named.chain(view.needed.iter().map(PathBuf::as_path));
    let on_the_way = all.flat_map(|path| path.ancestors().take_while(|it| view.sees(it)));
    let closed = on_the_way.filter(|path| view.is_writable(path) == Some(false) && is_closed(path));
    let deciding = first_writable
        .chain(closed)
        .find_map(|it| it.metadata().ok());
    deciding.map_or_else(unprivileged_user, |metadata| UserIds {
        uid: metadata.uid(),
        gid: metadata.gid(),
    })
}

fn is_closed(path: &Path) -> bool {
    let search = if path.is_dir() { OTHERS_SEARCH } else { 0 };
    let needed = OTHERS_READ | search;
    fs::metadata(path).is_ok_and(|metadata| metadata.mode() & needed != needed)
}
