//! Decides which channels, bridges and services have to run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{container::ScopeServers, group_settings::Groups, schedule::Schedules, skill::Skills};
use crate::{
    config::{
        desired::{Channel, Desired, Settings},
        types::Config,
    },
    domain::{
        names::{BridgeId, Name},
        owner::Owner,
    },
};

/// A skill runs if it is a channel, or if a group has a scope of it.
pub fn assemble(
    config: &Config,
    mut settings: Settings,
    skills: &Skills,
    scope_servers: &ScopeServers,
    groups: Groups,
    schedules: Schedules,
) -> Desired {
    let channels = channels_with_chats(skills, &groups);
    let mut bridges = BTreeMap::new();
    let mut used_skills = BTreeSet::new();
    for name in channels.keys() {
        bridges.insert(BridgeId::of_skill(name), skills[name].server.clone());
        used_skills.insert(name);
    }
    for scope in groups.values().flat_map(|group| group.scopes.values()) {
        if !scope.runs_in_sandbox() {
            let server = if scope.bridge == BridgeId::of_skill(&scope.skill) {
                &skills[&scope.skill].server
            } else {
                scope_servers.get(&scope.bridge).unwrap_or(&scope.server)
            };
            bridges.insert(scope.bridge.clone(), server.clone());
            used_skills.insert(&scope.skill);
        }
    }
    for name in config
        .groups
        .keys()
        .filter(|name| !groups.contains_key(*name))
    {
        settings.dormant.insert(Owner::Group(name.clone()));
    }
    for name in config
        .skills
        .keys()
        .filter(|name| !used_skills.contains(name))
    {
        settings.dormant.insert(Owner::Skill(name.clone()));
    }
    let services = used_skills
        .into_iter()
        .flat_map(|name| skills[name].services.clone())
        .collect();
    Desired {
        settings: Arc::new(settings),
        services,
        bridges,
        channels,
        groups,
        schedules,
    }
}

/// Every channel, with the group of each of its chats filled in.
fn channels_with_chats(skills: &Skills, groups: &Groups) -> BTreeMap<Name, Arc<Channel>> {
    let mut channels = BTreeMap::new();
    for (name, skill) in skills {
        if let Some(channel) = &skill.channel {
            channels.insert(name.clone(), channel.clone());
        }
    }
    for group in groups.values() {
        for chat in &group.chats {
            if let Some(channel) = channels.get_mut(chat.skill()) {
                channel.chats.insert(chat.clone(), group.name.clone());
            }
        }
    }
    channels
        .into_iter()
        .map(|(name, channel)| (name, Arc::new(channel)))
        .collect()
}
