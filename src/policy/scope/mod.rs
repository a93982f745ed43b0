//! Which of a server's tools a scope grants, and on what terms.

mod arguments;
pub mod prompts;
mod schema;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::arguments::Shape;
use crate::{
    domain::names::fits,
    policy::pin::{
        PinTable, Pins, {self},
    },
};

/// The most that any scope may grant of one tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceiling {
    /// Arguments that every scope must pin. Write a nested one as "params.chat_id".
    pub scoped: Vec<String>,
    /// The only arguments that a caller may send. Default: all that the tool declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// Pins that no scope can override.
    pub pin: PinTable,
}

/// A scope's terms for one tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    /// The only arguments that a caller may send. Write a nested one as "params.text".
    /// Default: all that the tool declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// Pins for this tool, over the scope's.
    pub pin: PinTable,
    /// Each call waits until an admin approves it.
    pub approve: bool,
}

/// All that the config says about what one scope may call.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    /// Names and globs.
    pub tools: Vec<String>,
    pub pin: PinTable,
    pub rules: BTreeMap<String, Rule>,
    /// The skill's ceiling, if it has one.
    pub ceiling: Option<BTreeMap<String, Ceiling>>,
    /// Tools that no scope gets: on a shared account those that send, and a poll that consumes messages.
    pub reserved: Vec<String>,
}

/// A tool as the lock file records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Locked {
    pub description: Value,
    pub schema: Value,
}

/// One server's locked tools, by name.
pub type LockedTools = BTreeMap<String, Locked>;

/// A scope held against a server's real tools.
#[derive(Debug, Default)]
pub struct Grants {
    pub tools: IndexMap<String, Grant>,
    /// A typo has closed the whole scope, its resources and prompts too.
    pub closed: bool,
    /// What is withheld although the config asks for it, and why.
    pub problems: Vec<String>,
    /// Tools that a glob matched, but that take none of the scope's pins.
    pub unpinned: Vec<String>,
}

#[derive(Debug)]
pub struct Grant {
    /// The tool as callers see it, without the arguments that they cannot send.
    pub shown: Value,
    pub approve: bool,
    shape: Shape,
}

/// The names of the arguments that a tool's schema declares.
pub fn declared_arguments(input: &Value) -> impl Iterator<Item = &String> {
    schema::properties(input, &[input]).into_keys()
}

impl Locked {
    pub fn of(tool: &Value) -> Self {
        Self {
            description: tool["description"].clone(),
            schema: tool["inputSchema"].clone(),
        }
    }
}

impl Grant {
    /// The arguments to send, as one line of JSON, or why the call is refused.
    pub fn rebuild(&self, arguments: Option<&str>, chat: Option<&str>) -> Result<String, String> {
        self.shape.rebuild(arguments, chat)
    }
}

impl Policy {
    /// Whether the config alone lets the scope reach a tool of this name.
    pub fn reaches(&self, tool: &str) -> bool {
        self.tools.iter().any(|pattern| fits(pattern, tool))
            && self
                .ceiling
                .as_ref()
                .is_none_or(|ceiling| ceiling.contains_key(tool))
            && !self.reserved.iter().any(|name| name == tool)
    }

    pub fn ceiling_of(&self, tool: &str) -> Option<&Ceiling> {
        self.ceiling.as_ref()?.get(tool)
    }

    /// The pins for a tool, if it takes them all: the scope's, then its rule's, then the ceiling's.
    pub fn pins_of(&self, tool: &str) -> Pins {
        let tables = [
            Some(&self.pin),
            self.rules.get(tool).map(|r| &r.pin),
            self.ceiling_of(tool).map(|c| &c.pin),
        ];
        Pins(
            tables
                .into_iter()
                .flatten()
                .flat_map(|table| Pins::new(table).0)
                .collect(),
        )
    }

    /// Holds the scope against `tools`, a server's list. With a `lock`, a tool must match it.
    pub fn grant(&self, tools: &[Value], lock: Option<&LockedTools>) -> Grants {
        let mut grants = Grants::default();
        let named = tools
            .iter()
            .filter_map(|tool| Some((tool["name"].as_str()?, tool)));
        let reached: IndexMap<_, _> = named.filter(|(name, _)| self.reaches(name)).collect();
        // The pins of a scope with only prompts are held against those, when one is asked for.
        if let Some(typo) = self
            .pin_that_nothing_takes(&reached)
            .filter(|_| !self.tools.is_empty())
        {
            grants
                .problems
                .push(format!("the whole scope is withheld: {typo}"));
            grants.closed = true;
            return grants;
        }
        let missing = self
            .tools
            .iter()
            .filter(|pattern| !reached.keys().any(|name| fits(pattern, name)));
        grants.problems.extend(
            missing.map(|pattern| {
                format!("the server has no tool `{pattern}` that the scope may use")
            }),
        );
        for (name, tool) in reached {
            let takes = |path: &Vec<String>| schema::takes(&tool["inputSchema"], path);
            let own = self
                .rules
                .get(name)
                .is_some_and(|rule| !rule.pin.is_empty());
            let pinned = self.pin.is_empty() || own || Pins::new(&self.pin).0.keys().any(takes);
            if !pinned && !self.tools.iter().any(|pattern| pattern == name) {
                grants.unpinned.push(name.into());
                continue;
            }
            match self.grant_one(name, tool, lock) {
                Ok(grant) => drop(grants.tools.insert(name.into(), grant)),
                Err(why) => grants.problems.push(format!("`{name}` is withheld: {why}")),
            }
        }
        grants
    }

    fn pin_that_nothing_takes(&self, reached: &IndexMap<&str, &Value>) -> Option<String> {
        let takes = |tool: &Value, path: &[String]| schema::takes(&tool["inputSchema"], path);
        let loose = Pins::new(&self.pin)
            .0
            .into_keys()
            .find(|path| !reached.values().any(|tool| takes(tool, path)));
        loose
            .map(|path| format!("no granted tool takes the pin `{}`", path.join(".")))
            .or_else(|| {
                self.rules.iter().find_map(|(name, rule)| {
                    // A rule for a misspelt tool would leave the real one without its terms.
                    let Some(tool) = reached.get(name.as_str()) else {
                        let named = self.tools.contains(name);
                        return (!named).then(|| {
                            format!("there is a rule for `{name}`, but no such granted tool")
                        });
                    };
                    let path = Pins::new(&rule.pin)
                        .0
                        .into_keys()
                        .find(|path| !takes(tool, path))?;
                    Some(format!(
                        "`{name}` does not take the pin `{}`",
                        path.join(".")
                    ))
                })
            })
    }

    fn grant_one(
        &self,
        name: &str,
        tool: &Value,
        lock: Option<&LockedTools>,
    ) -> Result<Grant, String> {
        match lock.map(|lock| lock.get(name)) {
            Some(None) => {
                return Err(
                    "it is not in the lock file; review it, then run `nonnaclaw lock`".into(),
                );
            }
            Some(Some(locked)) if *locked != Locked::of(tool) => {
                return Err(
                    "it changed since it was locked; review it, then run `nonnaclaw lock`".into(),
                );
            }
            _ => {}
        }
        let (input, rule, ceiling) = (
            &tool["inputSchema"],
            self.rules.get(name),
            self.ceiling_of(name),
        );
        let (all_pins, mut pins) = (self.pins_of(name), self.pins_of(name));
        pins.0.retain(|path, _| schema::takes(input, path));
        if let Some((path, _)) = pins.0.iter().find(|(_, value)| pin::is_empty(value)) {
            return Err(format!("the pin `{}` is empty", path.join(".")));
        }
        if let Some(ceiling) = ceiling {
            let fixed = Pins::new(&ceiling.pin)
                .0
                .into_keys()
                .map(|path| path.join("."));
            if let Some(free) = ceiling
                .scoped
                .iter()
                .cloned()
                .chain(fixed)
                .find(|path| !pins.has(path))
            {
                return Err(format!(
                    "the skill's ceiling needs `{free}` pinned, but it is not, or the tool has no such argument"
                ));
            }
        }
        let lists = [
            rule.and_then(|r| r.args.as_deref()),
            ceiling.and_then(|c| c.args.as_deref()),
        ];
        let shape = Shape::new(
            input,
            &all_pins,
            &lists.into_iter().flatten().collect::<Vec<_>>(),
        );
        if let Some(path) = all_pins
            .0
            .keys()
            .find(|path| shape.lets_slip(path, pins.0.contains_key(*path)))
        {
            return Err(format!(
                "its schema does not show where the pin `{}` would hold",
                path.join(".")
            ));
        }
        let mut shown = tool.clone();
        shown["inputSchema"] = shape.shown(input);
        Ok(Grant {
            shown,
            approve: rule.is_some_and(|rule| rule.approve),
            shape,
        })
    }
}
