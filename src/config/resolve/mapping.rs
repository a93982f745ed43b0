//! Checks a skill's `inbound` and `outbound`.

use std::{collections::HashMap, time::Duration};

use crate::{
    config::{
        key,
        problem::Problems,
        types::{Call, Inbound, Lookup, Outbound, Skill},
    },
    policy::jq::{Filter, vars},
};

type Vars = &'static [&'static str];

/// Remembers each filter's verdict, since skills from one preset have the same ones.
#[derive(Default)]
pub struct Mappings(HashMap<(String, Vars), Option<String>>);

struct Check<'a> {
    skill: &'a str,
    verdicts: &'a mut Mappings,
    problems: &'a mut Problems,
}

impl Mappings {
    pub fn check(&mut self, skill: &str, keys: &Skill, problems: &mut Problems) {
        let mut check = Check {
            skill,
            verdicts: self,
            problems,
        };
        if let Some(inbound) = &keys.inbound {
            check.inbound(inbound);
        }
        if let Some(outbound) = &keys.outbound {
            check.outbound(outbound);
        }
    }
}

impl Check<'_> {
    fn key(&self, table: &[&str], name: &str) -> key::Key {
        key::of(&[&["skills", self.skill], table, &[name]].concat())
    }

    fn inbound(&mut self, inbound: &Inbound) {
        let at = &["inbound"];
        if inbound.tool.is_some() == inbound.notification.is_some() {
            let key = self.key(at, "tool");
            self.problems
                .error(&key, "messages come from either `tool` or `notification`")
                .fix("give exactly one");
        }
        if inbound.every.0 < Duration::from_millis(50) {
            self.problems
                .error(&self.key(at, "every"), "this is too often")
                .fix("write at least \"50ms\"");
        }
        if inbound.tool.is_none() && inbound.older.is_some() {
            self.problems
                .warn(
                    &self.key(at, "older"),
                    "this has no effect with no `tool` to poll",
                )
                .fix("remove it");
        }
        self.filter(at, "args", Some(&inbound.args), vars::POLL);
        self.filter(at, "messages", Some(&inbound.messages), vars::PAGE);
        self.filter(at, "older", inbound.older.as_ref(), vars::PAGE);
        self.regex(at, "empty", inbound.empty.as_ref());
        for (name, lookup, vars) in [
            ("detail", &inbound.detail, vars::MESSAGE),
            ("download", &inbound.download, vars::DOWNLOAD),
        ] {
            if let Some(Lookup {
                tool, args, map, ..
            }) = lookup
            {
                self.call(&["inbound", name], tool, args, ("map", map), vars);
            }
        }
        if let Some(Call { tool, args, ok }) = &inbound.ack {
            self.call(&["inbound", "ack"], tool, args, ("ok", ok), vars::MESSAGE);
        }
    }

    fn outbound(&mut self, outbound: &Outbound) {
        self.call(
            &["outbound"],
            &outbound.tool,
            &outbound.args,
            ("ok", &outbound.ok),
            vars::SEND,
        );
        for (name, route) in &outbound.routes {
            let at = &["outbound", "routes", name];
            self.call(at, &route.tool, &route.args, ("ok", &route.ok), vars::SEND);
            self.regex(at, "chat", Some(&route.chat));
        }
        if let Some(Call { tool, args, ok }) = &outbound.file {
            self.call(
                &["outbound", "file"],
                tool,
                args,
                ("ok", ok),
                vars::SEND_FILE,
            );
        }
    }

    fn call(
        &mut self,
        at: &[&str],
        tool: &str,
        args: &String,
        (name, then): (&str, &Option<String>),
        vars: Vars,
    ) {
        self.present(at, "tool", tool, "\"NAME\"");
        self.filter(at, "args", Some(args), vars);
        self.filter(at, name, then.as_ref(), vars);
    }

    fn present(&mut self, at: &[&str], name: &str, text: &str, example: &str) -> bool {
        if text.trim().is_empty() {
            self.problems
                .missing(&[&["skills", self.skill], at].concat(), name, example);
        }
        !text.trim().is_empty()
    }

    fn filter(&mut self, at: &[&str], name: &str, code: Option<&String>, vars: Vars) {
        let Some(code) = code.filter(|code| self.present(at, name, code, "'A JQ FILTER'")) else {
            return;
        };
        let verdict = self
            .verdicts
            .0
            .entry((code.clone(), vars))
            .or_insert_with(|| Filter::compile(code, vars).err());
        if let Some(why) = verdict.clone() {
            self.problems
                .error(&self.key(at, name), format!("invalid jq: {why}"))
                .fix("correct the filter");
        }
    }

    fn regex(&mut self, at: &[&str], name: &str, pattern: Option<&String>) {
        let pattern =
            pattern.filter(|pattern| self.present(at, name, pattern, "'A REGULAR EXPRESSION'"));
        if let Some(Err(error)) = pattern.map(|pattern| regex::Regex::new(pattern)) {
            let error = error.to_string();
            let cause = error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            self.problems
                .error(
                    &self.key(at, name),
                    format!("invalid regular expression: {cause}"),
                )
                .fix("correct it; a backslash makes a bracket or a dot plain");
        }
    }
}
