//! Reads and checks the kinds of value that several tables have.

use jiff::tz::{self, TimeZone};
use url::Url;

use crate::config::{problem::Problems, suggest::did_you_mean, types::Config};

pub fn parse_zone(key: &[&str], name: &str, problems: &mut Problems) -> Option<TimeZone> {
    if let Ok(zone) = TimeZone::get(name)
        && !zone.is_unknown()
    {
        return Some(zone);
    }
    let known: Vec<_> = tz::db().available().map(|zone| zone.to_string()).collect();
    let fix = did_you_mean(name, known.iter().map(String::as_str))
        .unwrap_or_else(|| "write an IANA zone such as \"Europe/Rome\"".into());
    problems
        .error(key, format!("{name:?} is not a time zone"))
        .fix(fix);
    None
}

pub fn parse_url(key: &[&str], text: &str, problems: &mut Problems) -> Option<Url> {
    if let Ok(url) = Url::parse(text)
        && matches!(url.scheme(), "http" | "https")
    {
        return Some(url);
    }
    problems
        .error(key, "this is not a web address")
        .fix("write one that starts with https:// or http://");
    None
}

/// Reports a use of a skill that is not enabled. If the skill is switched off, what uses it is
/// switched off too, which is only a warning. If it was never declared, its name is a typo.
pub fn report_unavailable_skill(
    config: &Config,
    key: &[&str],
    skill: &str,
    problems: &mut Problems,
) {
    if config.skills.contains_key(skill) {
        let message = format!("this has no effect while the skill `{skill}` is switched off");
        problems.warn(key, message);
    } else {
        problems.undeclared(key, "skill", skill, config.skills.keys());
    }
}

/// Warns of a key that only matters to `daemon.listen`, if that is not set.
pub fn warn_if_not_listening(config: &Config, key: &[&str], problems: &mut Problems) {
    if config.daemon.listen.is_none() {
        problems
            .warn(key, "this has no effect with no port open")
            .fix("set `daemon.listen`");
    }
}

pub fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}
