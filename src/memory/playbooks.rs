//! Lists a group's playbooks for its owner.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    config::desired::Group,
    domain::{redact, state_dir::StateDir},
    sandbox::workspace::Workspace,
    wire::{
        paths::{GROUP, OWN_PLAYBOOKS},
        playbook::{self, FILE, MAX_PLAYBOOKS},
    },
};

const MAX_PLAYBOOK_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct PlaybookSummary {
    pub name: String,
    /// What it is for, or why it cannot be used.
    pub description: String,
    /// The agent wrote it. Otherwise it is from the config.
    pub own: bool,
}

pub fn list(state_dir: &StateDir, group: &Group) -> Result<Vec<PlaybookSummary>> {
    let mut summaries = Vec::new();
    for playbook in &group.playbooks {
        if let Some(folder) = Workspace::open_existing(&playbook.mount.host)? {
            summaries.push(summarise(
                &folder,
                FILE.as_ref(),
                &playbook.mount.name,
                false,
            ));
        }
    }
    let Some(workspace) = Workspace::open_existing(&state_dir.workspace(&group.name))? else {
        return Ok(summaries);
    };
    let root = Path::new(OWN_PLAYBOOKS).strip_prefix(GROUP)?;
    let is_playbook =
        |file: &&PathBuf| file.ends_with(FILE) && file.ancestors().nth(2) == Some(root);
    // The agent may have put anything in the folder's place.
    let files = workspace.files_in(root).unwrap_or_default();
    for file in files.iter().filter(is_playbook).take(MAX_PLAYBOOKS) {
        let name = file.parent().and_then(Path::file_name).unwrap_or_default();
        summaries.push(summarise(&workspace, file, &name.to_string_lossy(), true));
    }
    Ok(summaries)
}

fn summarise(folder: &Workspace, file: &Path, name: &str, own: bool) -> PlaybookSummary {
    let text = folder.read_text(file, MAX_PLAYBOOK_BYTES);
    let description = match text.map(|text| playbook::parse(&text, name)) {
        Ok(Ok(front_matter)) => front_matter.description,
        Ok(Err(mistake)) => format!("It cannot be used: {}", mistake.message),
        Err(error) => format!("It cannot be read: {error:#}"),
    };
    PlaybookSummary {
        name: name.into(),
        description: redact::text(&description).into(),
        own,
    }
}
