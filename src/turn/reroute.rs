//! Brings the messages that wait in line with a new config.

use anyhow::Result;

use crate::{
    config::desired::{Desired, Group},
    domain::names::ChatId,
    store::{
        Db,
        inbox::{Kind, senders::WaitingSender},
    },
};

/// A chat may have moved, a sender may have lost the right to start a turn, and whatever made a
/// message wait may have been fixed.
pub fn reroute(db: &Db, desired: &Desired) -> Result<()> {
    db.end_deferrals()?;
    for waiting in db.waiting_senders()? {
        let Some(group) = desired.group_of(&waiting.chat) else {
            continue;
        };
        if !group.may_start(&ChatId::new(waiting.chat.skill(), &waiting.sender)) {
            treat_as_unlisted(db, group, &waiting)?;
        }
        if group.name != waiting.group {
            db.move_waiting(&waiting, &group.name)?;
        }
    }
    Ok(())
}

/// Treats a sender's rows as the group would treat them if they came now, from someone who may not
/// start a turn. An admin group does not even read what such a sender writes.
fn treat_as_unlisted(db: &Db, group: &Group, waiting: &WaitingSender) -> Result<()> {
    db.delete_waiting(waiting, Kind::Command)?;
    db.keep_waiting_as_context(waiting)?;
    if group.admin {
        db.delete_waiting(waiting, Kind::Context)?;
    }
    Ok(())
}
