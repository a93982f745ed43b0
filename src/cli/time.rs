//! Times on the command line. They are read and printed in the assistant's zone.

use std::{str::FromStr, time::Duration};

use anyhow::{Result, anyhow};
use jiff::{Timestamp, tz::TimeZone};

use super::output;
use crate::{
    domain::{clock::Clock, time::TimeExt},
    policy::calendar::{parse_span, parse_time},
};

/// The value of `--since`.
#[derive(Clone)]
pub enum Since {
    Ago(Duration),
    /// A time that is valid, but that may need a zone.
    Time(String),
}

impl FromStr for Since {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(span) = parse_span(text) {
            return Ok(Self::Ago(span));
        }
        parse_time(text, &TimeZone::UTC)
            .map_err(|reason| format!("{reason}, nor a span such as \"2h\""))?;
        Ok(Self::Time(text.into()))
    }
}

impl Since {
    pub fn resolve(&self, zone: &TimeZone) -> Result<Timestamp> {
        match self {
            Self::Ago(span) => Ok(Clock::System.now().minus(*span).max(Timestamp::UNIX_EPOCH)),
            Self::Time(text) => parse_time(text, zone).map_err(|reason| anyhow!(reason)),
        }
    }
}

pub fn date_and_time(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time)
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

pub fn time_of_day(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%H:%M:%S").to_string()
}

pub fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("the system's zone")
}

/// This goes to stderr, so that stdout holds only the entries.
pub fn note_zone(zone: &TimeZone) {
    output::note(&format!("Times are in {}.", zone_name(zone)));
}
