//! What a change of the config would leave behind. It goes by the two configs alone.

use std::collections::BTreeSet;

use crate::{
    config::desired::{Desired, Group, Schedule},
    doctor::stranded::{Stranded, data_of, how_to_rename},
    domain::{names::ChatId, owner::Owner},
};

pub fn between(old: &Desired, new: &Desired) -> Vec<Stranded> {
    let mut stranded = removed_owners(old, new);
    for group in old.groups.values() {
        let chats = group.chats.iter();
        stranded.extend(chats.filter_map(|chat| of_chat(&renamed(chat, new), group, new)));
    }
    for (name, schedule) in &new.schedules {
        let Some(before) = old.schedules.get(name) else {
            continue;
        };
        if let (Some(from), Some(to)) = (default_chat(before, old), default_chat(schedule, new))
            && renamed(from, new) != *to
        {
            stranded.push(Stranded {
                what: format!("the schedule {name} would answer in {to}, and no more in {from}"),
                fix: "set its `group` and its `chat`".into(),
            });
        }
    }
    stranded
}

fn removed_owners(old: &Desired, new: &Desired) -> Vec<Stranded> {
    let groups = old.groups.keys().cloned().map(Owner::Group);
    let skills = old.bridges.keys().filter_map(|id| id.skill().parse().ok());
    let owners: BTreeSet<_> = groups.chain(skills.map(Owner::Skill)).collect();
    let is_renamed = |owner: &Owner| {
        let mut renames = new.settings.renames.iter();
        renames.any(|rename| rename.from == *owner)
    };
    owners
        .iter()
        .filter(|owner| !new.declares(owner) && !is_renamed(owner))
        .map(|owner| Stranded {
            what: format!("the {owner} would leave behind its {}", data_of(owner)),
            fix: how_to_rename(owner.name()),
        })
        .collect()
}

fn of_chat(chat: &ChatId, old_group: &Group, new: &Desired) -> Option<Stranded> {
    let Some(new_group) = new.group_of(chat) else {
        return Some(Stranded {
            what: format!("no group would have {chat}, so its tasks and messages would wait"),
            fix: "keep the chat in a group, or cancel its tasks".into(),
        });
    };
    let is_same_group = new_group.name == old_group.name
        || new.settings.renames.iter().any(|rename| {
            rename.from.group() == Some(&old_group.name) && rename.to == new_group.name
        });
    let is_stricter = (new_group.admin && !old_group.admin)
        || (new_group.senders.is_some() && new_group.senders != old_group.senders);
    (!is_same_group && is_stricter).then(|| Stranded {
        what: format!(
            "{chat} would move to {}, where its tasks wait if they would gain rights",
            new_group.name
        ),
        fix: "ask again in that chat for each task that `nonnaclaw status` then lists".into(),
    })
}

/// Where a schedule that names no chat answers.
fn default_chat<'a>(schedule: &Schedule, desired: &'a Desired) -> Option<&'a ChatId> {
    let group = desired.groups.get(&schedule.group)?;
    group.chats.first().filter(|_| schedule.chat.is_none())
}

fn renamed(chat: &ChatId, new: &Desired) -> ChatId {
    let mut chat = chat.clone();
    for rename in &new.settings.renames {
        rename.apply_to_chat(&mut chat);
    }
    chat
}
