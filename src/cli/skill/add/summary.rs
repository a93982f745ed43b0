//! What `skill add` tells the user about a skill that has a manifest.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::names::words;
use crate::{
    config::types::{Place, Skill},
    domain::{names::Name, text::one_line},
    policy::pin,
};

/// The keys of a manifest that say what runs, and what it is given.
const RUN_KEYS: &[&str] = &[
    "package", "image", "paths", "network", "command", "args", "cwd", "place", "url", "headers",
    "oauth", "env", "pass_env", "secrets", "services", "setup",
];

#[derive(Serialize)]
pub struct Summary {
    name: Name,
    guide: Option<String>,
    /// Where it runs, and what it can reach from there.
    trust: &'static str,
    /// The settings that say what runs, and what it is given.
    runs: Map<String, Value>,
    /// The tools that a scope may grant. `None` means any tool.
    ceiling: Option<Vec<String>>,
    /// The TOML to add to the config.
    config: String,
}

impl Summary {
    /// `source_name` is the name of the preset or of the directory. `from` is its value in the
    /// config.
    pub fn new(
        source_name: &str,
        from: &str,
        skill: &Skill,
        guide: Option<String>,
    ) -> Result<Self> {
        let name = name_from(source_name)?;
        Ok(Self {
            guide,
            trust: trust_of(skill),
            runs: run_settings(skill),
            ceiling: skill
                .tools
                .as_ref()
                .map(|tools| tools.keys().cloned().collect()),
            config: config_table(&name, from, skill),
            name,
        })
    }

    /// The guide is written by the skill's author and may not be true. So each of its lines is
    /// marked, and it comes before what we found ourselves.
    pub fn render(&self, config_file: &Path) -> String {
        let guide: String = self
            .guide
            .iter()
            .flat_map(|guide| guide.lines())
            .map(|line| format!("│ {line}\n"))
            .collect();
        let runs: String = self
            .runs
            .iter()
            .map(|(key, value)| format!("  {key} = {value}\n"))
            .collect();
        let grantable = match self.ceiling.as_deref() {
            None => "any of its tools, since it has no ceiling".into(),
            Some([]) => "none of its tools".into(),
            Some(tools) => one_line(&tools.join(", ")),
        };
        format!(
            "{guide}\nNothing was run. Once it is in the config, `{name}` {trust} It has:\n{runs}\nScopes may grant {grantable}.\n\nAdd to {file}:\n\n{config}",
            name = self.name,
            trust = self.trust,
            file = config_file.display(),
            config = self.config,
        )
    }
}

fn trust_of(skill: &Skill) -> &'static str {
    let has_programs = skill.url.is_none() || skill.setup.is_some() || !skill.services.is_empty();
    match skill.place() {
        _ if !has_programs => "runs elsewhere. Its server gets its headers, and each call.",
        Place::Container => {
            "runs in a container of its own. It sees its own files and the paths below, and \
             reaches the public internet unless `network` says otherwise."
        }
        Place::Sandbox => "runs in the sandbox of each group that uses it, with no secrets.",
        Place::Host => {
            "runs UNCONFINED, as the daemon's user. It can read every chat and every secret, so \
             add it only if you would run it yourself."
        }
    }
}

/// Makes a skill's name from the name of a directory, a repository or a preset.
pub fn name_from(text: &str) -> Result<Name> {
    let words: Vec<_> = words(text.trim_start_matches("nonnaclaw-")).collect();
    Ok(words.join("-").parse()?)
}

/// The settings that differ from their defaults, among those that give the skill any access.
fn run_settings(skill: &Skill) -> Map<String, Value> {
    let values = json!(skill);
    let defaults = json!(Skill::default());
    let mut settings = Map::new();
    for &key in RUN_KEYS {
        if values[key] != defaults[key] {
            settings.insert(key.into(), values[key].clone());
        }
    }
    if let Some(inbound) = &skill.inbound
        && !inbound.file_roots.is_empty()
    {
        settings.insert("inbound.file_roots".into(), json!(inbound.file_roots));
    }
    settings
}

/// The skill's table for the config, with a line for each secret and each variable that it needs.
fn config_table(name: &Name, from: &str, skill: &Skill) -> String {
    let mut text = format!("[skills.{name}]\nfrom = {}\n", toml::Value::from(from));
    let secrets_table = if skill.url.is_some() {
        "headers"
    } else {
        "env"
    };
    for secret in &skill.secrets {
        let key = toml_edit::Key::new(secret);
        let variable = toml::Value::from(&**secret);
        text += &format!("{secrets_table}.{key} = {{ env = {variable} }}\n");
    }
    for (variable, value) in &skill.vars {
        if pin::is_empty(value) {
            let key = toml_edit::Key::new(variable);
            text += &format!("vars.{key} = \"\"  # fill this in\n");
        }
    }
    text
}
