//! Chat commands, answers to approvals and plain reminders. They need no turn and no sandbox, so
//! they work when all are taken.

use std::sync::{Arc, atomic::Ordering};

use anyhow::Result;

use super::{
    active::ActiveTurns, approvals::Approvals, availability::Availability, budget, reminder,
    requeue,
};
use crate::{
    config::{
        desired::{Desired, Group},
        live::LiveConfig,
    },
    domain::{audit::AuditKind, names::ChatId},
    policy::command::{self, Command},
    store::{
        Db, Store, Topic,
        inbox::{InboxRow, Outcome},
    },
};

/// The most waiting messages that one `/stop` withdraws.
const MAX_WITHDRAWN: u32 = 1000;

const STOPPED: &str = "Stopped.";

const COMMANDS: [&str; 5] = [
    "- /stop stops what I am doing.",
    "- /new starts a new conversation. My memory files stay.",
    "- /status says whether I am working, and what today has cost.",
    "- /retry has me try again what I have set aside.",
    "- /help shows this.",
];

pub struct Commands {
    pub store: Store,
    pub config: LiveConfig,
    pub turns: Arc<ActiveTurns>,
    pub approvals: Arc<Approvals>,
    pub availability: Arc<Availability>,
}

impl Commands {
    /// Executes commands as they reach the inbox. Never returns.
    pub async fn run(self) {
        let mut arrived = self.store.watch(Topic::Commands);
        loop {
            let rows = self.store.run_with_retry(|db| db.waiting_commands()).await;
            if rows.is_empty() {
                let _ = arrived.changed().await;
            }
            for row in rows {
                if row.message.task.is_some() {
                    self.remind(row).await;
                } else {
                    self.handle(row).await;
                }
            }
        }
    }

    async fn remind(&self, run: InboxRow) {
        let config = self.config.clone();
        self.store
            .run_with_retry(move |db| reminder::send(db, &config.get(), &run))
            .await;
    }

    async fn handle(&self, row: InboxRow) {
        let desired = self.config.get();
        let message = &row.message;
        // A command whose chat has left its group is dropped with no reply.
        let group = desired
            .groups
            .get(&message.group)
            .filter(|group| group.speaks_in(&message.chat));
        let command =
            group.and_then(|group| command::parse(&message.body.text, group.trigger.as_deref()));
        let reply = match (group, &command) {
            (Some(group), Some(command)) => self.execute(&desired, group, &row, command).await,
            _ => String::new(),
        };
        let detail = format!("from {}: {reply}", message.sender);
        self.store
            .audit(&message.group, AuditKind::Command, &message.chat, &detail);
        let mut reply = desired.compose(&message.chat, &reply, message.body.reply.as_deref());
        reply.is_unknown_to_model = command == Some(Command::Status);
        let committed = self.store.run_with_retry(move |db| {
            if command == Some(Command::New) {
                db.request_new_conversation(&row.message.group)?;
            }
            db.post(&reply)?;
            db.settle(&row, Outcome::Passed, None)
        });
        committed.await;
    }

    /// Returns the reply.
    async fn execute(
        &self,
        desired: &Desired,
        group: &Group,
        row: &InboxRow,
        command: &Command,
    ) -> String {
        match command {
            Command::Help => help(desired, group, &row.message.chat),
            Command::New => {
                if let Some(turn) = self.turns.of_group(&group.name) {
                    turn.is_closed.store(true, Ordering::Relaxed);
                }
                "The next message starts a new conversation. My memory files stay.".into()
            }
            Command::Stop => self.stop(row).await.into(),
            Command::Status => self.status(desired, group).await,
            Command::Retry => self.retry(row).await,
            // The config lets only an admin group's listed and verified senders get this far.
            Command::Answer { code, decision } if group.admin || row.message.chat.is_terminal() => {
                self.approvals
                    .answer(code, decision.clone())
                    .unwrap_or_else(|error| error.to_string())
            }
            Command::Answer { .. } => {
                "Only an admin chat can answer a request for approval.".into()
            }
        }
    }

    async fn retry(&self, command: &InboxRow) -> String {
        let chat = command.message.chat.clone();
        let config = self.config.clone();
        self.store
            .run_with_retry(move |db| requeue::retry_chat(db, &config.get(), &chat))
            .await
    }

    async fn status(&self, desired: &Desired, group: &Group) -> String {
        let state = if self.turns.of_group(&group.name).is_some() {
            "working"
        } else {
            "idle"
        };
        let name = group.name.clone();
        let zone = desired.settings.zone.clone();
        let figures = self.store.run_with_retry(move |db| {
            let waiting = db.inbox_depths()?.get(&name).copied().unwrap_or(0);
            Ok((waiting, db.usage_today(&zone, &name)?))
        });
        let (waiting, used) = figures.await;
        let figures = format!(
            "Group {}: {state}, {waiting} waiting. Tokens today: {} of {}. Cost today: {}.",
            group.name,
            used.tokens.total(),
            group.daily_tokens,
            used.cost.against(group.daily_cost)
        );
        let model = group.model.as_ref();
        let lacks_model = model.is_some_and(|model| self.availability.are_all_unavailable(model));
        match budget::spent(&used, group) {
            Some(budget) => format!("{figures} Messages wait, since {budget}."),
            None if lacks_model => {
                format!("{figures} Messages wait, since the model is unavailable.")
            }
            None => figures,
        }
    }

    /// Stops the turn in this chat. Without one, it withdraws the chat's waiting messages. Without
    /// those either, it stops the group's turn in another chat, and tells that chat.
    async fn stop(&self, command: &InboxRow) -> &'static str {
        if let Some(turn) = self.turns.in_chat(&command.message.chat) {
            turn.stop.cancel();
            // The page shows a draft only while its turn runs, so the draft is kept as a message.
            if turn.chat().is_page() {
                let draft = turn.recorder.watch_progress().borrow().draft.clone();
                let partial = self.config.get().compose(turn.chat(), &draft, None);
                self.store.run_with_retry(move |db| db.post(&partial)).await;
            }
            // If the chat has moved, that turn can no longer settle its messages.
            if *turn.group() != command.message.group {
                self.withdraw_waiting(command).await;
            }
            return STOPPED;
        }
        if self.withdraw_waiting(command).await {
            return STOPPED;
        }
        let Some(turn) = self.turns.of_group(&command.message.group) else {
            return "Nothing is running.";
        };
        let notice =
            self.config
                .get()
                .compose(turn.chat(), "I was told to stop, from another chat.", None);
        self.store.run_with_retry(move |db| db.post(&notice)).await;
        turn.stop.cancel();
        STOPPED
    }

    /// False if no message was waiting.
    async fn withdraw_waiting(&self, command: &InboxRow) -> bool {
        let command = command.clone();
        self.store
            .run_with_retry(move |db| withdraw_before(db, &command))
            .await
    }
}

fn help(desired: &Desired, group: &Group, chat: &ChatId) -> String {
    let how_to_ask = match group.trigger.as_ref().filter(|_| !chat.is_terminal()) {
        Some(trigger) => {
            format!("To ask me something, put {trigger} in your message, or reply to me.")
        }
        None => "Just write to me.".into(),
    };
    let what_it_takes = match group.transcriber {
        Some(_) => "photos, PDFs and voice notes",
        None => "photos and PDFs",
    };
    let mut lines = vec![format!(
        "I am {}. {how_to_ask} I take {what_it_takes}, set reminders, and can be corrected while I \
         work.\n",
        desired.settings.name
    )];
    lines.extend(COMMANDS.map(String::from));
    if group.admin || chat.is_terminal() {
        lines.push(
            "- approve CODE, or deny CODE and a reason, answers a request for approval.".into(),
        );
    }
    lines.join("\n")
}

fn withdraw_before(db: &Db, command: &InboxRow) -> Result<bool> {
    let mut waiting =
        db.waiting_messages(&command.message.group, &command.message.chat, MAX_WITHDRAWN)?;
    waiting.retain(|row| row.id < command.id);
    for row in &waiting {
        db.settle(row, Outcome::Stopped, None)?;
    }
    Ok(!waiting.is_empty())
}
