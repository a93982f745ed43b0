//! The keys of a new skill, and their TOML. A draft holds no secret.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::{names::TakenNames, registry::Requirement};
use crate::{
    config::{package::Package, types::SkillPath},
    domain::{
        names::Name,
        text::{exact_line, toml_string},
    },
};

#[derive(Default)]
pub struct Draft {
    /// What its name may be made from, the best first.
    pub name_sources: Vec<String>,
    pub requirement: Option<Requirement>,
    pub is_disabled: bool,
    pub image: Option<String>,
    pub url: Option<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub cwd: Option<String>,
    pub paths: Vec<SkillPath>,
    /// Its headers if it has a `url`, and otherwise its variables.
    pub settings: IndexMap<String, Setting>,
    /// What the user has to know or to do.
    pub notes: IndexSet<String>,
}

pub enum Setting {
    Plain(String),
    /// The user gives the value in a variable of the daemon.
    Reference,
}

impl Draft {
    pub fn of_package(requirement: Requirement) -> Self {
        let mut draft = Self::default();
        draft.set_package(requirement);
        draft
    }

    pub fn set_package(&mut self, requirement: Requirement) {
        let package = &requirement.package;
        self.name_sources
            .extend([package.short_name().into(), package.name.clone()]);
        self.requirement = Some(requirement);
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.insert(text.into());
    }
}

/// What `skill add` prints for a skill that has no manifest.
#[derive(Serialize)]
pub struct Addition {
    name: Name,
    /// The variables that the daemon needs for it.
    variables: Vec<String>,
    /// The skill and a scope, as TOML.
    pub config: String,
}

impl Addition {
    pub fn new(draft: &Draft, package: Option<&Package>, taken: &mut TakenNames) -> Result<Self> {
        let name = taken.skill(draft.name_sources.iter().map(String::as_str))?;
        let mut lines = vec![format!("[skills.{name}]")];
        lines.extend(
            draft
                .notes
                .iter()
                .map(|note| format!("# {}", exact_line(note))),
        );
        lines.extend(server_lines(draft, package));

        let table = if draft.url.is_some() {
            "headers"
        } else {
            "env"
        };
        let mut variables = Vec::new();
        for (key, setting) in &draft.settings {
            let value = match setting {
                Setting::Plain(text) => toml_string(text),
                Setting::Reference => {
                    let variable = taken.variable(&name, key);
                    let reference = format!("{{ env = {} }}", toml_string(&variable));
                    variables.push(variable);
                    reference
                }
            };
            lines.push(format!("{table}.{} = {value}", quoted_key(key)));
        }
        if !variables.is_empty() {
            let list = variables.join(", ");
            lines.push(format!(
                "# Set {list} for the daemon, or in the file that `daemon.env_file` names."
            ));
        }
        lines.extend([
            format!("\n[scopes.{name}]"),
            format!("# Add \"{name}\" to a group's `scopes`. `nonnaclaw skill try {name}` lists the tools to choose from."),
            format!("skill = \"{name}\""),
            "tools = [\"*\"]".into(),
        ]);
        Ok(Self {
            name,
            variables,
            config: lines.join("\n"),
        })
    }
}

fn server_lines(draft: &Draft, package: Option<&Package>) -> Vec<String> {
    let texts = [
        ("package", &package.map(Package::to_string)),
        ("image", &draft.image),
        ("url", &draft.url),
        ("command", &draft.command),
        ("cwd", &draft.cwd),
    ];
    let mut lines = Vec::new();
    if draft.is_disabled {
        lines.push("enable = false".into());
    }
    for (key, text) in texts {
        lines.extend(
            text.as_ref()
                .map(|text| format!("{key} = {}", toml_string(text))),
        );
    }
    let args: Vec<_> = draft.args.iter().map(|arg| toml_string(arg)).collect();
    let paths = draft.paths.iter().map(|SkillPath { host, write }| {
        format!(
            "{{ host = {}, write = {write} }}",
            toml_string(&host.to_string_lossy())
        )
    });
    for (key, items) in [("args", args), ("paths", paths.collect())] {
        if !items.is_empty() {
            lines.push(format!("{key} = [{}]", items.join(", ")));
        }
    }
    lines
}

fn quoted_key(key: &str) -> String {
    if key
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
    {
        key.into()
    } else {
        toml_string(key)
    }
}
