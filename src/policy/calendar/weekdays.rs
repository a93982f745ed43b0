//! The weekday field of a crontab line, in which both 0 and 7 are Sunday.

use std::ops::RangeInclusive;

const NAMES: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

const FIRST_SUNDAY: usize = 0;
const SATURDAY: usize = 6;
const LAST_SUNDAY: usize = 7;

/// Rewrites a weekday field in lower case as a list of names: `1-5/2` becomes `mon,wed,fri`.
pub fn to_names(field: &str) -> Option<String> {
    let mut names = Vec::new();
    for item in field.split(',') {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok()?)),
            None => (item, None),
        };
        let days = parse_range(range, step)?;
        if days.is_empty() || step == Some(0) {
            return None;
        }
        for day in days.step_by(step.unwrap_or(1)) {
            names.push(NAMES[day % NAMES.len()]);
        }
    }
    Some(names.join(","))
}

fn parse_range(text: &str, step: Option<usize>) -> Option<RangeInclusive<usize>> {
    if text == "*" {
        return Some(FIRST_SUNDAY..=SATURDAY);
    }
    let Some((first, last)) = text.split_once('-') else {
        // A single day with a step, such as `1/2`, goes on to the end of the week.
        let first = parse_day(text)?;
        let last = if step.is_some() { LAST_SUNDAY } else { first };
        return Some(first..=last);
    };
    let first = parse_day(first)?;
    let last = parse_day(last)?;
    // A range such as `fri-sun` ends on the Sunday that follows.
    if last == FIRST_SUNDAY && first != FIRST_SUNDAY {
        return Some(first..=LAST_SUNDAY);
    }
    Some(first..=last)
}

/// Reads a day such as `1`, `mon` or `monday`.
fn parse_day(text: &str) -> Option<usize> {
    let is_named = |name: &&str| text == *name || (text.starts_with(name) && text.ends_with("day"));
    if let Some(day) = NAMES.iter().position(is_named) {
        return Some(day);
    }
    text.parse().ok().filter(|day| *day <= LAST_SUNDAY)
}
