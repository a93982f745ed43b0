//! Decides whether a scope allows a call that an assert forbids. No server is asked, so a glob is
//! taken to grant every tool that it could match.

use crate::{
    config::desired::Scope,
    domain::names::{is_glob, matches_pattern},
    policy::scope::Policy,
};

/// The lists in an assert's `never` that forbid calls.
#[derive(Clone, Copy)]
pub enum BanList {
    Tools,
    Unapproved,
    Unpinned,
}

impl BanList {
    pub fn key_name(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Unapproved => "unapproved",
            Self::Unpinned => "unpinned",
        }
    }

    /// How an item of the list is written.
    pub fn item_form(self) -> &'static str {
        match self {
            Self::Tools | Self::Unapproved => "skill:tool",
            Self::Unpinned => "skill:tool:argument",
        }
    }
}

/// One item of a [`BanList`]. The skill and the tool may be globs.
pub struct Ban<'a> {
    pub skill: &'a str,
    tool: &'a str,
    forbids: Forbids<'a>,
}

enum Forbids<'a> {
    AnyCall,
    CallWithoutApproval,
    ChoiceOfArgument(&'a str),
}

impl<'a> Ban<'a> {
    pub fn parse(list: BanList, item: &'a str) -> Option<Self> {
        let parts: Vec<_> = item.split(':').collect();
        let is_valid = |part: &&str| !part.is_empty() && glob::Pattern::new(part).is_ok();
        if !parts.iter().all(is_valid) {
            return None;
        }
        let [skill, tool, ref rest @ ..] = parts[..] else {
            return None;
        };
        let forbids = match (list, rest) {
            (BanList::Tools, []) => Forbids::AnyCall,
            (BanList::Unapproved, []) => Forbids::CallWithoutApproval,
            (BanList::Unpinned, [argument]) if !is_glob(argument) => {
                Forbids::ChoiceOfArgument(argument)
            }
            _ => return None,
        };
        Some(Self {
            skill,
            tool,
            forbids,
        })
    }

    /// Describes each forbidden call that `scope` allows.
    pub fn forbidden_calls(&self, scope: &Scope) -> Vec<String> {
        let mut calls = Vec::new();
        if !matches_pattern(self.skill, &scope.skill) {
            return calls;
        }
        for granted in granted_tools(&scope.policy) {
            if !may_overlap(granted, self.tool) {
                continue;
            }
            // If either side names one tool, the rules for that tool count. If both are globs,
            // only the pins of the whole scope do.
            let tool = if is_glob(granted) && !is_glob(self.tool) {
                self.tool
            } else {
                granted
            };
            if self.is_broken_by(&scope.policy, tool) {
                calls.push(self.describe_call(&scope.skill, tool));
            }
        }
        calls
    }

    fn is_broken_by(&self, policy: &Policy, tool: &str) -> bool {
        if policy.reserved.iter().any(|reserved| reserved == tool) {
            return false;
        }
        match self.forbids {
            Forbids::AnyCall => true,
            Forbids::CallWithoutApproval => {
                !policy.rules.get(tool).is_some_and(|rule| rule.approve)
            }
            Forbids::ChoiceOfArgument(argument) => {
                !is_pinned(policy, tool, argument) && is_allowed(policy, tool, argument)
            }
        }
    }

    fn describe_call(&self, skill: &str, tool: &str) -> String {
        let call = format!("`{skill}:{tool}`");
        match self.forbids {
            Forbids::AnyCall => call,
            Forbids::CallWithoutApproval => format!("{call} without approval"),
            Forbids::ChoiceOfArgument(argument) => format!("{call} with any `{argument}`"),
        }
    }
}

/// The tools and globs that a scope grants. With a ceiling, the exact tools are known.
fn granted_tools(policy: &Policy) -> Vec<&String> {
    match &policy.ceiling {
        Some(ceiling) => ceiling
            .keys()
            .filter(|tool| policy.allows_tool(tool))
            .collect(),
        None => policy.tools.iter().collect(),
    }
}

/// Whether a pin fixes the whole of `argument`, which is a dotted path.
fn is_pinned(policy: &Policy, tool: &str, argument: &str) -> bool {
    policy.pins_of(tool).0.keys().any(|path| {
        // A pin on a name with a dot in it only looks like a pin on a nested argument.
        let has_dot_in_name = path.iter().any(|part| part.contains('.'));
        !has_dot_in_name && contains_path(&path.join("."), argument)
    })
}

/// Whether each `args` list that applies lets the caller give at least a part of `argument`.
fn is_allowed(policy: &Policy, tool: &str, argument: &str) -> bool {
    let overlaps =
        |allowed: &String| contains_path(allowed, argument) || contains_path(argument, allowed);
    let mut lists = policy.allow_lists_of(tool).into_iter();
    lists.all(|list| list.iter().any(overlaps))
}

/// Whether the dotted path `inner` is `outer` itself, or leads into it.
fn contains_path(outer: &str, inner: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether some name may match both patterns. Two globs are only known not to overlap if they start
/// or end with different text.
fn may_overlap(left: &str, right: &str) -> bool {
    if !is_glob(right) {
        return matches_pattern(left, right);
    }
    if !is_glob(left) {
        return matches_pattern(right, left);
    }
    let left_start = literal_start(left);
    let right_start = literal_start(right);
    let left_end = literal_end(left);
    let right_end = literal_end(right);
    let starts_agree = left_start.starts_with(right_start) || right_start.starts_with(left_start);
    let ends_agree = left_end.ends_with(right_end) || right_end.ends_with(left_end);
    starts_agree && ends_agree
}

/// The text before a glob's first wildcard.
fn literal_start(glob: &str) -> &str {
    glob.split(['*', '?', '[']).next().unwrap_or_default()
}

/// The text after a glob's last wildcard.
fn literal_end(glob: &str) -> &str {
    glob.rsplit(['*', '?', ']']).next().unwrap_or_default()
}
