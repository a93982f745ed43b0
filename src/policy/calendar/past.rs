//! A time in the past, as a person or a model names it.

use std::{str::FromStr, time::Duration};

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{local_time::parse_time, span::parse_span};
use crate::domain::time::TimeExt;

#[derive(Clone)]
pub enum PastTime {
    Ago(Duration),
    /// A day or a time that is valid, but that may need a zone.
    Written(String),
}

impl FromStr for PastTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(span) = parse_span(text) {
            return Ok(Self::Ago(span));
        }
        parse_time(text, &TimeZone::UTC).map_err(|reason| {
            format!("{reason}, nor a day such as \"2027-03-01\" or a span such as \"2h\"")
        })?;
        Ok(Self::Written(text.into()))
    }
}

impl PastTime {
    /// For a day, this is its start.
    pub fn start(&self, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
        match self {
            Self::Ago(span) => Ok(now.minus(*span).max(Timestamp::UNIX_EPOCH)),
            Self::Written(text) => parse_time(text, zone),
        }
    }

    /// For a day, this is the start of the next.
    pub fn end(&self, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
        if let Self::Written(text) = self
            && !text.contains(['T', 't', ' '])
            && let Ok(next_day) = text.parse().and_then(Date::tomorrow)
        {
            return parse_time(&next_day.to_string(), zone);
        }
        self.start(now, zone)
    }
}
