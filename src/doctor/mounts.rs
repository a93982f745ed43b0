//! Checks the paths that the config mounts in sandboxes and in skills' containers.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

use anyhow::Result;

use super::finding::Finding;
use crate::{
    config::desired::{Desired, Group, Mount},
    platform::user::UserIds,
    sandbox::{
        mounts::{Checker, containers},
        spec::sandbox_user,
        view::view_of,
    },
};

/// Permission bits, as they are for one class of users in a file's mode.
const READ: u32 = 0o4;
const WRITE: u32 = 0o2;

/// Finds the mounts and system paths that a sandbox would be refused.
pub fn check(desired: &Desired) -> Vec<Finding> {
    let checker = Checker::new(desired);
    let mut findings = Vec::new();
    if let Err(error) = checker.system_paths(desired) {
        let key = ["sandbox", "system_paths"];
        findings.push(Finding::error(&key, format!("{error:#}")));
    }
    for group in desired.groups.values() {
        findings.extend(check_mounts(&checker, group));
    }
    for container in containers(desired, None) {
        let key = ["skills", &container.skill];
        match view_of(desired, container) {
            Ok(view) => {
                let hints = view.hints.into_iter();
                findings.extend(hints.map(|hint| Finding::warning(&key, hint)));
            }
            Err(error) => findings.push(Finding::error(&key, format!("{error:#}"))),
        }
    }
    findings
}

fn check_mounts(checker: &Checker, group: &Group) -> Vec<Finding> {
    let writable = group.mounts.iter().filter(|mount| mount.write);
    let user = sandbox_user(writable.map(|mount| &*mount.host));
    let mut findings = Vec::new();
    let mounts = group.mounts.iter().map(|mount| ("mounts", mount));
    let playbooks = group.playbooks.iter().map(|it| ("playbooks", &it.mount));
    for (setting, mount) in mounts.chain(playbooks) {
        let key = ["groups", &group.name, setting];
        let metadata = match inspect_mount(checker, mount, &key, &mut findings) {
            Ok(metadata) => metadata,
            Err(error) => {
                findings.push(Finding::error(&key, format!("{error:#}")));
                continue;
            }
        };
        let needed = if mount.write { READ | WRITE } else { READ };
        if permissions_of(user, &metadata) & needed != needed {
            let verb = if mount.write { "write" } else { "read" };
            let path = mount.host.display();
            let message = format!(
                "the agent (user {}) has no right to {verb} {path}",
                user.uid
            );
            findings.push(Finding::warning(&key, message));
        }
    }
    findings
}

/// Warns of what is hidden in a mount, and returns its metadata.
fn inspect_mount(
    checker: &Checker,
    mount: &Mount,
    key: &[&str],
    findings: &mut Vec<Finding>,
) -> Result<Metadata> {
    let checked = checker.check_mount(mount)?;
    for path in &checked.hidden {
        let message =
            format!("{path:?} is hidden from the agent: it may hold credentials or a socket");
        findings.push(Finding::warning(key, message));
    }
    Ok(checked.real.metadata()?)
}

/// The three bits of a file's mode that apply to a user: the owner's, the group's or the others'.
fn permissions_of(user: UserIds, file: &Metadata) -> u32 {
    if file.uid() == user.uid {
        (file.mode() & 0o700) >> 6
    } else if file.gid() == user.gid {
        (file.mode() & 0o070) >> 3
    } else {
        file.mode() & 0o007
    }
}
