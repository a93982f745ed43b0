//! When a schedule runs next.
//!
//! The cron crate is not crontab: it wants seconds, counts Sunday as 1, joins the two day fields
//! with AND, and mishandles clock changes. So it gets translated fields and only ever sees local
//! time dressed as UTC; the zone is applied here.

use std::time::Duration;

use jiff::{
    SignedDuration, Timestamp,
    civil::DateTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use crate::domain::text::clip;

const MAX_CRON: usize = 512;

const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

#[derive(Debug, Clone, PartialEq)]
pub enum When {
    Cron(Cron),
    Every(Duration),
    At(Timestamp),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Cron {
    source: String,
    /// Two when both day fields are restricted, for then either may match.
    schedules: Vec<cron::Schedule>,
    /// A job at set times runs once whatever the clock does; one with a `*` or a step follows it.
    set_times: bool,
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
            (None, Some(every), None) => match parse_span(every) {
                Ok(period) if period >= Duration::from_secs(1) => Ok(Self::Every(period)),
                Ok(_) => Err("`every` must be at least 1s".into()),
                Err(why) => Err(why),
            },
            (None, None, Some(at)) => parse_time(at, zone).map(Self::At),
            _ => Err("give exactly one of `cron`, `every` and `at`".into()),
        }
    }

    /// The first run later than `after`. `every` counts from `start`.
    pub fn next(&self, after: Timestamp, start: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Cron(cron) => cron.next(after, zone),
            Self::At(time) => (*time > after).then_some(*time),
            Self::Every(period) => {
                let period = i64::try_from(period.as_millis()).ok()?;
                let passed = (after.as_millisecond() - start.as_millisecond()).max(0) / period;
                Timestamp::from_millisecond(
                    start
                        .as_millisecond()
                        .checked_add(period.checked_mul(passed + 1)?)?,
                )
                .ok()
            }
        }
    }
}

impl std::fmt::Display for When {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cron(cron) => write!(f, "cron {}", cron.source),
            Self::Every(period) => write!(f, "every {}", humantime::format_duration(*period)),
            Self::At(time) => write!(f, "at {time}"),
        }
    }
}

/// Reads what [`When`] prints, which is how the store keeps it.
impl std::str::FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let after = |word| text.strip_prefix(word);
        Self::parse(
            after("cron "),
            after("every "),
            after("at "),
            &TimeZone::UTC,
        )
    }
}

/// Reads a duration such as "1h 30m", of at most 100 years.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    let shown = clip(text, 40);
    let too_long = || format!("{shown:?} is longer than the limit of 100 years");
    // humantime panics when seconds and their fractions overflow together.
    if text.len() > 100
        || text
            .split(|c: char| !c.is_ascii_digit() && !c.is_whitespace())
            .any(|digits| digits.trim().len() > 11)
    {
        return Err(too_long());
    }
    let span = humantime::parse_duration(text)
        .map_err(|error| format!("{shown:?} is not a duration such as \"30s\": {error}"))?;
    if span.as_secs() <= 100 * 366 * 86_400 {
        Ok(span)
    } else {
        Err(too_long())
    }
}

/// Reads RFC 3339, or a local time such as `2027-03-01T15:30` in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Timestamp, String> {
    let local = || resolve(text.parse().ok()?, zone, true).into_iter().next();
    text.parse()
        .ok()
        .or_else(local)
        .ok_or_else(|| format!("{text:?} is not a time such as \"2027-03-01T15:30\""))
}

/// The instants at which a local time runs. A set time that the clock skips runs at the end of the
/// gap, and one that it repeats runs once.
fn resolve(local: DateTime, zone: &TimeZone, set_time: bool) -> Vec<Timestamp> {
    let at = |offset: Offset| offset.to_timestamp(local).ok();
    let instants = match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => [at(offset), None],
        AmbiguousOffset::Fold { before, after } => [at(before), at(after).filter(|_| !set_time)],
        AmbiguousOffset::Gap { after, .. } => {
            let change = at(after).and_then(|early| zone.following(early).next());
            [
                change.filter(|_| set_time).map(|change| change.timestamp()),
                None,
            ]
        }
    };
    instants.into_iter().flatten().collect()
}

impl Cron {
    fn parse(source: &str) -> Result<Self, String> {
        if source.len() > MAX_CRON {
            return Err(format!("a crontab line may have at most {MAX_CRON} bytes"));
        }
        let lower = source.trim().to_lowercase();
        let text = match lower.as_str() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        };
        let [minute, hour, day, month, weekday] = text.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err(format!(
                "{source:?} is not five fields (minute hour day month weekday), nor such as @daily"
            ));
        };
        let named = weekdays(weekday)
            .ok_or_else(|| format!("{weekday:?} is not a weekday field: use 0-7 or sun-sat"))?;
        let either = !day.starts_with('*') && !weekday.starts_with('*');
        let days = if either {
            vec![(day, "*"), ("*", &*named)]
        } else {
            vec![(day, &*named)]
        };
        let schedules = days
            .into_iter()
            .map(|(day, weekday)| format!("0 {minute} {hour} {day} {month} {weekday}").parse());
        let schedules = schedules
            .collect::<Result<_, cron::error::Error>>()
            .map_err(|error| {
                let cause = error.to_string();
                let cause = cause
                    .lines()
                    .last()
                    .filter(|line| !line.trim_end().ends_with('^'))
                    .unwrap_or("a field is malformed");
                format!("{source:?} is not a crontab line: {cause}")
            })?;
        Ok(Self {
            source: source.into(),
            schedules,
            set_times: ![minute, hour].concat().contains(['*', '/']),
        })
    }

    fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        // When the clock is about to go back, local times that have passed come round again.
        let soon = after.checked_add(SignedDuration::from_hours(24)).ok()?;
        let offset = zone.to_offset(after).min(zone.to_offset(soon));
        let from =
            chrono::DateTime::from_timestamp(after.as_second() + i64::from(offset.seconds()), 0)?;
        let mut best: Option<Timestamp> = None;
        for schedule in &self.schedules {
            for local in schedule.after(&from) {
                let local =
                    Offset::UTC.to_datetime(Timestamp::from_second(local.timestamp()).ok()?);
                let instants = resolve(local, zone, self.set_times);
                best = instants
                    .iter()
                    .copied()
                    .filter(|time| *time > after)
                    .chain(best)
                    .min();
                if instants.first().is_some_and(|first| *first > after) {
                    break;
                }
            }
        }
        best
    }
}

/// A crontab weekday field as a list of names.
fn weekdays(field: &str) -> Option<String> {
    let number = |day: &str| {
        let named = DAYS
            .iter()
            .position(|name| day.starts_with(name) && (day.len() == 3 || day.ends_with("day")));
        named.or_else(|| day.parse().ok().filter(|day| *day <= 7))
    };
    let mut days = Vec::new();
    for part in field.split(',') {
        let (range, step) = part.split_once('/').unwrap_or((part, "1"));
        let (first, last) = match range.split_once('-') {
            Some((first, last)) => (number(first)?, number(last)?),
            None if range == "*" => (0, 6),
            None => (
                number(range)?,
                if part.contains('/') {
                    7
                } else {
                    number(range)?
                },
            ),
        };
        let last = if last == 0 && first > 0 { 7 } else { last };
        let step = step
            .parse()
            .ok()
            .filter(|step| *step > 0 && first <= last)?;
        days.extend((first..=last).step_by(step).map(|day| DAYS[day % 7]));
    }
    Some(days.join(","))
}
