//! Finds the chats of a group.
//!
//! The original accepts a mapped chat only from the skill that the mapping names. It accepts an id
//! that contains `@` from any skill.

use super::{install::Install, report::Report, skills::Skill};
use crate::{domain::names::ChatId, store::original::Group};

pub fn of_group(install: &Install, group: &Group, report: &mut Report) -> Vec<ChatId> {
    let Group { jid, folder, .. } = group;
    let mut chats = mapped_chats(install, group, report);
    if let Some(skill) = unmapped_channel(install, jid) {
        chats.push(ChatId::new(&skill.name, jid));
        if install.channels().count() > 1 {
            report.review.add(format!(
                "group {folder}: its chat {jid} is taken to be on {}",
                skill.name
            ));
        }
    } else if chats.is_empty() {
        report.left_behind.add(format!(
            "group {folder}: its chat {jid} is on no channel; add it to `chats`"
        ));
    }
    chats
}

fn mapped_chats(install: &Install, group: &Group, report: &mut Report) -> Vec<ChatId> {
    let mut chats = vec![];
    for mapping in &install.tables.mappings {
        if mapping.jid != group.jid {
            continue;
        }
        let channel = install
            .channels()
            .find(|skill| skill.old_name == mapping.channel);
        match channel {
            Some(skill) => chats.push(ChatId::new(&skill.name, &mapping.chat_id)),
            None => report.left_behind.add(format!(
                "group {}: its chat on {}, no channel here",
                group.folder, mapping.channel
            )),
        }
    }
    chats
}

/// The channel on which `jid` is itself the id of a chat, if there is one.
fn unmapped_channel<'a>(install: &'a Install, jid: &str) -> Option<&'a Skill> {
    if !jid.contains('@') {
        return None;
    }
    // The original replies through the first skill that can send.
    let channel = install
        .channels()
        .find(|skill| can_send(skill))
        .or_else(|| install.channels().next())?;
    let is_mapped = install.tables.mappings.iter().any(|mapping| {
        mapping.channel == channel.old_name && (mapping.chat_id == jid || mapping.jid == jid)
    });
    (!is_mapped).then_some(channel)
}

fn can_send(skill: &Skill) -> bool {
    let tools = skill.manifest.tools.as_ref();
    tools.is_some_and(|tools| tools.contains_key("send_message"))
}
