//! `[scopes]`.

use std::{collections::BTreeMap, sync::Arc};

use super::Resolver;
use crate::{
    config::{
        desired::{Scope, Server, Skill},
        key,
        problem::did_you_mean,
        types,
    },
    domain::names::{BridgeId, Name, fits, is_glob},
    policy::{
        pin::{
            PinTable, Pins, {self},
        },
        scope::{Ceiling, Policy},
    },
};

pub type Scopes = BTreeMap<Name, Arc<Scope>>;

impl Resolver<'_> {
    pub(super) fn scopes(&mut self, skills: &BTreeMap<Name, Skill>) -> Scopes {
        for (name, skill) in skills {
            for (tool, ceiling) in skill.keys.tools.iter().flatten() {
                self.check_pins(&["skills", name, "tools", tool, "pin"], &ceiling.pin);
            }
        }
        let enabled = self.config.scopes.iter().filter(|(_, keys)| keys.enable);
        enabled
            .filter_map(|(name, keys)| Some((name.clone(), self.scope(name, keys, skills)?.into())))
            .collect()
    }

    fn scope(
        &mut self,
        name: &str,
        keys: &types::Scope,
        skills: &BTreeMap<Name, Skill>,
    ) -> Option<Scope> {
        self.check_terms(name, keys);
        let Some(skill_name) = &keys.skill else {
            self.problems
                .missing(&["scopes", name], "skill", "\"NAME\"");
            return None;
        };
        let Some(skill) = skills.get(skill_name) else {
            self.report_absent_skill(&["scopes", name, "skill"], skill_name);
            return None;
        };
        let sends = skill
            .keys
            .outbound
            .iter()
            .filter(|_| skill.keys.shared_account)
            .flat_map(|out| out.tools());
        let consumes = skill
            .keys
            .inbound
            .iter()
            .filter(|inbound| inbound.consumes)
            .flat_map(|inbound| &inbound.tool);
        let policy = Policy {
            tools: keys.tools.clone(),
            pin: keys.pin.clone(),
            rules: keys.rules.clone(),
            ceiling: skill.keys.tools.clone(),
            reserved: sends.chain(consumes).cloned().collect(),
        };
        self.check_tools(name, &policy);
        for (tool, ceiling) in policy
            .ceiling
            .iter()
            .flatten()
            .filter(|(tool, _)| policy.reaches(tool))
        {
            self.check_ceiling(name, &policy, tool, ceiling);
        }
        let (bridge, server) = match keys.env.is_empty() && keys.headers.is_empty() {
            true => (BridgeId::of_skill(skill_name), skill.server.clone()),
            false => (
                BridgeId::of_scope(skill_name, name),
                self.own_server(name, keys, skill_name, &skill.keys).into(),
            ),
        };
        Some(Scope {
            skill: skill_name.clone(),
            bridge,
            server,
            description: keys.description.clone(),
            policy,
            resources: keys.resources.clone(),
            prompts: keys.prompts.clone(),
        })
    }

    /// A skill that is switched off takes what uses it along; one that was never declared is a typo.
    pub(super) fn report_absent_skill(&mut self, key: &[impl AsRef<str>], skill: &str) {
        if self.config.skills.contains_key(skill) {
            self.problems.warn(
                key,
                format!("this has no effect while the skill `{skill}` is switched off"),
            );
        } else {
            self.problems
                .dangling(key, "skill", skill, self.config.skills.keys());
        }
    }

    fn own_server(
        &mut self,
        name: &str,
        keys: &types::Scope,
        skill_name: &str,
        skill: &types::Skill,
    ) -> Server {
        self.check_names(&key::of(&["scopes", name]), &keys.env, &keys.headers);
        self.check_place(&["scopes", name], skill.place, &keys.env);
        // The scope would act as the skill's own account, which is the opposite of what was meant.
        let (unused, table, other) = if skill.url.is_some() {
            (&keys.env, "env", "headers")
        } else {
            (&keys.headers, "headers", "env")
        };
        if !unused.is_empty() {
            self.problems
                .error(&["scopes", name, table], "this would not reach the server")
                .fix(format!("use `{other}`"));
        }
        let mut own = types::Skill {
            inbound: None,
            ..skill.clone()
        };
        own.env.extend(keys.env.clone());
        own.headers.retain(|name, _| {
            !keys
                .headers
                .keys()
                .any(|over| over.eq_ignore_ascii_case(name))
        });
        own.headers.extend(keys.headers.clone());
        self.server(skill_name, &own, &self.state_dir.join("scopes").join(name))
    }

    /// What can be checked without the skill.
    fn check_terms(&mut self, name: &str, keys: &types::Scope) {
        let lists = [
            ("tools", &keys.tools),
            ("resources", &keys.resources),
            ("prompts", &keys.prompts),
        ];
        if lists.iter().all(|(_, list)| list.is_empty()) {
            self.problems
                .warn(&["scopes", name], "this scope grants nothing")
                .fix("list its `tools`");
        }
        for (list, patterns) in lists {
            for (at, pattern) in patterns.iter().enumerate() {
                if let Err(error) = glob::Pattern::new(pattern) {
                    let key = ["scopes", name, list, &at.to_string()];
                    self.problems
                        .error(&key, format!("invalid glob: {}", error.msg))
                        .fix("write one such as \"get_*\"");
                }
            }
        }
        self.check_pins(&["scopes", name, "pin"], &keys.pin);
        for (tool, rule) in &keys.rules {
            self.check_pins(&["scopes", name, "rules", tool, "pin"], &rule.pin);
            if is_glob(tool) || !keys.tools.iter().any(|pattern| fits(pattern, tool)) {
                let near = did_you_mean(
                    tool,
                    keys.tools
                        .iter()
                        .map(String::as_str)
                        .filter(|name| !is_glob(name)),
                );
                let problem = self.problems.error(
                    &["scopes", name, "rules", tool],
                    "the scope grants no tool of this name",
                );
                problem
                    .fix(near.unwrap_or_else(|| "a rule names one tool that `tools` covers".into()))
                    .in_name = true;
            }
        }
    }

    fn check_pins(&mut self, at: &[&str], table: &PinTable) {
        for (path, _) in Pins::new(table)
            .0
            .iter()
            .filter(|(_, value)| pin::is_empty(value))
        {
            self.problems
                .error(
                    &[key::of(at), path.clone()].concat(),
                    "the pin is empty, which servers read as \"everything\"",
                )
                .fix("give it a value");
        }
    }

    fn check_tools(&mut self, name: &str, policy: &Policy) {
        for (at, pattern) in policy.tools.iter().enumerate() {
            let key = ["scopes", name, "tools", &at.to_string()];
            if policy.reserved.contains(pattern) {
                let why = "it speaks as the owner of a shared account, or takes messages from the channel";
                self.problems
                    .warn(&key, format!("no scope gets `{pattern}`: {why}"))
                    .fix("remove it");
            } else if let Some(ceiling) = &policy.ceiling
                && !ceiling.keys().any(|tool| fits(pattern, tool))
            {
                let tools: Vec<_> = ceiling.keys().map(String::as_str).collect();
                let fix = did_you_mean(pattern, tools.clone())
                    .unwrap_or(format!("the ceiling has [{}]", tools.join(", ")));
                self.problems
                    .error(&key, format!("`{pattern}` is outside the skill's ceiling"))
                    .fix(fix);
            }
        }
    }

    fn check_ceiling(&mut self, name: &str, policy: &Policy, tool: &str, ceiling: &Ceiling) {
        let pins = policy.pins_of(tool);
        for free in ceiling.scoped.iter().filter(|argument| !pins.has(argument)) {
            self.problems
                .error(
                    &["scopes", name, "tools"],
                    format!("the skill's ceiling needs `{free}` pinned for `{tool}`"),
                )
                .fix(format!("add `pin.{free} = \"VALUE\"`"));
        }
        let own = policy
            .rules
            .get(tool)
            .map(|rule| Pins::new(&rule.pin).0)
            .unwrap_or_default();
        for (path, fixed) in Pins::new(&ceiling.pin).0 {
            if own.get(&path).is_some_and(|value| *value != fixed) {
                let key = [key::of(&["scopes", name, "rules", tool, "pin"]), path].concat();
                self.problems
                    .warn(&key, format!("the skill's ceiling pins this to {fixed}"))
                    .fix("remove it");
            }
        }
    }
}
