//! Describes folders that hold a SKILL.md and no manifest. They are playbooks, and not servers.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::{
    config::playbook::{self, Pattern, is_playbook},
    domain::text::one_line,
    wire::playbook::FILE,
};

/// Where a directory or a repository keeps its playbooks.
const PLACES: [&str; 5] = ["", "*", "skills/*", ".claude/skills/*", ".agents/skills/*"];

#[derive(Serialize)]
pub struct Playbooks {
    playbooks: Vec<Found>,
    /// The line to add to a group.
    config: String,
}

#[derive(Serialize)]
struct Found {
    name: String,
    description: String,
}

impl Playbooks {
    /// `written` is the way in which the config names `dir`. Returns `None` if there are none.
    pub fn find(dir: &Path, written: &Path) -> Result<Option<Self>> {
        for place in PLACES {
            let mut folders = Pattern::new(&dir.join(place)).folders().unwrap_or_default();
            folders.retain(|folder| is_playbook(folder));
            if folders.is_empty() {
                continue;
            }
            let playbooks = folders.iter().map(|folder| read(folder));
            let pattern: PathBuf = written.join(place).components().collect();
            let quoted = toml::Value::from(&*pattern.to_string_lossy());
            return Ok(Some(Self {
                playbooks: playbooks.collect::<Result<_>>()?,
                config: format!("playbooks = [{quoted}]"),
            }));
        }
        Ok(None)
    }

    /// What the owner should know before adding [`Self::config`].
    pub fn introduction(&self, config_file: &Path) -> String {
        let mut text = String::new();
        for Found { name, description } in &self.playbooks {
            text += &format!("The playbook `{name}`: {}\n", one_line(description));
        }
        format!(
            "{text}\nNothing was run. An agent follows a playbook and may run its scripts, so read \
             it first. Then add this to a group, or to [defaults], in {}:\n",
            config_file.display()
        )
    }

    pub fn config(&self) -> &str {
        &self.config
    }
}

fn read(folder: &Path) -> Result<Found> {
    let reading = playbook::read(folder);
    let playbook = reading.playbook.map_err(|mistake| {
        let file = one_line(&folder.join(FILE).to_string_lossy());
        anyhow!("{file}:{}: {}", mistake.line, mistake.message)
    })?;
    Ok(Found {
        name: playbook.mount.name,
        description: reading.description,
    })
}
