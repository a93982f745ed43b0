//! Checks the keys of a scope, and the ceiling that its skill sets.

use super::{
    oauth,
    skill_checks::{
        check_header_names, check_variable_names, refuse_secrets_in_sandbox, warn_of_tildes,
    },
};
use crate::{
    config::{
        key,
        problem::Problems,
        suggest::did_you_mean,
        types::{Place, Scope, Skill},
    },
    domain::names::{is_glob, matches_pattern},
    policy::{
        pin::{self, PinTable, Pins},
        scope::{Ceiling, Policy},
    },
};

/// Checks all that can be checked without the skill.
pub fn check_scope(name: &str, scope: &Scope, problems: &mut Problems) {
    if scope.tools.is_empty() && scope.resources.is_empty() && scope.prompts.is_empty() {
        problems
            .warn(&["scopes", name], "this scope grants nothing")
            .fix("list its `tools`");
    }
    check_globs(&["scopes", name, "tools"], &scope.tools, problems);
    check_globs(&["scopes", name, "resources"], &scope.resources, problems);
    check_globs(&["scopes", name, "prompts"], &scope.prompts, problems);
    check_pins(&["scopes", name, "pin"], &scope.pin, problems);
    for (tool, rule) in &scope.rules {
        check_pins(&["scopes", name, "rules", tool, "pin"], &rule.pin, problems);
        check_rule_name(name, scope, tool, problems);
    }
}

/// Checks the pins in a skill's `tools`.
pub fn check_ceiling_pins(name: &str, skill: &Skill, problems: &mut Problems) {
    for (tool, ceiling) in skill.tools.iter().flatten() {
        let key = ["skills", name, "tools", tool, "pin"];
        check_pins(&key, &ceiling.pin, problems);
    }
}

/// Checks that a scope grants only what its skill allows.
pub fn check_against_skill(name: &str, policy: &Policy, problems: &mut Problems) {
    check_granted_tools(name, policy, problems);
    for (tool, ceiling) in policy.ceiling.iter().flatten() {
        if policy.allows_tool(tool) {
            check_required_pins(name, policy, tool, ceiling, problems);
            warn_of_overridden_pins(name, policy, tool, ceiling, problems);
        }
    }
}

/// Checks the variables and headers of a scope that has its own server.
pub fn check_overrides(name: &str, scope: &Scope, skill: &Skill, problems: &mut Problems) {
    let table = ["scopes", name];
    check_variable_names(&table, &scope.env, problems);
    warn_of_tildes(&table, &[], &scope.env, problems);
    check_header_names(&table, &scope.headers, problems);
    if let Some(keys) = &scope.oauth {
        oauth::check(&table, keys, &scope.headers, skill, problems);
    }
    if skill.place() == Place::Sandbox {
        refuse_secrets_in_sandbox(&table, &scope.env, problems);
    }
    // With the wrong one of the two tables, the scope would use the skill's own account, which is
    // the opposite of what was meant.
    let message = "this would not reach the server";
    if skill.url.is_some() && !scope.env.is_empty() {
        problems
            .error(&["scopes", name, "env"], message)
            .fix("use `headers`");
    }
    if skill.url.is_none() && !scope.headers.is_empty() {
        problems
            .error(&["scopes", name, "headers"], message)
            .fix("use `env`");
    }
}

fn check_globs(list_key: &[&str], patterns: &[String], problems: &mut Problems) {
    for (index, pattern) in patterns.iter().enumerate() {
        if let Err(error) = glob::Pattern::new(pattern) {
            let key = key::join(list_key, &[&index.to_string()]);
            problems
                .error(&key, format!("invalid glob: {}", error.msg))
                .fix("write one such as \"get_*\"");
        }
    }
}

fn check_pins(table_key: &[&str], table: &PinTable, problems: &mut Problems) {
    for (path, value) in Pins::new(table).0 {
        if pin::is_empty(&value) {
            let key = [key::of(table_key), path].concat();
            let message = "the pin is empty, which servers read as \"everything\"";
            problems.error(&key, message).fix("give it a value");
        }
    }
}

fn check_rule_name(name: &str, scope: &Scope, tool: &str, problems: &mut Problems) {
    if !is_glob(tool)
        && scope
            .tools
            .iter()
            .any(|pattern| matches_pattern(pattern, tool))
    {
        return;
    }
    let patterns = scope.tools.iter().map(String::as_str);
    let fix = did_you_mean(tool, patterns.filter(|pattern| !is_glob(pattern)))
        .unwrap_or_else(|| "a rule names one tool that `tools` covers".into());
    let key = ["scopes", name, "rules", tool];
    problems
        .error(&key, "the scope grants no tool of this name")
        .fix(fix)
        .point_at_name();
}

fn check_granted_tools(name: &str, policy: &Policy, problems: &mut Problems) {
    for (index, pattern) in policy.tools.iter().enumerate() {
        let key = ["scopes", name, "tools", &index.to_string()];
        if policy.reserved.contains(pattern) {
            let reason =
                "it speaks as the owner of a shared account, or takes messages from the channel";
            problems
                .warn(&key, format!("no scope gets `{pattern}`: {reason}"))
                .fix("remove it");
        } else if let Some(ceiling) = &policy.ceiling
            && !ceiling.keys().any(|tool| matches_pattern(pattern, tool))
        {
            let allowed: Vec<_> = ceiling.keys().map(String::as_str).collect();
            let fix = did_you_mean(pattern, allowed.iter().copied())
                .unwrap_or_else(|| format!("the ceiling has [{}]", allowed.join(", ")));
            problems
                .error(&key, format!("`{pattern}` is outside the skill's ceiling"))
                .fix(fix);
        }
    }
}

fn check_required_pins(
    name: &str,
    policy: &Policy,
    tool: &str,
    ceiling: &Ceiling,
    problems: &mut Problems,
) {
    let pins = policy.pins_of(tool);
    for argument in &ceiling.scoped {
        if !pins.has(argument) {
            let message = format!("the skill's ceiling needs `{argument}` pinned for `{tool}`");
            problems
                .error(&["scopes", name, "tools"], message)
                .fix(format!("add `pin.{argument} = \"VALUE\"`"));
        }
    }
}

/// A pin in the ceiling wins over one in the scope's rule.
fn warn_of_overridden_pins(
    name: &str,
    policy: &Policy,
    tool: &str,
    ceiling: &Ceiling,
    problems: &mut Problems,
) {
    let Some(rule) = policy.rules.get(tool) else {
        return;
    };
    let rule_pins = Pins::new(&rule.pin).0;
    for (path, ceiling_value) in Pins::new(&ceiling.pin).0 {
        if rule_pins
            .get(&path)
            .is_some_and(|value| *value != ceiling_value)
        {
            let key = [key::of(&["scopes", name, "rules", tool, "pin"]), path].concat();
            let message = format!("the skill's ceiling pins this to {ceiling_value}");
            problems.warn(&key, message).fix("remove it");
        }
    }
}
