//! Chat commands and approval codes. They need no turn and no slot, so they work when all are taken.

use std::sync::Arc;

use super::Parts;
use crate::{
    config::desired::{Desired, Group},
    domain::audit::AuditKind,
    policy::command::{
        Command, {self},
    },
    store::{
        Topic,
        inbox::{Outcome, Stored},
        usage::today,
    },
    turn::Turn,
};

pub async fn run(parts: Arc<Parts>) {
    let mut arrived = parts.store.watch(Topic::Commands);
    loop {
        let rows = parts.store.run_with_retry(|db| db.waiting_commands()).await;
        if rows.is_empty() {
            let _ = arrived.changed().await;
        }
        for row in rows {
            let (desired, message) = (parts.desired(), &row.message);
            let group = desired
                .groups
                .get(&message.group)
                .filter(|group| group.speaks_in(&message.chat));
            let command = group.and_then(|group| {
                Some((
                    group,
                    command::parse(&message.body.text, group.trigger.as_deref())?,
                ))
            });
            let reply = match &command {
                Some((group, command)) => obey(&parts, &desired, group, &row, command).await,
                None => String::new(),
            };
            parts.store.audit(
                &message.group,
                AuditKind::Command,
                &message.chat,
                &format!("from {}: {reply}", message.sender),
            );
            let afresh = matches!(command, Some((_, Command::New)));
            let done = parts.store.run_with_retry(move |db| {
                if afresh {
                    db.start_afresh(&row.message.group)?;
                }
                db.post(&desired.compose(
                    &row.message.chat,
                    &reply,
                    row.message.body.reply.as_deref(),
                ))?;
                db.settle(&row, Outcome::Passed)
            });
            done.await;
        }
    }
}

async fn obey(
    parts: &Parts,
    desired: &Desired,
    group: &Group,
    row: &Stored,
    command: &Command,
) -> String {
    let (message, turn) = (&row.message, parts.dispatcher.groups.turn(&group.name));
    match command {
        Command::New => "The next message starts a new conversation. My memory files stay.".into(),
        Command::Stop => stop(parts, row.clone(), turn).await.into(),
        Command::Status => {
            let (depths, usage) = parts
                .store
                .run_with_retry(|db| Ok((db.inbox_depths()?, db.usage()?)))
                .await;
            let waiting = depths
                .into_iter()
                .find(|(name, _)| **name == *group.name)
                .map_or(0, |(_, depth)| depth);
            let used = usage.iter().find(|usage| {
                *usage.group == *group.name && usage.day == today(&desired.settings.zone)
            });
            let used = used.map_or(0, |usage| usage.input + usage.output);
            let state = if turn.is_some() { "working" } else { "idle" };
            format!(
                "Group {}: {state}, {waiting} waiting. Tokens today: {used} of {}.",
                group.name, group.daily_tokens
            )
        }
        // The config lets only an admin group's listed, verified senders get this far.
        Command::Answer { code, approve } if group.admin || message.chat.is_terminal() => parts
            .dispatcher
            .approvals
            .answer(code, *approve)
            .unwrap_or_else(|why| why),
        Command::Answer { .. } => "Only an admin chat can answer a request for approval.".into(),
    }
}

/// Stops this chat's turn; else what this chat has waiting; else the group's turn, whose chat is told.
async fn stop(parts: &Parts, command: Stored, turn: Option<Arc<Turn>>) -> &'static str {
    let elsewhere = turn
        .as_ref()
        .map(|turn| turn.chat.clone())
        .filter(|chat| *chat != command.message.chat);
    if turn.is_none() || elsewhere.is_some() {
        let desired = parts.desired();
        let withdrawn = parts.store.run_with_retry(move |db| {
            let mut waiting =
                db.waiting_messages(&command.message.group, &command.message.chat, 1000)?;
            waiting.retain(|row| row.id < command.id);
            for row in &waiting {
                db.settle(row, Outcome::Stopped)?;
            }
            if waiting.is_empty()
                && let Some(chat) = &elsewhere
            {
                db.post(&desired.compose(chat, "I was told to stop, from another chat.", None))?;
            }
            Ok(!waiting.is_empty())
        });
        if withdrawn.await {
            return "Stopped.";
        }
    }
    let Some(turn) = turn else {
        return "Nothing is running.";
    };
    turn.over.cancel();
    "Stopped."
}
