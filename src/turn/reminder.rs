//! Sends the runs of schedules that have a `text`. They need no model, sandbox or budget.

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};

use super::batch::missed_time;
use crate::{
    config::desired::Desired,
    domain::message::Outgoing,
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
        let missed_time = missed_time(run, db.now());
        let text = with_late_mark(text, missed_time, &desired.settings.zone);
        let message = compose_for_run(desired, run, &text, missed_time);
        db.post(&message.unknown_to_model())?;
    }
    Ok(())
}

/// Starts the text of a late run with the time at which it was due.
pub fn with_late_mark(text: String, missed_time: Option<Timestamp>, zone: &TimeZone) -> String {
    let Some(due) = missed_time.filter(|_| !text.is_empty()) else {
        return text;
    };
    late_mark(due, zone) + &text
}

/// The message with a run's text. If the run was on time, its chat's service may still make it late.
pub fn compose_for_run(
    desired: &Desired,
    run: &InboxRow,
    text: &str,
    missed_time: Option<Timestamp>,
) -> Outgoing {
    let chat = &run.message.chat;
    let reply = run.message.body.reply.as_deref();
    if missed_time.is_some() {
        return desired.compose(chat, text, reply);
    }
    let mark = late_mark(run.message.time, &desired.settings.zone);
    desired.compose_timed(chat, text, reply, &mark)
}

fn late_mark(due: Timestamp, zone: &TimeZone) -> String {
    let due = zone.to_datetime(due).strftime("%a %Y-%m-%d %H:%M");
    format!("(Late: this was due on {due}.)\n")
}
