//! What an install of the original holds.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Report, name};
use crate::{
    config::{looks_secret, manifest, types},
    domain::names::{Name, TERMINAL},
    store::original::{
        Original, {self},
    },
};

pub struct Install {
    pub dir: PathBuf,
    pub data: Original,
    pub env: BTreeMap<String, String>,
    /// In the order in which the original tries them for a reply.
    pub skills: Vec<Skill>,
    /// The original keeps none, and uses the system's.
    pub zone: TimeZone,
}

pub struct Skill {
    pub old_name: String,
    pub name: Name,
    pub dir: String,
    pub keys: types::Skill,
}

impl Install {
    pub fn read(dir: &Path, report: &mut Report) -> Result<Self> {
        let database = dir.join("store/messages.db");
        ensure!(
            database.is_file(),
            "{} is not an install of the TypeScript NonnaClaw: it has no readable store/messages.db",
            dir.display()
        );
        let data = original::read(&database)
            .with_context(|| format!("cannot read {}", database.display()))?;
        let dir = dir.canonicalize()?;
        if dir.join("data/registered_groups.json").exists() {
            report.left_behind.add(
                "data/registered_groups.json: start the newest original once, which moves these groups into its \
                 database, and import again",
            );
        }
        if dir.join("data/sessions").exists() {
            report.left_behind.add(
                "data/sessions: conversations, and what Claude Code kept in its home directory",
            );
        }
        let (env, skills) = (env(&dir.join(".env"), report), skills(&dir, report));
        Ok(Self {
            dir,
            data,
            env,
            skills,
            zone: TimeZone::system(),
        })
    }

    pub fn assistant(&self) -> &str {
        self.env
            .get("ASSISTANT_NAME")
            .map_or("Andy", String::as_str)
    }

    pub fn skill(&self, old_name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.old_name == old_name)
    }

    /// Whether `value` is evidently a secret, or holds one from .env.
    pub fn is_secret(&self, key: &str, value: &str) -> bool {
        looks_secret(key, value)
            || self
                .env
                .iter()
                .any(|(key, known)| value.contains(known) && looks_secret(key, known))
    }
}

/// A FIFO would block.
pub fn text_of(file: &Path) -> Result<String> {
    ensure!(fs::metadata(file)?.is_file(), "it is not a regular file");
    Ok(fs::read_to_string(file)?)
}

/// The variables as the original reads them: it knows no escapes, `$` or trailing comments.
fn env(file: &Path, report: &mut Report) -> BTreeMap<String, String> {
    let text = text_of(file).unwrap_or_else(|error| {
        report.left_behind.add(format!(
            ".env, with the assistant's name and the secrets: {error}"
        ));
        String::new()
    });
    let mut env = BTreeMap::new();
    for (at, line) in text
        .lines()
        .map(str::trim)
        .enumerate()
        .filter(|(_, line)| !line.starts_with('#'))
    {
        let (key, value) = line
            .split_once('=')
            .map_or(("", ""), |(key, value)| (key.trim(), value.trim()));
        let unquoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let value = unquoted.unwrap_or(value);
        if !dotenvy::from_read_iter(line.as_bytes())
            .all(|ours| ours.is_ok_and(|(_, ours)| ours == value))
        {
            report.review.add(format!(
                ".env:{}: the daemon would misread this line; write NAME='VALUE'",
                at + 1
            ));
        }
        if !value.is_empty() {
            env.insert(key.into(), value.into());
        }
    }
    env
}

fn skills(dir: &Path, report: &mut Report) -> Vec<Skill> {
    let root = dir.with_file_name("nonnaclaw-skills");
    let entries = root.read_dir().map_err(|error| {
        report
            .left_behind
            .add(format!("{}: {error}", root.display()))
    });
    let mut dirs: Vec<_> = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    dirs.sort();
    let mut skills = vec![];
    for dir in dirs.iter().filter(|dir| dir.join("skill.json").exists()) {
        match skill(dir, &skills) {
            Ok(skill) => skills.push(skill),
            Err(error) => report
                .left_behind
                .add(format!("the skill in {}: {error}", dir.display())),
        }
    }
    skills
}

fn skill(dir: &Path, others: &[Skill]) -> Result<Skill> {
    let manifest: Value = serde_json::from_str(&text_of(&dir.join("skill.json"))?)?;
    let old_name = manifest["name"]
        .as_str()
        .filter(|_| !manifest["version"].is_null());
    let old_name = old_name
        .context("it lacks a name or a version, so the original skipped it too")?
        .to_owned();
    ensure!(
        others.iter().all(|other| other.old_name != old_name),
        "another skill has its name"
    );
    ensure!(
        manifest["mcp"].is_object(),
        "it has no `mcp` server; declare what it ran under [skills]"
    );
    let name = name(&old_name, |name| {
        name == TERMINAL || others.iter().any(|other| *other.name == *name)
    });
    let dir = dir.to_str().context("its path is not UTF-8")?.to_owned();
    // The first error's own line, without the source that follows it.
    let cause = |error: anyhow::Error| {
        anyhow::anyhow!(
            "{}",
            error.to_string().lines().nth(2).unwrap_or("it is invalid")
        )
    };
    Ok(Skill {
        keys: manifest::read(&dir).map_err(cause)?,
        old_name,
        name,
        dir,
    })
}
