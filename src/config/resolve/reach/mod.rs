//! Finds the paths and hosts that the config names for a skill, and the groups that can write those
//! paths. No path has to exist, so `check` also works on a machine that has none of them.

mod hosts;
mod members;
mod paths;
#[cfg(test)]
mod tests;
mod writers;

use self::{
    hosts::allowed_hosts,
    paths::{named_paths, program_paths},
};
pub use self::{
    hosts::network_of,
    members::Members,
    writers::{WritableMounts, Writer},
};
use crate::{
    config::{
        container::{NamedHost, NamedPath},
        types::Place,
    },
    domain::names::Name,
    policy::mount::refusal,
};

/// What the config names for the programs of one container, or for a skill's programs on the host.
pub struct Reach<'a> {
    pub skill: Name,
    pub is_confined: bool,
    pub paths: Vec<NamedPath>,
    /// Where its code is.
    pub program_paths: Vec<NamedPath>,
    pub hosts: Vec<NamedHost>,
    /// The hosts that it would reach by default, if it had no writers.
    pub withheld_hosts: Vec<NamedHost>,
    /// Each group that can write a path which it sees, and so can make it run the group's code.
    pub writers: Vec<Writer<'a>>,
}

impl<'a> Reach<'a> {
    pub fn of(members: &Members, mounts: &WritableMounts<'a>) -> Self {
        let keys = &members.skill.keys;
        let mut reach = Self {
            skill: members.name.clone(),
            is_confined: keys.place() == Place::Container,
            paths: named_paths(members),
            program_paths: program_paths(members),
            hosts: allowed_hosts(members),
            withheld_hosts: Vec::new(),
            writers: Vec::new(),
        };
        reach.writers = mounts.writers_of(reach.visible_paths().chain(&reach.program_paths));
        if !reach.writers.is_empty() && !keys.has_exact_network() {
            reach.withheld_hosts = std::mem::take(&mut reach.hosts);
        }
        reach
    }

    /// Its paths, without those that no container is ever given, such as `/`.
    pub fn visible_paths(&self) -> impl Iterator<Item = &NamedPath> {
        let paths = self.paths.iter();
        paths.filter(|path| !self.is_confined || refusal(&path.host, &[]).is_none())
    }
}
