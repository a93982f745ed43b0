//! What one turn is given, read from the store in one transaction.

use anyhow::Result;

use crate::{
    config::desired::{Desired, Group},
    store::{Db, inbox::Stored, journal},
};

const MAX_MESSAGES: u32 = 200;
const MAX_CONTEXT: u32 = 50;

pub struct Job {
    /// The rows to answer, oldest first. Never empty.
    pub rows: Vec<Stored>,
    /// What was said around them, oldest first.
    pub context: Vec<Stored>,
    pub conversation: Option<String>,
    pub fresh: bool,
    /// The calls of earlier tries.
    pub earlier: Vec<journal::Entry>,
    pub over_budget: bool,
    /// It is a run of a task that was cancelled, or moved, while it waited.
    pub withdrawn: bool,
}

impl Job {
    pub fn gather(db: &Db, desired: &Desired, group: &Group, head: &Stored) -> Result<Self> {
        let (name, chat) = (&group.name, &head.message.chat);
        // New text may fill about a third of the model's window, at three bytes a token.
        let mut room = group
            .model
            .as_ref()
            .map_or(0, |model| model.shown.context_tokens as usize);
        let mut fits = |row: &Stored| {
            let size = row.message.body.text.len() + 100;
            let fits = size <= room;
            if fits {
                room -= size;
            }
            fits
        };
        let (mut rows, mut context) = (vec![head.clone()], Vec::new());
        if head.message.task.is_none() {
            // A last try is made alone, so that a message that always fails takes no other with it.
            let most = if head.attempts + 1 >= super::conclude::MAX_ATTEMPTS {
                1
            } else {
                MAX_MESSAGES
            };
            let waiting = db.waiting_messages(name, chat, most + 1)?;
            fits(head);
            let mut later = waiting
                .into_iter()
                .filter(|row| row.id != head.id)
                .peekable();
            while let Some(row) = later.next_if(|row| rows.len() < most as usize && fits(row)) {
                rows.push(row);
            }
            let before = later.next().map_or(i64::MAX, |next| next.id);
            context = db
                .waiting_context(name, chat, before, MAX_CONTEXT)?
                .into_iter()
                .take_while(fits)
                .collect();
            context.reverse();
        }
        let (conversation, fresh) = db
            .conversation(name)?
            .filter(|_| !head.message.body.isolated)
            .unzip();
        let withdrawn = match &head.message.task {
            Some(task) => {
                db.task(task)?.is_none_or(|task| task.group != *name) || !group.speaks_in(chat)
            }
            None => false,
        };
        let over_budget = db.budget_spent(&desired.settings.zone, name, group.daily_tokens)?;
        Ok(Self {
            rows,
            context,
            conversation,
            fresh: fresh == Some(true),
            earlier: db.journal(head.id)?,
            over_budget,
            withdrawn,
        })
    }

    pub fn head(&self) -> &Stored {
        &self.rows[0]
    }
}
