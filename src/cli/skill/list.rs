//! `nonnaclaw skill list`.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::{global::Global, output},
    config::{self, manifest, types::Skill},
};

#[derive(Serialize)]
struct Row {
    name: String,
    kind: &'static str,
    from: Option<String>,
    description: Option<String>,
}

impl Row {
    fn new(name: &str, skill: &Skill) -> Self {
        let is_channel = skill.inbound.is_some() || skill.outbound.is_some();
        Self {
            name: name.into(),
            kind: if is_channel { "channel" } else { "tools" },
            from: skill.from.clone(),
            description: skill.description.clone(),
        }
    }
}

pub fn run(global: &Global) -> Result<()> {
    let skills = configured_skills(global)?;
    let presets = presets()?;
    if global.json {
        return output::json(&json!({"skills": skills, "presets": presets}));
    }

    let skill_cells = skills.into_iter().map(|row| {
        let from = row.from.unwrap_or_default();
        let description = row.description.unwrap_or_default();
        [row.name, row.kind.into(), from, description]
    });
    output::table(["SKILL", "KIND", "FROM", "DESCRIPTION"], skill_cells)?;

    let preset_cells = presets.into_iter().map(|row| {
        let description = row.description.unwrap_or_default();
        [row.name, row.kind.into(), description]
    });
    output::table(["PRESET", "KIND", "DESCRIPTION"], preset_cells)?;
    output::line("`nonnaclaw skill add builtin:PRESET` prints a preset's set-up guide.")
}

fn configured_skills(global: &Global) -> Result<Vec<Row>> {
    let source = global.source();
    // Having no config yet is not an error, because the presets are still worth listing.
    if global.config.is_none() && !source.file.exists() {
        return Ok(vec![]);
    }
    let loaded = config::load(&source);
    let rows = loaded
        .skills
        .iter()
        .map(|(name, skill)| Row::new(name, &skill.keys))
        .collect();
    // This fails if the config is invalid.
    loaded.into_desired()?;
    Ok(rows)
}

fn presets() -> Result<Vec<Row>> {
    let mut rows = vec![];
    for name in manifest::presets() {
        let skill = manifest::read(&format!("{}{name}", manifest::PRESET_PREFIX))?;
        rows.push(Row::new(name, &skill));
    }
    Ok(rows)
}
