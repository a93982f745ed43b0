//! Durations as people write them.

use std::time::Duration;

use crate::domain::text::clip;

/// A little more than 100 years.
const MAX_SECONDS: u64 = 100 * 366 * 24 * 60 * 60;

const MAX_TEXT_BYTES: usize = 100;
const MAX_DIGITS: usize = 11;

/// How much of the text an error quotes.
const MAX_QUOTED_BYTES: usize = 40;

/// Reads a duration such as "1h 30m", of at most 100 years.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    let quoted = clip(text, MAX_QUOTED_BYTES);
    let too_long = || format!("{quoted:?} is longer than the limit of 100 years");
    if could_overflow(text) {
        return Err(too_long());
    }
    let span = humantime::parse_duration(text)
        .map_err(|error| format!("{quoted:?} is not a duration such as \"30s\": {error}"))?;
    if span.as_secs() > MAX_SECONDS {
        return Err(too_long());
    }
    Ok(span)
}

/// humantime panics when seconds and their fractions overflow together, so it must not be given
/// many numbers or a large one. It allows white space between the digits of one number.
fn could_overflow(text: &str) -> bool {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit() && !c.is_whitespace());
    text.len() > MAX_TEXT_BYTES || numbers.any(|number| number.trim().len() > MAX_DIGITS)
}
