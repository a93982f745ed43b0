//! When a schedule runs next.

mod crontab;
mod local_time;
mod past;
mod span;
mod weekdays;

use std::{fmt, str::FromStr, time::Duration};

use jiff::{Timestamp, tz::TimeZone};

pub use self::{crontab::Cron, local_time::parse_time, past::PastTime, span::parse_span};

const MIN_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq)]
pub enum When {
    Cron(Cron),
    Every(Duration),
    At(Timestamp),
}

impl When {
    /// Reads exactly one of `cron`, `every` and `at`.
    pub fn parse(
        cron: Option<&str>,
        every: Option<&str>,
        at: Option<&str>,
        zone: &TimeZone,
    ) -> Result<Self, String> {
        match (cron, every, at) {
            (Some(cron), None, None) => Cron::parse(cron).map(Self::Cron),
            (None, Some(every), None) => parse_period(every).map(Self::Every),
            (None, None, Some(at)) => parse_time(at, zone).map(Self::At),
            _ => Err("give exactly one of `cron`, `every` and `at`".into()),
        }
    }

    /// The first run later than `after`. `every` counts from `start`.
    pub fn next(&self, after: Timestamp, start: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Cron(cron) => cron.next(after, zone),
            Self::Every(period) => next_multiple(*period, after, start),
            Self::At(time) => (*time > after).then_some(*time),
        }
    }
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = parse_span(text)?;
    if period < MIN_PERIOD {
        return Err("`every` must be at least 1s".into());
    }
    Ok(period)
}

/// The first time later than `after` that is one or more whole periods after `start`. It counts in
/// milliseconds, which is as exact as the store keeps a time.
fn next_multiple(period: Duration, after: Timestamp, start: Timestamp) -> Option<Timestamp> {
    let period = i64::try_from(period.as_millis()).ok()?;
    let start = start.as_millisecond();
    let elapsed = (after.as_millisecond() - start).max(0);
    let periods = elapsed / period + 1;
    let next = start.checked_add(period.checked_mul(periods)?)?;
    Timestamp::from_millisecond(next).ok()
}

impl fmt::Display for When {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron(cron) => write!(formatter, "cron {}", cron.source()),
            Self::Every(period) => {
                write!(formatter, "every {}", humantime::format_duration(*period))
            }
            Self::At(time) => write!(formatter, "at {time}"),
        }
    }
}

/// Reads what [`When`] prints, which is how the store keeps it.
impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let cron = text.strip_prefix("cron ");
        let every = text.strip_prefix("every ");
        let at = text.strip_prefix("at ");
        Self::parse(cron, every, at, &TimeZone::UTC)
    }
}
