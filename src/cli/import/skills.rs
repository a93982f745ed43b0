//! Reads the original's skills, which are in a directory next to its checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::{names::unique_name, report::Report, text_file};
use crate::{
    config::{manifest, types},
    domain::names::{Name, TERMINAL},
};

pub const MANIFEST_FILE: &str = "skill.json";

pub struct Skill {
    pub old_name: String,
    pub name: Name,
    pub dir: String,
    pub manifest: types::Skill,
}

/// The skills of the install in `install_dir`, sorted by directory.
pub fn read_all(install_dir: &Path, report: &mut Report) -> Vec<Skill> {
    let root = install_dir.with_file_name("nonnaclaw-skills");
    let mut dirs: Vec<PathBuf> = match root.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) => {
            let note = format!("{}: {error}", root.display());
            report.left_behind.add(note);
            return vec![];
        }
    };
    dirs.retain(|dir| dir.join(MANIFEST_FILE).exists());
    dirs.sort();

    let mut skills = vec![];
    for dir in &dirs {
        match read_one(dir, &skills) {
            Ok(skill) => skills.push(skill),
            Err(error) => {
                let note = format!("the skill in {}: {error}", dir.display());
                report.left_behind.add(note);
            }
        }
    }
    skills
}

fn read_one(dir: &Path, others: &[Skill]) -> Result<Skill> {
    let json: Value = serde_json::from_str(&text_file::read(&dir.join(MANIFEST_FILE))?)?;
    let has_version = !json["version"].is_null();
    let old_name = json["name"]
        .as_str()
        .filter(|_| has_version)
        .context("it lacks a name or a version, so the original skipped it too")?;
    ensure!(
        others.iter().all(|other| other.old_name != old_name),
        "another skill has its name"
    );
    ensure!(
        json["mcp"].is_object(),
        "it has no `mcp` server; declare what it ran under [skills]"
    );
    let name = unique_name(old_name, |name| {
        name == TERMINAL || others.iter().any(|other| *other.name == *name)
    });
    let dir = dir.to_str().context("its path is not UTF-8")?;
    Ok(Skill {
        old_name: old_name.to_owned(),
        name,
        dir: dir.to_owned(),
        manifest: manifest::read(dir).map_err(first_error)?,
    })
}

/// Keeps only the line that states a manifest's first error, without the source that follows it.
fn first_error(error: anyhow::Error) -> anyhow::Error {
    const HEADING_LINES: usize = 2;
    let text = error.to_string();
    let line = text.lines().nth(HEADING_LINES).unwrap_or("it is invalid");
    anyhow!("{line}")
}
