//! Keeps each task, and each run that waits, with its chat when the config changes.

use anyhow::Result;

use super::task;
use crate::{
    config::desired::{Desired, Group},
    domain::names::hook_of_task,
    store::{
        Db,
        tasks::{Task, WaitingRun},
    },
};

pub fn follow_chats(db: &Db, desired: &Desired) -> Result<()> {
    for task in db.undeclared_tasks()? {
        follow_chat(db, desired, task)?;
    }
    for run in db.waiting_runs()? {
        follow_task(db, desired, &run)?;
    }
    Ok(())
}

fn follow_chat(db: &Db, desired: &Desired, mut task: Task) -> Result<()> {
    let old_group = desired.groups.get(&task.group).map(AsRef::as_ref);
    if task.plan.chat.is_none() {
        // A task that was stored with no chat gets one for good: where it has answered so far.
        let last_chat = db.chat_of_last_run(&task.name)?;
        let last_chat = last_chat.filter(|chat| !chat.is_terminal());
        task.plan.chat = last_chat.or_else(|| old_group?.chats.first().cloned());
        if task.plan.chat.is_some() {
            db.save_task(&task)?;
        }
    }
    if let Some(chat) = &task.plan.chat
        && let Some(new_group) = desired.group_of(chat)
        && new_group.name != task.group
        && may_follow(&task, old_group, new_group)
    {
        db.move_runs(&task.name, chat, &new_group.name)?;
        task.group = new_group.name.clone();
        db.save_task(&task)?;
    }
    Ok(())
}

/// A task's prompt and gate get all the rights of their group. So a task moves only to a group in
/// which whoever asked for it could ask again. It never becomes an admin's, since the agent that
/// wrote it may have read anyone's text.
fn may_follow(task: &Task, old: Option<&Group>, new: &Group) -> bool {
    if new.admin && !old.is_some_and(|old| old.admin) {
        return false;
    }
    let possible_askers = task.plan.asked_by.as_ref();
    match possible_askers.or_else(|| old?.senders.as_ref()) {
        Some(senders) => senders.iter().all(|sender| new.may_start(sender)),
        None => new.senders.is_none(),
    }
}

/// A run never changes its chat. It moves with its task, waits with it, or is withdrawn.
fn follow_task(db: &Db, desired: &Desired, run: &WaitingRun) -> Result<()> {
    // An event belongs to its hook, and not to a chat.
    if let Some(group) = hook_of_task(&run.task).and_then(|hook| desired.group_of_hook(hook)) {
        return db.move_events(&run.task, &group.name, &group.home_chat());
    }
    let group = desired.groups.get(&run.group);
    let is_in_place = group.is_some_and(|group| group.speaks_in(&run.chat));
    let Some(task) = db.task(&run.task)? else {
        // A run that is in place may be running. If it is not, it is withdrawn when its turn comes.
        return if is_in_place {
            Ok(())
        } else {
            db.withdraw_runs(&run.task)
        };
    };
    match task::chat_of(desired, &task) {
        Err(_) => Ok(()),
        Ok(_) if is_in_place && task.group == run.group => Ok(()),
        Ok(chat) if chat == run.chat => db.move_runs(&task.name, &chat, &task.group),
        Ok(_) => db.withdraw_runs(&task.name),
    }
}
