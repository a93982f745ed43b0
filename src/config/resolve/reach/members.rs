//! The programs and scopes that share one container, and each text that the config gives them.

use std::path::Path;

use serde_json::{Map, Value};

use crate::{
    config::{
        desired::{Process, Scope, Skill, Text},
        key::{self, Key},
        types::Config,
    },
    domain::names::{BridgeId, Name, ServiceId},
};

pub struct Members<'a> {
    pub name: &'a Name,
    pub skill: &'a Skill,
    pub programs: Vec<Member<'a>>,
    /// The scopes whose calls these programs serve.
    pub scopes: Vec<(&'a Name, &'a Scope)>,
}

/// A program, with the keys that its parts are written at.
pub struct Member<'a> {
    pub process: &'a Process,
    /// The table that has its `command` and `args`.
    pub table: Key,
    pub cwd_key: Key,
    pub variables: Vec<Variable<'a>>,
}

pub struct Variable<'a> {
    pub name: &'a str,
    pub value: &'a Text,
    pub key: Key,
}

/// A string in the config.
pub struct Written<'a> {
    pub text: &'a str,
    pub key: Key,
}

impl<'a> Members<'a> {
    /// The skill's own server, its services and its setup step.
    pub fn of_skill(config: &Config, name: &'a Name, skill: &'a Skill) -> Self {
        let mut members = Self::none(name, skill);
        let table = key::of(&["skills", name]);
        if let Some(process) = skill.server.process() {
            members.add_program(process, table.clone(), None);
        }
        let keys = &config.skills[name];
        let services = keys.services.iter().map(|(service, helper)| {
            let process = skill.services.get(&ServiceId::new(name, service));
            let table = key::join(&table, &["services", service]);
            (process.map(AsRef::as_ref), table, helper)
        });
        let setup = keys.setup.iter();
        let setup =
            setup.map(|helper| (skill.setup.as_ref(), key::join(&table, &["setup"]), helper));
        for (process, table, helper) in services.chain(setup) {
            if let Some(process) = process {
                let overrides = Overrides {
                    table: table.clone(),
                    variables: helper.env.keys().collect(),
                    has_cwd: helper.cwd.is_some(),
                };
                members.add_program(process, table, Some(overrides));
            }
        }
        members
    }

    pub fn none(name: &'a Name, skill: &'a Skill) -> Self {
        Self {
            name,
            skill,
            programs: Vec::new(),
            scopes: Vec::new(),
        }
    }

    /// Adds the server that a scope has of its own.
    pub fn add_server_of(&mut self, config: &Config, name: &Name, scope: &'a Scope) {
        if scope.bridge != BridgeId::of_skill(self.name)
            && let Some(process) = scope.server.process()
        {
            let overrides = Overrides {
                table: key::of(&["scopes", name]),
                variables: config.scopes[name].env.keys().collect(),
                has_cwd: false,
            };
            self.add_program(process, self.key(&[]), Some(overrides));
        }
    }

    fn add_program(&mut self, process: &'a Process, table: Key, overrides: Option<Overrides>) {
        let overrides = overrides.unwrap_or_default();
        let variables = process.env.iter().map(|(name, value)| {
            let key = if overrides.variables.contains(&name) {
                key::join(&overrides.table, &["env", name])
            } else if self.skill.keys.env.contains_key(name) {
                self.key(&["env", name])
            } else {
                self.key(&["pass_env"])
            };
            Variable { name, value, key }
        });
        let cwd_key = if overrides.has_cwd {
            key::join(&overrides.table, &["cwd"])
        } else {
            self.key(&["cwd"])
        };
        let variables = variables.collect();
        self.programs.push(Member {
            process,
            table,
            cwd_key,
            variables,
        });
    }

    /// A key in the skill's table.
    pub fn key(&self, in_skill: &[&str]) -> Key {
        key::join(&["skills", self.name], in_skill)
    }

    pub fn has_main_server(&self) -> bool {
        let server = self.skill.server.process();
        server.is_some_and(|server| self.homes().any(|home| home == server.home))
    }

    pub fn is_channel(&self) -> bool {
        self.skill.channel.is_some() && self.has_main_server()
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable<'a>> {
        self.programs.iter().flat_map(|program| &program.variables)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Variable<'a>> {
        self.variables()
            .filter(|it| matches!(it.value, Text::Secret(_)))
    }

    pub fn homes(&self) -> impl Iterator<Item = &'a Path> {
        self.programs.iter().map(|each| each.process.home.as_path())
    }

    /// Each string that the scopes or the ceiling pin.
    pub fn pins(&self) -> Vec<Written<'a>> {
        let mut found = Vec::new();
        for (name, scope) in &self.scopes {
            let table = ["scopes", name];
            add_strings_of_table(&scope.policy.pin, &key::join(&table, &["pin"]), &mut found);
            for (tool, rule) in &scope.policy.rules {
                let key = key::join(&table, &["rules", tool, "pin"]);
                add_strings_of_table(&rule.pin, &key, &mut found);
            }
            for (tool, ceiling) in self.skill.keys.tools.iter().flatten() {
                if scope.policy.allows_tool(tool) {
                    let key = self.key(&["tools", tool, "pin"]);
                    add_strings_of_table(&ceiling.pin, &key, &mut found);
                }
            }
        }
        found
    }

    /// Each string in `vars`.
    pub fn vars(&self) -> Vec<Written<'a>> {
        let mut found = Vec::new();
        add_strings_of_table(&self.skill.keys.vars, &self.key(&["vars"]), &mut found);
        found
    }
}

impl<'a> Member<'a> {
    pub fn args(&self) -> impl Iterator<Item = Written<'a>> {
        let args = self.process.args.iter().enumerate();
        args.map(|(index, text)| Written {
            text,
            key: key::join(&self.table, &["args", &index.to_string()]),
        })
    }
}

/// What a service, a setup step or a scope writes over the skill's keys.
#[derive(Default)]
struct Overrides<'a> {
    table: Key,
    variables: Vec<&'a String>,
    has_cwd: bool,
}

fn add_strings_of_table<'a>(
    table: &'a Map<String, Value>,
    key: &Key,
    found: &mut Vec<Written<'a>>,
) {
    for (name, value) in table {
        add_strings(value, key::join(key, &[name]), found);
    }
}

fn add_strings<'a>(value: &'a Value, key: Key, found: &mut Vec<Written<'a>>) {
    match value {
        Value::String(text) => found.push(Written { text, key }),
        Value::Object(table) => add_strings_of_table(table, &key, found),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                add_strings(item, key::join(&key, &[&index.to_string()]), found);
            }
        }
        _ => {}
    }
}
