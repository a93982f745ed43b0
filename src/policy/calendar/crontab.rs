//! Crontab lines.
//!
//! The cron crate differs from crontab: it wants seconds, counts Sunday as 1, requires both day
//! fields to match, and mishandles clock changes. So it is given translated fields, and local times
//! that are marked as UTC. The zone is applied here.

use cron::Schedule;
use jiff::{
    SignedDuration, Timestamp,
    civil::DateTime,
    tz::{Offset, TimeZone},
};

use super::{
    local_time::{OnClockChange, instants_of},
    weekdays,
};

const MAX_LINE_BYTES: usize = 512;

/// How far ahead to look for a change of the clock.
const CLOCK_CHANGE_LOOKAHEAD: SignedDuration = SignedDuration::from_hours(24);

/// A local time as the cron crate takes and gives it.
type LocalAsUtc = chrono::DateTime<chrono::Utc>;

#[derive(Debug, Clone, PartialEq)]
pub struct Cron {
    source: String,
    /// There are two when both day fields are restricted, because then either may match.
    schedules: Vec<Schedule>,
    on_clock_change: OnClockChange,
}

impl Cron {
    pub(super) fn parse(source: &str) -> Result<Self, String> {
        if source.len() > MAX_LINE_BYTES {
            return Err(format!(
                "a crontab line may have at most {MAX_LINE_BYTES} bytes"
            ));
        }
        let line = source.trim().to_lowercase();
        let fields: Vec<_> = expand_shorthand(&line).split_whitespace().collect();
        let [minute, hour, day, month, weekday] = fields[..] else {
            return Err(format!(
                "{source:?} is not five fields (minute hour day month weekday), nor such as @daily"
            ));
        };
        let weekday_names = weekdays::to_names(weekday)
            .ok_or_else(|| format!("{weekday:?} is not a weekday field: use 0-7 or sun-sat"))?;

        let schedule = |day: &str, weekday: &str| {
            format!("0 {minute} {hour} {day} {month} {weekday}")
                .parse::<Schedule>()
                .map_err(|error| format!("{source:?} is not a crontab line: {}", cause_of(&error)))
        };
        let schedules = if day.starts_with('*') || weekday.starts_with('*') {
            vec![schedule(day, &weekday_names)?]
        } else {
            vec![schedule(day, "*")?, schedule("*", &weekday_names)?]
        };

        // A job at fixed times of day runs once, whatever the clock does.
        let on_clock_change = if is_fixed(minute) && is_fixed(hour) {
            OnClockChange::RunOnce
        } else {
            OnClockChange::FollowClock
        };
        Ok(Self {
            source: source.into(),
            schedules,
            on_clock_change,
        })
    }

    /// The line as it was written.
    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// The first run later than `after`.
    pub(super) fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let start = search_start(after, zone)?;
        let mut candidates: Vec<Timestamp> = Vec::new();
        for schedule in &self.schedules {
            for local in schedule.after(&start) {
                let instants = instants_of(to_civil(local)?, zone, self.on_clock_change);
                candidates.extend(instants.iter().filter(|instant| **instant > after));
                // If only the repetition of this local time is still to come, a later local time
                // may come before it, so the search goes on.
                if instants.first().is_some_and(|first| *first > after) {
                    break;
                }
            }
        }
        candidates.into_iter().min()
    }
}

fn expand_shorthand(line: &str) -> &str {
    match line {
        "@yearly" | "@annually" => "0 0 1 1 *",
        "@monthly" => "0 0 1 * *",
        "@weekly" => "0 0 * * 0",
        "@daily" | "@midnight" => "0 0 * * *",
        "@hourly" => "0 * * * *",
        fields => fields,
    }
}

/// Whether a field has neither a `*` nor a step.
fn is_fixed(field: &str) -> bool {
    !field.contains(['*', '/'])
}

/// The crate's message shows the translated line with a `^` under the mistake, which would confuse
/// the user. If it gives a cause too, that is its last line.
fn cause_of(error: &cron::error::Error) -> String {
    let message = error.to_string();
    match message.lines().last() {
        Some(line) if !line.trim_end().ends_with('^') => line.into(),
        _ => "a field is malformed".into(),
    }
}

/// The local time from which to search for runs later than `after`. When the clock is about to go
/// back, local times that have passed will come again, so the search starts that much earlier.
fn search_start(after: Timestamp, zone: &TimeZone) -> Option<LocalAsUtc> {
    let soon = after.checked_add(CLOCK_CHANGE_LOOKAHEAD).ok()?;
    let offset = zone.to_offset(after).min(zone.to_offset(soon));
    LocalAsUtc::from_timestamp(after.as_second() + i64::from(offset.seconds()), 0)
}

fn to_civil(local: LocalAsUtc) -> Option<DateTime> {
    let as_utc = Timestamp::from_second(local.timestamp()).ok()?;
    Some(Offset::UTC.to_datetime(as_utc))
}
