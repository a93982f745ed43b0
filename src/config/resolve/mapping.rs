//! Checks a skill's filters and regular expressions: `inbound`, `outbound` and `fatal_lines`.

use std::{collections::HashMap, time::Duration};

use regex::Regex;

use super::values::is_blank;
use crate::{
    config::{
        key::{self, Key},
        problem::Problems,
        types::{Call, Inbound, Lookup, Outbound, Skill, Span},
    },
    policy::jq::{Filter, check_regexes, vars},
};

const MIN_INTERVAL: Duration = Duration::from_millis(50);

/// The names of the variables that a filter may use.
type Variables = &'static [&'static str];

/// Remembers whether each filter compiles, because skills from one preset have the same filters.
#[derive(Default)]
pub struct FilterCache {
    errors: HashMap<(String, Variables), Option<String>>,
}

impl FilterCache {
    fn compile_error(&mut self, code: &str, variables: Variables) -> Option<String> {
        let entry = self.errors.entry((code.into(), variables));
        let error = entry.or_insert_with(|| Filter::compile(code, variables).err());
        error.clone()
    }
}

pub fn check_mappings(
    name: &str,
    skill: &Skill,
    filter_cache: &mut FilterCache,
    problems: &mut Problems,
) {
    let mut checker = Checker {
        skill_name: name,
        filter_cache,
        problems,
    };
    for (line_name, line) in &skill.fatal_lines {
        let table = &["fatal_lines", line_name];
        checker.check_regex(table, "pattern", &line.pattern);
        if is_blank(&line.advice) {
            checker.report_missing(table, "advice", "\"THE CAUSE AND THE FIX\"");
        }
    }
    if let Some(inbound) = &skill.inbound {
        checker.check_inbound(inbound);
    }
    if let Some(outbound) = &skill.outbound {
        checker.check_outbound(outbound);
    }
}

/// In its methods, `table` is the key of a table within the skill, and `name` is a key in that
/// table.
struct Checker<'a> {
    skill_name: &'a str,
    filter_cache: &'a mut FilterCache,
    problems: &'a mut Problems,
}

impl Checker<'_> {
    fn check_inbound(&mut self, inbound: &Inbound) {
        let table = &["inbound"];
        if inbound.tool.is_some() == inbound.notification.is_some() {
            let message = "messages come from either `tool` or `notification`";
            self.problems
                .error(&self.key(table, "tool"), message)
                .fix("give exactly one");
        }
        self.check_interval(table, inbound.every);
        if inbound.tool.is_none() && inbound.older.is_some() {
            let message = "this has no effect with no `tool` to poll";
            self.problems
                .warn(&self.key(table, "older"), message)
                .fix("remove it");
        }
        self.check_filter(table, "args", &inbound.args, vars::POLL);
        self.check_filter(table, "messages", &inbound.messages, vars::PAGE);
        if let Some(older) = &inbound.older {
            self.check_filter(table, "older", older, vars::PAGE);
        }
        if let Some(empty) = &inbound.empty {
            self.check_regex(table, "empty", empty);
        }
        if let Some(detail) = &inbound.detail {
            self.check_lookup(&["inbound", "detail"], detail, vars::MESSAGE);
        }
        if let Some(download) = &inbound.download {
            self.check_lookup(&["inbound", "download"], download, vars::DOWNLOAD);
        }
        if let Some(Call { tool, args, ok }) = &inbound.ack {
            self.check_call(&["inbound", "ack"], tool, args, ok, vars::MESSAGE);
        }
    }

    fn check_outbound(&mut self, outbound: &Outbound) {
        let Outbound { tool, args, ok, .. } = outbound;
        self.check_call(&["outbound"], tool, args, ok, vars::SEND);
        for (name, route) in &outbound.routes {
            let table = &["outbound", "routes", name];
            self.check_call(table, &route.tool, &route.args, &route.ok, vars::SEND);
            self.check_regex(table, "chat", &route.chat);
        }
        if let Some(Call { tool, args, ok }) = &outbound.file {
            self.check_call(&["outbound", "file"], tool, args, ok, vars::SEND_FILE);
        }
        if let Some(upload) = &outbound.upload {
            let table = &["outbound", "upload"];
            self.check_call(table, &upload.tool, &upload.args, &None, vars::UPLOAD);
            let Call { tool, args, ok } = &upload.send;
            let table = &["outbound", "upload", "send"];
            self.check_call(table, tool, args, ok, vars::SEND_UPLOADED);
        }
        if let Some(Call { tool, args, ok }) = &outbound.image {
            self.check_call(&["outbound", "image"], tool, args, ok, vars::SEND_FILE);
        }
        if outbound.file.is_none() && (outbound.upload.is_some() || outbound.image.is_some()) {
            self.report_missing(&["outbound", "file"], "tool", "\"TOOL\"");
        }
        if let Some(id) = &outbound.id {
            self.check_filter(&["outbound"], "id", id, vars::SEND);
        }
        self.check_progress_calls(outbound);
    }

    fn check_progress_calls(&mut self, outbound: &Outbound) {
        if let Some(Call { tool, args, ok }) = &outbound.seen {
            self.check_call(&["outbound", "seen"], tool, args, ok, vars::SIGN);
        }
        if let Some(typing) = &outbound.typing {
            let table = &["outbound", "typing"];
            self.check_call(table, &typing.tool, &typing.args, &typing.ok, vars::SIGN);
            self.check_interval(table, typing.every);
        }
        if let Some(edit) = &outbound.edit {
            let table = &["outbound", "edit"];
            self.check_call(table, &edit.tool, &edit.args, &edit.ok, vars::EDIT);
            self.check_interval(table, edit.every);
            if outbound.id.is_none() {
                let message = "an edit needs the id of the message that it changes";
                self.problems
                    .error(&self.table_key(table), message)
                    .fix("give `outbound` a filter for it, such as `id = '.id'`");
            }
        }
    }

    fn check_interval(&mut self, table: &[&str], every: Span) {
        if every.0 < MIN_INTERVAL {
            self.problems
                .error(&self.key(table, "every"), "this is too often")
                .fix("write at least \"50ms\"");
        }
    }

    fn check_lookup(&mut self, table: &[&str], lookup: &Lookup, variables: Variables) {
        self.check_call(table, &lookup.tool, &lookup.args, &None, variables);
        if let Some(map) = &lookup.map {
            self.check_filter(table, "map", map, variables);
        }
    }

    fn check_call(
        &mut self,
        table: &[&str],
        tool: &str,
        args: &str,
        ok: &Option<String>,
        variables: Variables,
    ) {
        if is_blank(tool) {
            self.report_missing(table, "tool", "\"NAME\"");
        }
        self.check_filter(table, "args", args, variables);
        if let Some(ok) = ok {
            self.check_filter(table, "ok", ok, variables);
        }
    }

    fn check_filter(&mut self, table: &[&str], name: &str, code: &str, variables: Variables) {
        if is_blank(code) {
            self.report_missing(table, name, "'A JQ FILTER'");
        } else if let Some(error) = self.filter_cache.compile_error(code, variables) {
            self.problems
                .error(&self.key(table, name), format!("invalid jq: {error}"))
                .fix("correct the filter");
        } else if let Err(error) = check_regexes(code) {
            self.problems
                .error(
                    &self.key(table, name),
                    format!("the regular expression {error}"),
                )
                .fix("rewrite it; there is no look-around, back-reference or Unicode class");
        }
    }

    fn check_regex(&mut self, table: &[&str], name: &str, pattern: &str) {
        if is_blank(pattern) {
            self.report_missing(table, name, "'A REGULAR EXPRESSION'");
        } else if let Err(error) = Regex::new(pattern) {
            // The error quotes the pattern over several lines, and ends with the cause.
            let error = error.to_string();
            let last_line = error.lines().last().unwrap_or_default();
            let cause = last_line.trim_start_matches("error: ");
            let message = format!("invalid regular expression: {cause}");
            self.problems
                .error(&self.key(table, name), message)
                .fix("correct it; a backslash makes a bracket or a dot plain");
        }
    }

    fn report_missing(&mut self, table: &[&str], name: &str, example: &str) {
        self.problems
            .missing_key(&self.table_key(table), name, example);
    }

    fn table_key(&self, table: &[&str]) -> Key {
        key::join(&["skills", self.skill_name], table)
    }

    fn key(&self, table: &[&str], name: &str) -> Key {
        key::join(&self.table_key(table), &[name])
    }
}
