//! What an install of the original holds.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;

use super::{
    env_file,
    report::Report,
    skills::{self, Skill},
};
use crate::{
    config::looks_secret,
    store::original::{self, Tables},
};

const DEFAULT_ASSISTANT_NAME: &str = "Andy";

pub struct Install {
    pub dir: PathBuf,
    pub tables: Tables,
    pub env: BTreeMap<String, String>,
    /// The skills, in the order in which the original tries them for a reply.
    pub skills: Vec<Skill>,
    /// The system's time zone. The original uses it, and stores none of its own.
    pub zone: TimeZone,
}

impl Install {
    pub fn read(dir: &Path, report: &mut Report) -> Result<Self> {
        let zone = match std::env::var("TZ") {
            Ok(name) => TimeZone::try_system()
                .ok()
                .with_context(|| format!("TZ is {name:?}, which is not a time zone"))?,
            Err(_) => TimeZone::system(),
        };
        let database = dir.join("store/messages.db");
        ensure!(
            database.is_file(),
            "{} is not an install of the TypeScript NonnaClaw: it has no readable \
             store/messages.db",
            dir.display()
        );
        let tables = original::read(&database)
            .with_context(|| format!("cannot read {}", database.display()))?;
        let dir = dir.canonicalize()?;
        if dir.join("data/registered_groups.json").exists() {
            report.left_behind.add(
                "data/registered_groups.json: start the newest original once, which moves these \
                 groups into its database, and import again",
            );
        }
        if dir.join("data/sessions").exists() {
            report.left_behind.add(
                "data/sessions: conversations, and what Claude Code kept in its home directory",
            );
        }
        let env = env_file::read(&dir.join(".env"), report);
        let skills = skills::read_all(&dir, report);
        Ok(Self {
            dir,
            tables,
            env,
            skills,
            zone,
        })
    }

    pub fn assistant_name(&self) -> &str {
        self.env
            .get("ASSISTANT_NAME")
            .map_or(DEFAULT_ASSISTANT_NAME, String::as_str)
    }

    pub fn skill(&self, old_name: &str) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.old_name == old_name)
    }

    /// The skills that receive messages.
    pub fn channels(&self) -> impl Iterator<Item = &Skill> {
        self.skills
            .iter()
            .filter(|skill| skill.manifest.inbound.is_some())
    }

    /// Whether `value` looks like a secret, or contains a secret from .env.
    pub fn is_secret(&self, key: &str, value: &str) -> bool {
        let contains_env_secret = self.env.iter().any(|(env_key, env_value)| {
            value.contains(env_value) && looks_secret(env_key, env_value)
        });
        looks_secret(key, value) || contains_env_secret
    }
}
