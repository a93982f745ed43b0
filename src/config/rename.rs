//! A group or a skill that has a new name, and what that does to the names that contain it.

use std::{collections::BTreeMap, fmt};

use crate::domain::{
    names::{BridgeId, ChatId, Name},
    owner::Owner,
};

/// What one `renamed_from` says.
#[derive(Debug, Clone, PartialEq)]
pub struct Rename {
    pub from: Owner,
    pub to: Name,
}

impl Rename {
    /// The group or the skill under its new name.
    pub fn new_owner(&self) -> Owner {
        match self.from {
            Owner::Group(_) => Owner::Group(self.to.clone()),
            Owner::Skill(_) => Owner::Skill(self.to.clone()),
        }
    }

    pub fn reversed(&self) -> Self {
        Self {
            from: self.new_owner(),
            to: self.from.name().clone(),
        }
    }

    fn is_from_skill(&self, name: &str) -> bool {
        matches!(&self.from, Owner::Skill(skill) if **skill == *name)
    }

    /// Gives a chat or a sender on the renamed skill its new id.
    pub fn apply_to_chat(&self, chat: &mut ChatId) {
        if self.is_from_skill(chat.skill()) {
            *chat = ChatId::new(&self.to, chat.id());
        }
    }

    /// The new id of a bridge. `None` if it is not one of the renamed skill's.
    pub fn of_bridge(&self, id: &BridgeId) -> Option<BridgeId> {
        self.is_from_skill(id.skill())
            .then(|| match id.split_once('/') {
                Some((_, scope)) => BridgeId::of_scope(&self.to, scope),
                None => BridgeId::of_skill(&self.to),
            })
    }

    /// A host tool's arguments, with the renamed group, or each chat on the renamed skill, under
    /// its new name.
    pub fn of_arguments(&self, json: &str) -> String {
        let end = match self.from {
            Owner::Group(_) => '"',
            Owner::Skill(_) => ':',
        };
        let old = format!("\"{}{end}", self.from.name());
        json.replace(&old, &format!("\"{}{end}", self.to))
    }

    /// Moves the renamed skill's entries. What is already locked under the new name is newer.
    pub fn apply_to_lock<T>(&self, lock: &mut BTreeMap<BridgeId, T>) {
        for (id, tools) in std::mem::take(lock) {
            match self.of_bridge(&id) {
                Some(new_id) => {
                    lock.entry(new_id).or_insert(tools);
                }
                None => {
                    lock.insert(id, tools);
                }
            }
        }
    }
}

impl fmt::Display for Rename {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} to {}", self.from, self.to)
    }
}
