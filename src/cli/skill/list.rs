//! `nonnaclaw skill list`.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::output;
use crate::{
    cli::global::Global,
    config::{
        manifest,
        types::Skill,
        {self},
    },
};

#[derive(Serialize)]
struct Row {
    name: String,
    kind: &'static str,
    from: Option<String>,
    description: Option<String>,
}

impl Row {
    fn new(name: &str, skill: Skill) -> Self {
        let kind = if skill.inbound.is_some() || skill.outbound.is_some() {
            "channel"
        } else {
            "tools"
        };
        Self {
            name: name.into(),
            kind,
            from: skill.from,
            description: skill.description,
        }
    }
}

pub fn run(global: &Global) -> Result<()> {
    let (source, mut skills) = (global.source(false), Vec::new());
    // The presets are worth listing before there is any config.
    if global.config.is_some() || source.file.exists() {
        let loaded = config::load(&source);
        skills.extend(
            loaded
                .skills
                .iter()
                .map(|(name, skill)| Row::new(name, skill.keys.clone())),
        );
        loaded.into_desired()?;
    }
    let preset = |name| {
        Ok(Row::new(
            name,
            manifest::read(&format!("{}{name}", manifest::BUILTIN))?,
        ))
    };
    let presets = manifest::presets()
        .into_iter()
        .map(preset)
        .collect::<Result<Vec<_>>>()?;
    if global.json {
        return output::json(&json!({"skills": skills, "presets": presets}));
    }
    let text = Option::unwrap_or_default;
    let skills = skills.into_iter().map(|row| {
        [
            row.name,
            row.kind.into(),
            text(row.from),
            text(row.description),
        ]
    });
    output::table(["SKILL", "KIND", "FROM", "DESCRIPTION"], skills)?;
    let presets = presets
        .into_iter()
        .map(|row| [row.name, row.kind.into(), text(row.description)]);
    output::table(["PRESET", "KIND", "DESCRIPTION"], presets)?;
    output::line("`nonnaclaw skill add builtin:PRESET` prints a preset's set-up guide.")
}
