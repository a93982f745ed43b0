//! Times on the command line. They are read and printed in the assistant's zone.

use anyhow::{Error, Result};
use jiff::{Timestamp, tz::TimeZone};

use super::output;
use crate::{domain::clock::Clock, policy::calendar::PastTime};

pub fn start_of(time: &PastTime, zone: &TimeZone) -> Result<Timestamp> {
    time.start(Clock::System.now(), zone).map_err(Error::msg)
}

pub fn end_of(time: &PastTime, zone: &TimeZone) -> Result<Timestamp> {
    time.end(Clock::System.now(), zone).map_err(Error::msg)
}

pub fn date_and_time(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time)
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

pub fn time_of_day(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%H:%M:%S").to_string()
}

/// The system's zone stands in for a name that is missing or unknown.
pub fn zone_named(name: Option<String>) -> TimeZone {
    let zone = name.and_then(|name| TimeZone::get(&name).ok());
    zone.unwrap_or_else(TimeZone::system)
}

pub fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("the system's zone")
}

/// This goes to stderr, so that stdout holds only the entries.
pub fn note_zone(zone: &TimeZone) {
    output::note(&format!("Times are in {}.", zone_name(zone)));
}
