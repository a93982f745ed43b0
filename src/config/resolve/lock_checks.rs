//! Compares the scopes with the lock file.

use crate::config::{desired::Desired, problem::Problems};

/// Warns of each tool or glob that a group is granted, and that the lock file withholds.
pub fn warn_of_unlocked_tools(desired: &Desired, problems: &mut Problems) {
    let Some(lock) = &desired.settings.lock else {
        return;
    };
    for (name, scope) in desired.scopes() {
        for (index, tool) in scope.policy.tools.iter().enumerate() {
            if scope.is_withheld_by(lock, tool) {
                let key = ["scopes", name, "tools", &index.to_string()];
                let message = format!("`{tool}` is withheld, because it is not in the lock file");
                problems
                    .warn(&key, message)
                    .fix("run `nonnaclaw lock`, and review what it adds");
            }
        }
    }
}
