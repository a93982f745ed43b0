//! Retries and drops what is in the queue, for an operator or for `/retry`.

use anyhow::Result;

use crate::{
    config::desired::Desired,
    domain::{
        ids::MessageId,
        names::{ChatId, Name, hook_of_task},
    },
    store::{
        Db,
        queue::{Item, ItemId, ItemState},
    },
};

/// Why an item was left as it is.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("a turn is answering it now; end that with /stop, or try again later")]
    InTurn,
    #[error("it is being sent now; try again when that has ended")]
    BeingSent,
    #[error("its row cannot be read, so it can only be dropped")]
    Unreadable,
    #[error("no group has its chat; add the chat to a group's `chats`")]
    NoGroup,
    #[error("its sender may not start a turn in the group {0}; see that group's `senders`")]
    SenderNotAllowed(Name),
    #[error("its schedule or hook is gone, or no longer belongs to the group that has its chat")]
    TaskWithdrawn,
}

/// Brings back an item that was set aside, or ends the wait of one that waits.
pub fn retry(db: &Db, desired: &Desired, item: &Item) -> Result<Option<Refusal>> {
    match (item.state, item.id) {
        (ItemState::Waiting, _) | (_, ItemId::VoiceNote(_)) => db.end_wait(item)?,
        (ItemState::SetAside, ItemId::Reply(id)) => db.bring_back_reply(id)?,
        (ItemState::SetAside, ItemId::Message(id)) => match group_for(db, desired, id)? {
            Ok(group) => db.bring_back_message(id, &group)?,
            Err(refusal) => return Ok(Some(refusal)),
        },
    }
    Ok(None)
}

/// Drops an item, unless it is being worked on.
pub fn discard(db: &Db, desired: &Desired, item: &Item) -> Result<Option<Refusal>> {
    if let Some(refusal) = work_in_progress(db, desired, item)? {
        return Ok(Some(refusal));
    }
    db.drop_item(item.id)?;
    Ok(None)
}

/// The turn or the send that has an item now, if any does.
pub fn work_in_progress(db: &Db, desired: &Desired, item: &Item) -> Result<Option<Refusal>> {
    if !db.is_in_progress(item.id)? {
        return Ok(None);
    }
    Ok(match item.id {
        ItemId::Message(_) => Some(Refusal::InTurn),
        // A crash leaves a send marked until its next try, and without a skill there is none.
        ItemId::Reply(_) if !desired.channels.contains_key(item.chat.skill()) => None,
        ItemId::Reply(_) => Some(Refusal::BeingSent),
        ItemId::VoiceNote(_) => None,
    })
}

/// Brings back what was set aside in one chat, and returns what to tell that chat.
pub fn retry_chat(db: &Db, desired: &Desired, chat: &ChatId) -> Result<String> {
    let mut items = db.queue_items()?;
    items.retain(|item| item.chat == *chat && item.state == ItemState::SetAside);
    let mut retried = 0;
    for item in &items {
        if retry(db, desired, item)?.is_none() {
            retried += 1;
        }
    }
    let are_all_replies = items.iter().all(|item| matches!(item.id, ItemId::Reply(_)));
    Ok(match (retried, items.len()) {
        (_, 0) => "Nothing was set aside in this chat.".into(),
        // An answer would wait behind them, and come only after they were sent or had failed again.
        _ if are_all_replies && !chat.is_terminal() => String::new(),
        (1, 1) => "I am trying that again.".into(),
        (retried, all) if retried == all => format!("I am trying those {all} again."),
        (retried, all) => format!(
            "I am trying {retried} of {all} again. `nonnaclaw queue retry` says why not the rest."
        ),
    })
}

/// The group that may answer a message now.
fn group_for(db: &Db, desired: &Desired, id: MessageId) -> Result<Result<Name, Refusal>> {
    let Some(origin) = db.origin(id)? else {
        return Ok(Err(Refusal::Unreadable));
    };
    let group = if origin.chat.is_terminal() {
        desired.groups.get(&origin.group)
    } else {
        desired.group_of(&origin.chat)
    };
    let Some(group) = group else {
        return Ok(Err(Refusal::NoGroup));
    };
    let name = group.name.clone();
    if let Some(task) = &origin.task {
        let is_ours = match hook_of_task(task) {
            Some(hook) => group.hooks.contains_key(hook),
            None => db.task(task)?.is_some_and(|task| task.group == name),
        };
        return Ok(is_ours.then_some(name).ok_or(Refusal::TaskWithdrawn));
    }
    let sender = ChatId::new(origin.chat.skill(), &origin.sender);
    if origin.chat.is_terminal() || group.may_start(&sender) {
        return Ok(Ok(name));
    }
    Ok(Err(Refusal::SenderNotAllowed(name)))
}
