//! `[schedules]`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::{Timestamp, tz::TimeZone};

use super::{Resolver, group::Groups};
use crate::{
    config::{
        desired::Schedule,
        types::{
            Context, {self},
        },
    },
    domain::names::Name,
    policy::calendar::When,
};

/// Each crontab line that was read, and whether it will ever run. Many schedules share a few lines.
type Crons<'a> = HashMap<&'a str, (When, bool)>;

impl<'a> Resolver<'a> {
    pub(super) fn schedules(
        &mut self,
        groups: &Groups,
        zone: &TimeZone,
    ) -> BTreeMap<Name, Arc<Schedule>> {
        let mut crons = Crons::new();
        let enabled = self.config.schedules.iter().filter(|(_, keys)| keys.enable);
        let schedules = enabled.filter_map(|(name, keys)| {
            let own = keys
                .timezone
                .as_ref()
                .and_then(|own| self.zone(&["schedules", name, "timezone"], own));
            let zone = own.unwrap_or_else(|| zone.clone());
            if keys.prompt.trim().is_empty() {
                self.problems
                    .missing(&["schedules", name], "prompt", "\"TEXT\"");
            }
            let (when, group) = (
                self.when(name, keys, &zone, &mut crons),
                self.group_of(name, keys, groups),
            );
            let schedule = Schedule {
                group: group?,
                when: when?,
                zone,
                prompt: keys.prompt.clone(),
                isolated: keys.context == Context::Isolated,
                chat: keys.chat.clone(),
                catch_up: keys.catch_up,
                gate: keys.gate.clone(),
            };
            Some((name.clone(), schedule.into()))
        });
        schedules.collect()
    }

    fn when(
        &mut self,
        name: &str,
        keys: &'a types::Schedule,
        zone: &TimeZone,
        crons: &mut Crons<'a>,
    ) -> Option<When> {
        let (cron, every, at) = (
            keys.cron.as_deref(),
            keys.every.as_deref(),
            keys.at.as_deref(),
        );
        let (key, fix) = match (cron, every, at) {
            (Some(_), None, None) => (
                vec!["schedules", name, "cron"],
                "write one such as \"0 8 * * 1-5\"",
            ),
            (None, Some(_), None) => (
                vec!["schedules", name, "every"],
                "write one such as \"2h\" or \"1h 30m\"",
            ),
            (None, None, Some(_)) => (
                vec!["schedules", name, "at"],
                "write the date, a T and the time",
            ),
            _ => (
                vec!["schedules", name],
                "write one such as `cron = \"0 8 * * *\"`",
            ),
        };
        let known = cron
            .filter(|_| every.or(at).is_none())
            .and_then(|cron| crons.get(cron))
            .cloned();
        let (when, runs) = known.or_else(|| {
            let when = When::parse(cron, every, at, zone)
                .map_err(|why| self.problems.error(&key, why).fix(fix))
                .ok()?;
            let now = Timestamp::now();
            let runs = when.next(now, now, zone).is_some();
            crons.extend(cron.map(|cron| (cron, (when.clone(), runs))));
            Some((when, runs))
        })?;
        if !runs {
            let why = if at.is_some() {
                "this time is in the past"
            } else {
                "this time never comes"
            };
            self.problems
                .warn(&key, why)
                .fix("change it, or remove the schedule");
        }
        Some(when)
    }

    fn group_of(&mut self, name: &str, keys: &types::Schedule, groups: &Groups) -> Option<Name> {
        let Some(named) = &keys.group else {
            self.problems
                .missing(&["schedules", name], "group", "\"NAME\"");
            return None;
        };
        let key = ["schedules", name, "group"];
        // Only a declared group will do: the config must be valid on a machine with no state.
        let Some(declared) = self.config.groups.get(named) else {
            self.problems
                .dangling(&key, "group", named, self.config.groups.keys());
            return None;
        };
        let Some(group) = groups.get(named) else {
            self.problems.warn(
                &key,
                format!("this has no effect while the group `{named}` is switched off"),
            );
            return None;
        };
        self.need_model(group);
        let key = ["schedules", name, "chat"];
        match &keys.chat {
            Some(chat) if !declared.chats.contains(chat) => {
                self.problems
                    .error(&key, format!("this is not a chat of `{named}`"))
                    .fix("name one of its `chats`");
            }
            Some(chat) if !group.chats.contains(chat) => {
                self.report_absent_skill(&key, chat.skill())
            }
            _ => return Some(named.clone()),
        }
        None
    }
}
