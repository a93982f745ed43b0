//! The part of the config that a sandbox is built from.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;

use super::{prepared::Prepared, spec::has_writable_mount};
use crate::{
    config::desired::{Desired, Group},
    domain::names::Name,
    policy::address::Network,
};

#[derive(Clone)]
pub struct Blueprint {
    desired: Arc<Desired>,
    group: Arc<Group>,
}

impl Blueprint {
    pub fn of_group(desired: Arc<Desired>, group: Arc<Group>) -> Self {
        Self { desired, group }
    }

    pub(super) fn name(&self) -> &Name {
        &self.group.name
    }

    pub(super) fn desired(&self) -> &Desired {
        &self.desired
    }

    pub(super) fn group(&self) -> &Arc<Group> {
        &self.group
    }

    pub(super) fn has_writable_mount(&self) -> bool {
        has_writable_mount(&self.group)
    }

    /// Whether `desired` would build the same sandbox for the same owner.
    pub(super) fn matches(&self, desired: &Desired) -> bool {
        let Some(group) = desired.groups.get(&self.group.name) else {
            return false;
        };
        built_in(desired, group) == built_in(&self.desired, &self.group)
    }

    /// Checks the mounts and makes the owner's directories.
    pub(super) async fn prepare(&self) -> Result<Prepared> {
        let Self { desired, group } = self.clone();
        tokio::task::spawn_blocking(move || Prepared::new(&desired, &group)).await?
    }
}

/// Every setting that cannot change while a container runs.
fn built_in<'a>(desired: &'a Desired, group: &'a Group) -> impl PartialEq + 'a {
    let settings = &desired.settings;
    let inner_scopes = group
        .scopes
        .values()
        .filter(|scope| scope.runs_in_sandbox());
    let inner_servers: BTreeMap<_, _> = inner_scopes
        .map(|scope| (&scope.bridge, &scope.server))
        .collect();
    // Mounts are checked against these, so they matter only where there are mounts.
    let has_mounts = !group.mounts.is_empty() || !group.playbooks.is_empty();
    let private_paths = has_mounts.then_some(&settings.private_paths);
    // An edit inside a playbook's folder shows through its mount.
    let playbooks = Vec::from_iter(group.playbooks.iter().map(|it| (&it.mount, it.inode)));
    (
        (group.admin, group.is_demoted),
        (&group.mounts, playbooks),
        &group.image,
        &group.limits,
        group.disk_bytes,
        group.network == Network::None,
        inner_servers,
        &settings.zone,
        &settings.sandbox.system_paths,
        &settings.sandbox.path,
        private_paths,
    )
}
