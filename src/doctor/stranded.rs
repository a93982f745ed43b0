//! Stored data that the config no longer refers to.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    config::desired::Desired,
    domain::{
        names::{ChatId, Name},
        owner::Owner,
        state_dir::StateDir,
    },
    platform::files::has_entries,
    schedule::task::{Obstacle, reason_to_wait},
    store::{Db, renames::WaitingInChat},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stranded {
    /// A whole clause that says what is left, and whose it was.
    pub what: String,
    pub fix: String,
}

/// What belongs to a group or a skill that is only switched off is left out, unless it is work
/// that waits.
pub fn find(db: &Db, desired: &Desired) -> Result<Vec<Stranded>> {
    let mut stranded = files(db, desired)?;
    stranded.extend(tasks(db, desired)?);
    for WaitingInChat { chat, count } in db.waiting_messages_by_chat()? {
        if !chat.is_terminal() && desired.group_of(&chat).is_none() {
            let what = format!("no group has {chat}, where messages wait for an answer ({count})");
            stranded.push(in_chat(what, &chat, desired));
        }
    }
    for WaitingInChat { chat, count } in db.unsent_replies_by_chat()? {
        if !chat.is_terminal() && !desired.channels.contains_key(chat.skill()) {
            let what = format!("no skill carries {chat}, where replies wait to be sent ({count})");
            stranded.push(in_chat(what, &chat, desired));
        }
    }
    Ok(stranded)
}

/// What a group or a skill keeps, in words.
pub fn data_of(owner: &Owner) -> &'static str {
    match owner {
        Owner::Group(_) => "memory, files, conversation and saved state",
        Owner::Skill(_) => "HOME, log-in and place in each chat",
    }
}

pub fn how_to_rename(old_name: &str) -> String {
    format!("if it has a new name, add `renamed_from = \"{old_name}\"` there")
}

fn files(db: &Db, desired: &Desired) -> Result<Vec<Stranded>> {
    let state_dir = StateDir::new(&desired.settings.state_dir);
    let names_in = |parent| {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse::<Name>().ok())
    };
    let groups = names_in(state_dir.workspaces()).chain(names_in(state_dir.homes()));
    let skills = names_in(state_dir.skill_homes()).chain(names_in(state_dir.all_logins()));
    let owners = groups.map(Owner::Group).chain(skills.map(Owner::Skill));
    let undeclared: BTreeSet<_> = owners.filter(|owner| !desired.declares(owner)).collect();
    let mut stranded = Vec::new();
    for owner in undeclared {
        let mut dirs = state_dir.dirs_of(&owner);
        dirs.retain(|dir| dir.exists());
        let has_rows = owner.group().is_some() && db.has_rows_of(&owner)?;
        if !has_rows && !dirs.iter().any(|dir| has_entries(dir)) {
            continue;
        }
        let paths: Vec<_> = dirs.iter().map(|dir| dir.display().to_string()).collect();
        stranded.push(Stranded {
            what: format!(
                "the {owner} is not in the config, but its {} are still here",
                data_of(&owner)
            ),
            fix: format!(
                "{}; if it is gone for good, remove {}",
                how_to_rename(owner.name()),
                paths.join(" and ")
            ),
        });
    }
    Ok(stranded)
}

fn tasks(db: &Db, desired: &Desired) -> Result<Vec<Stranded>> {
    let cancel = |name: &str| format!("run `nonnaclaw tasks cancel {name}`");
    let mut stranded = Vec::new();
    for task in db.unreadable_tasks()? {
        stranded.push(Stranded {
            what: format!("the task {} cannot run: {}", task.name, task.error),
            fix: format!("{}, and ask for it again", cancel(&task.name)),
        });
    }
    let waiting_runs = db.waiting_runs()?;
    for task in db.undeclared_tasks()? {
        let will_run = task.next.is_some() || waiting_runs.iter().any(|run| run.task == task.name);
        if !will_run || task.paused {
            continue;
        }
        let Some(obstacle) = reason_to_wait(desired, &task) else {
            continue;
        };
        let cancel = cancel(&task.name);
        let fix = match &obstacle {
            Obstacle::NoGroup => format!("{}; or {cancel}", how_to_rename(&task.group)),
            Obstacle::NoChat(chat) => format!("{}; or {cancel}", how_to_restore(chat, desired)),
            _ => format!("{cancel}, and ask for it again in its chat"),
        };
        let what = format!("the task {} of {} waits: {obstacle}", task.name, task.group);
        stranded.push(Stranded { what, fix });
    }
    Ok(stranded)
}

fn in_chat(what: String, chat: &ChatId, desired: &Desired) -> Stranded {
    let restore = how_to_restore(chat, desired);
    let fix = format!("{restore}; or drop them with `nonnaclaw queue drop`");
    Stranded { what, fix }
}

fn how_to_restore(chat: &ChatId, desired: &Desired) -> String {
    let skill = chat.skill();
    if desired.channels.contains_key(skill) {
        "add the chat to a group".into()
    } else {
        format!("enable the skill `{skill}` or, {}", how_to_rename(skill))
    }
}
