//! Sends the runs of schedules that have a `text`. They need no model, sandbox or budget.

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};

use super::batch::missed_time;
use crate::{
    config::desired::Desired,
    store::{
        Db,
        inbox::{InboxRow, Outcome},
    },
};

/// Queues the reminder and settles its run together, so that it is sent once.
pub fn send(db: &Db, desired: &Desired, run: &InboxRow) -> Result<()> {
    let chat = &run.message.chat;
    if !chat.is_terminal() && desired.group_of(chat).is_none() {
        db.settle(run, Outcome::SetAside, Some("no group has its chat"))?;
        return Ok(());
    }
    if db.settle(run, Outcome::Answered, None)? {
        let text = run.message.body.text.clone();
        db.remember_scheduled(&run.message.group, chat, &text)?;
        let text = with_late_mark(text, missed_time(run, db.now()), &desired.settings.zone);
        let reply = run.message.body.reply.as_deref();
        db.post(&desired.compose(chat, &text, reply).unknown_to_model())?;
    }
    Ok(())
}

/// Starts the text of a late run with the time at which it was due.
pub fn with_late_mark(text: String, missed_time: Option<Timestamp>, zone: &TimeZone) -> String {
    let Some(due) = missed_time.filter(|_| !text.is_empty()) else {
        return text;
    };
    let due = zone.to_datetime(due).strftime("%a %Y-%m-%d %H:%M");
    format!("(Late: this was due on {due}.)\n{text}")
}
