//! What groups get from files beside the config: their instructions and their playbooks.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::desired::Playbook;
use crate::domain::names::Name;

#[derive(Clone, Default)]
pub struct GroupFiles {
    pub defaults: TableFiles,
    pub registration: TableFiles,
    pub groups: BTreeMap<Name, TableFiles>,
    /// The files that hold instructions. Like the config's own, no sandbox may see them.
    pub instruction_files: Vec<PathBuf>,
    /// Each SKILL.md that was read or looked for.
    pub playbook_files: Vec<PathBuf>,
    /// A new file that matches one of these is a playbook.
    pub playbook_globs: Vec<PathBuf>,
}

/// A field is absent if the table does not have its key.
#[derive(Clone, Default)]
pub struct TableFiles {
    pub instructions: Option<String>,
    pub playbooks: Option<Vec<Playbook>>,
}

impl GroupFiles {
    /// What a declared group has, with what it inherits.
    pub fn of_group(&self, name: &Name) -> TableFiles {
        let own = self.groups.get(name).cloned().unwrap_or_default();
        let defaults = &self.defaults;
        TableFiles {
            instructions: own.instructions.or_else(|| defaults.instructions.clone()),
            playbooks: own.playbooks.or_else(|| defaults.playbooks.clone()),
        }
    }

    /// The same content, as if `old_dir` were at `new_dir`. Two copies of a folder then compare
    /// equal.
    pub fn moved(&self, old_dir: &Path, new_dir: &Path) -> Self {
        let mut moved = self.clone();
        let shared = [&mut moved.defaults, &mut moved.registration];
        let tables = moved.groups.values_mut().chain(shared);
        for playbook in tables.flat_map(|table| table.playbooks.iter_mut().flatten()) {
            playbook.inode = None;
            if let Ok(inside) = playbook.mount.host.strip_prefix(old_dir) {
                playbook.mount.host = new_dir.join(inside);
            }
        }
        moved
    }
}
