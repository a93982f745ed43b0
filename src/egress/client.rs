//! Who asks for a connection, and where they may connect to.

use std::{future::pending, sync::Arc};

use url::Host;

use crate::{
    config::{container::SkillContainer, desired::Desired, live::LiveConfig},
    domain::names::Name,
    policy::address::HostAccess,
};

#[derive(Clone)]
pub enum Client {
    /// A group's `network` can change while its sandbox runs.
    Group { name: Name, config: LiveConfig },
    /// A skill's cannot: it gets a new container.
    Skill(Arc<SkillContainer>),
}

impl Client {
    /// "group" or "skill".
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Group { .. } => "group",
            Self::Skill(_) => "skill",
        }
    }

    /// The group under which the audit trail lists its connections. A skill has none.
    pub(super) fn group(&self) -> &str {
        match self {
            Self::Group { name, .. } => name,
            Self::Skill(_) => "",
        }
    }

    pub(super) fn access(&self, host: &Host, port: u16) -> HostAccess {
        match self {
            Self::Group { name, config } => group_access(&config.get(), name, host, port),
            Self::Skill(container) => container.network.access(host, port),
        }
    }

    /// Completes when a reload leaves it with less than `access`.
    pub(super) async fn loses(&self, access: HostAccess, host: &Host, port: u16) {
        let Self::Group { name, config } = self else {
            return pending().await;
        };
        let has_less = |desired: &Desired| group_access(desired, name, host, port) < access;
        config.wait_until(has_less).await;
    }
}

fn group_access(desired: &Desired, group: &Name, host: &Host, port: u16) -> HostAccess {
    match desired.groups.get(group) {
        Some(group) => group.network.access(host, port),
        None => HostAccess::Refused,
    }
}
