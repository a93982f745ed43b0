//! Who asks for a connection, and where they may connect to.

use std::{future::pending, sync::Arc};

use crate::{
    config::{container::SkillContainer, desired::Desired, live::LiveConfig},
    domain::{names::Name, owner::Owner},
    policy::address::Network,
};

#[derive(Clone)]
pub enum Client {
    /// A group's `network` can change while its sandbox runs.
    Group { name: Name, config: LiveConfig },
    /// A skill's cannot: it gets a new container.
    Skill(Arc<SkillContainer>),
}

impl Client {
    pub(super) fn owner(&self) -> Owner {
        match self {
            Self::Group { name, .. } => Owner::Group(name.clone()),
            Self::Skill(container) => Owner::Skill(container.skill.clone()),
        }
    }

    pub(super) fn network(&self) -> Network {
        match self {
            Self::Group { name, config } => group_network(&config.get(), name).clone(),
            Self::Skill(container) => container.network.clone(),
        }
    }

    /// Waits for a `network` that meets `condition`, which the present one did not.
    pub(super) async fn wait_until(&self, condition: impl Fn(&Network) -> bool) {
        let Self::Group { name, config } = self else {
            return pending().await;
        };
        let is_met = |desired: &Desired| condition(group_network(desired, name));
        config.wait_until(is_met).await;
    }
}

fn group_network<'a>(desired: &'a Desired, group: &Name) -> &'a Network {
    match desired.groups.get(group) {
        Some(group) => &group.network,
        None => &Network::None,
    }
}
