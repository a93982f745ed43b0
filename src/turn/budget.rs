//! A group's daily budget.

use anyhow::Result;
use jiff::tz::TimeZone;

use crate::{config::desired::Group, store::Db};

/// Whether the group may ask no model until the next day in `zone`.
pub fn is_spent(db: &Db, zone: &TimeZone, group: &Group) -> Result<bool> {
    Ok(db.tokens_today(zone, &group.name)? >= group.daily_tokens)
}

pub fn was_raised(before: &Group, now: &Group) -> bool {
    now.daily_tokens > before.daily_tokens
}
