//! Checks the servers that run in groups' sandboxes.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use super::check::Check;
use crate::{
    config::desired::{Desired, Group, Transport},
    domain::names::BridgeId,
    mcp::MISSING_PROGRAM_FIX,
    sandbox::mounts::Checker,
    wire::paths,
};

/// Only a running sandbox can tell what is in these directories.
const OWN_DIRECTORIES: [&str; 4] = [paths::GROUP, paths::GLOBAL, paths::HOME, paths::BINARY];

/// Looks for each server's program among the host's tools and the group's mounts.
pub(super) fn check(desired: &Desired) -> Vec<Check> {
    let mut checks = BTreeMap::new();
    for group in desired.groups.values() {
        for scope in group.scopes.values() {
            let Transport::Sandbox { command, env, .. } = &scope.server.transport else {
                continue;
            };
            let search_path = match env.get("PATH") {
                Some(own) => env::split_paths(own).collect(),
                None => desired.settings.sandbox.path.clone(),
            };
            let candidates = if command.contains('/') {
                vec![PathBuf::from(command)]
            } else {
                search_path.iter().map(|dir| dir.join(command)).collect()
            };
            if !candidates
                .iter()
                .any(|path| may_exist(desired, group, path))
            {
                let name = check_name(&scope.bridge.in_sandbox_of(&group.name));
                let detail = format!("`{command}` is not found in the group's sandbox");
                checks.insert(
                    name.clone(),
                    Check::failed(&name, detail, MISSING_PROGRAM_FIX),
                );
            }
        }
    }
    checks.into_values().collect()
}

/// Adds what a running daemon has seen of these servers, where no check says it yet.
pub fn add_failures(checks: &mut Vec<Check>, failures: BTreeMap<BridgeId, String>) {
    for (id, reason) in failures {
        let name = check_name(&id);
        if !checks.iter().any(|check| check.name == name) {
            let fix = format!("see `nonnaclaw skill logs {}`", id.skill());
            checks.push(Check::failed(&name, reason, &fix));
        }
    }
}

fn check_name(id: &BridgeId) -> String {
    format!("skill {id}")
}

/// False only if the group's sandbox surely has nothing at `path`.
fn may_exist(desired: &Desired, group: &Group, path: &Path) -> bool {
    if let Ok(in_mounts) = path.strip_prefix(paths::EXTRA) {
        return group.mounts.iter().any(|mount| {
            let inside = in_mounts.strip_prefix(&mount.name);
            inside.is_ok_and(|inside| {
                mount.write
                    || !mount.host.is_dir()
                    || mount.host.join(inside).symlink_metadata().is_ok()
            })
        });
    }
    let is_own = path.is_relative() || OWN_DIRECTORIES.iter().any(|own| path.starts_with(own));
    if is_own || group.image.is_some() {
        return true;
    }
    let Ok(real) = path.canonicalize() else {
        return false;
    };
    // Another check reports system paths that are refused.
    let Ok(system_paths) = Checker::new(desired).system_paths(desired) else {
        return true;
    };
    system_paths
        .iter()
        .any(|system| real.starts_with(&system.real))
}
