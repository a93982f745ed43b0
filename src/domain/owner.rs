//! Whose a sandbox is.

use std::fmt;

use super::names::Name;

/// Whom a sandbox, its socket and its way to the network belong to. A group and a skill may have
/// the same name, and are still different owners.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Group(Name),
    Skill(Name),
}

impl Owner {
    pub fn name(&self) -> &Name {
        match self {
            Self::Group(name) | Self::Skill(name) => name,
        }
    }

    /// The owner's name, if it is a group.
    pub fn group(&self) -> Option<&Name> {
        match self {
            Self::Group(name) => Some(name),
            Self::Skill(_) => None,
        }
    }

    /// "group" or "skill".
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Group(_) => "group",
            Self::Skill(_) => "skill",
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind(), self.name())
    }
}
