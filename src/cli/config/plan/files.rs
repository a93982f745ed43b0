//! Finds the edits to groups' instructions and playbooks, which no key of the config shows.

use crate::{config::desired::Desired, wire::playbook::FILE};

pub fn between(old: &Desired, new: &Desired) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, group) in &new.groups {
        let Some(old_group) = old.groups.get(name) else {
            continue;
        };
        if group.instructions != old_group.instructions {
            lines.push(format!("group {name}: its instructions"));
        }
        for playbook in &group.playbooks {
            let playbook_name = &playbook.mount.name;
            let mut before = old_group.playbooks.iter();
            if before.any(|it| it.mount.name == *playbook_name && it.digest != playbook.digest) {
                lines.push(format!("group {name}: the {FILE} of {playbook_name}"));
            }
        }
    }
    lines
}
