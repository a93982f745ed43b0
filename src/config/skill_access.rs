//! All that a skill's programs can reach. `explain` prints the list, and `plan` compares two such
//! lists.

use std::{fmt, path::PathBuf};

use super::{
    container::SkillContainer,
    desired::{Desired, Process, Transport},
    key::{self, Key},
};
use crate::{
    domain::names::{BridgeId, Name},
    policy::{address::HostPattern, installation::is_script},
};

/// One thing that a skill can reach, with the key that grants it.
pub struct SkillAccess {
    pub kind: Kind,
    pub key: Key,
}

#[derive(PartialEq)]
pub enum Kind {
    Unconfined,
    Confined {
        image: Option<String>,
    },
    /// Only the start of its URL, because the rest may hold a token.
    Remote {
        origin: String,
    },
    Path {
        host: PathBuf,
        write: bool,
    },
    Host(HostPattern),
    /// Secrets are not read, so these hosts cannot be listed.
    HostsInSecrets,
    RunBy(Name),
}

/// The access of a bridge's server and of its skill's services. It is empty if the bridge does not
/// run.
pub fn of_bridge(desired: &Desired, id: &BridgeId) -> Vec<SkillAccess> {
    let Some(server) = desired.bridges.get(id) else {
        return Vec::new();
    };
    let mut list = List {
        table: key::of(&["skills", id.skill()]),
        items: Vec::new(),
    };
    if let Transport::Http { url, .. } = &server.transport {
        let origin = url.origin().ascii_serialization();
        list.add_from_skill(Kind::Remote { origin }, "url");
    }
    let services = desired.services.iter();
    let services = services.filter(|(service, _)| service.skill() == id.skill());
    let services = services.map(|(_, process)| process.as_ref());
    let processes: Vec<&Process> = server.process().into_iter().chain(services).collect();
    if let Some(first) = processes.first() {
        match &first.container {
            Some(container) => list.add_container(container),
            None if server.process().is_some() => list.add_from_skill(Kind::Unconfined, "place"),
            None => list.add_from_skill(Kind::Unconfined, "services"),
        }
    }
    list.items
}

struct List {
    /// The skill's table.
    table: Key,
    items: Vec<SkillAccess>,
}

impl List {
    fn add(&mut self, kind: Kind, key: &Key) {
        if !self.items.iter().any(|earlier| earlier.kind == kind) {
            let key = key.clone();
            self.items.push(SkillAccess { kind, key });
        }
    }

    fn add_from_skill(&mut self, kind: Kind, name: &str) {
        self.add(kind, &key::join(&self.table, &[name]));
    }

    fn add_container(&mut self, container: &SkillContainer) {
        let image = container.image.clone();
        let name = if image.is_some() { "image" } else { "place" };
        self.add_from_skill(Kind::Confined { image }, name);
        for path in &container.paths {
            let host = path.host.clone();
            let write = path.is_writable_data();
            self.add(Kind::Path { host, write }, &path.key);
        }
        for host in &container.hosts {
            self.add(Kind::Host(host.pattern.clone()), &host.key);
        }
        if let Some(key) = &container.secret_with_hosts {
            self.add(Kind::HostsInSecrets, key);
        }
        for group in &container.run_by {
            self.add(
                Kind::RunBy(group.clone()),
                &key::of(&["groups", group, "mounts"]),
            );
        }
    }
}

impl Kind {
    /// Whether a skill that gains this reaches more than it did with `before`.
    pub fn widens(&self, before: &[SkillAccess]) -> bool {
        let is_limit = matches!(self, Self::Confined { .. });
        !is_limit && !before.iter().any(|earlier| earlier.kind.covers(self))
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unconfined, _) => true,
            (Self::Host(pattern), Self::Host(other)) => pattern.covers(other),
            (
                Self::Path { host, write },
                Self::Path {
                    host: inner,
                    write: inner_write,
                },
            ) => inner.starts_with(host) && (*write || !inner_write),
            _ => self == other,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unconfined => write!(f, "runs on the host, with all that the daemon's user has"),
            Self::Confined { image: None } => write!(f, "runs in a container of its own"),
            Self::Confined { image: Some(image) } => {
                write!(f, "runs in a container of its own, from the image {image}")
            }
            Self::Remote { origin } => write!(f, "is a remote server at {origin}"),
            Self::Path { host, write: false } if is_script(host) => {
                write!(f, "reads {} and the project around it", host.display())
            }
            Self::Path { host, write: false } => write!(f, "reads {}", host.display()),
            Self::Path { host, write: true } => write!(f, "reads and writes {}", host.display()),
            Self::Host(pattern) if *pattern == HostPattern::ANY => {
                write!(f, "reaches the public web")
            }
            Self::Host(pattern) => write!(f, "reaches the host {pattern}"),
            Self::HostsInSecrets => write!(f, "reaches any host that one of its secrets names"),
            Self::RunBy(group) => write!(f, "can be made to run the code of {group}"),
        }
    }
}
