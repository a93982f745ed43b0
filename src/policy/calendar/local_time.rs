//! Turns a local time into an instant, also on the days when the clock changes.

use jiff::{
    Timestamp,
    civil::DateTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

/// What happens to a local time that the clock skips or repeats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnClockChange {
    /// A skipped time runs at the end of the gap, and a repeated time runs only the first time.
    RunOnce,
    /// A skipped time does not run, and a repeated time runs twice.
    FollowClock,
}

/// Reads RFC 3339, or a local time such as `2027-03-01T15:30` in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    if let Ok(local) = text.parse()
        && let Some(time) = instants_of(local, zone, OnClockChange::RunOnce).first()
    {
        return Ok(*time);
    }
    Err(format!(
        "{text:?} is not a time such as \"2027-03-01T15:30\""
    ))
}

/// The instants at which a local time runs, earliest first. There are none, one or two.
pub fn instants_of(local: DateTime, zone: &TimeZone, rule: OnClockChange) -> Vec<Timestamp> {
    let with_offset = |offset: Offset| offset.to_timestamp(local).ok();
    let mut instants = Vec::new();
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => instants.extend(with_offset(offset)),
        AmbiguousOffset::Fold { before, after } => {
            instants.extend(with_offset(before));
            if rule == OnClockChange::FollowClock {
                instants.extend(with_offset(after));
            }
        }
        AmbiguousOffset::Gap { after, .. } => {
            // Read with the later offset, a skipped time is an instant just before the change.
            if rule == OnClockChange::RunOnce
                && let Some(before_change) = with_offset(after)
                && let Some(change) = zone.following(before_change).next()
            {
                instants.push(change.timestamp());
            }
        }
    }
    instants
}
