//! `nonnaclaw lock`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    cli::global::Global,
    config::{self, desired::Lock, install::LockedPackages},
    doctor::{live, packages},
    domain::text::one_line,
};

pub async fn run(global: &Global) -> Result<String> {
    let mut desired = config::load(&global.source_with_secrets()).into_desired()?;
    let packages = packages::lock(&mut desired).await?;
    let lock = live::lock(&desired).await?;
    let mut changes = changed_tools(desired.settings.lock.as_ref(), Some(&lock));
    changes.extend(changed_packages(
        &desired.settings.locked_packages,
        &packages,
    ));
    let tool_count: usize = lock.values().map(|tools| tools.len()).sum();
    let file = &desired.settings.lock_file;
    config::lock::write(file, lock, packages)
        .with_context(|| format!("cannot write {}", file.display()))?;

    if global.json {
        let report =
            json!({"file": file.to_string_lossy(), "tools": tool_count, "changes": changes});
        return Ok(format!("{report:#}"));
    }
    let changes: String = changes
        .iter()
        .map(|change| one_line(change) + "\n")
        .collect();
    Ok(format!(
        "{changes}Wrote {}. Tools locked: {tool_count}.",
        file.display()
    ))
}

fn changed_packages(old: &LockedPackages, new: &LockedPackages) -> Vec<String> {
    let removed = old.keys().filter(|package| !new.contains_key(package));
    let mut lines = Vec::from_iter(removed.map(|package| format!("{package} is removed")));
    for (package, dependencies) in new {
        match old.get(package) {
            None => lines.push(format!("{package} is added")),
            Some(old) if old == dependencies => {}
            Some(_) => lines.push(format!("{package} has other dependencies or files")),
        }
    }
    lines
}

/// One line for each tool that differs between two locks. `None` means that there is no lock file.
pub fn changed_tools(old: Option<&Lock>, new: Option<&Lock>) -> Vec<String> {
    match (old, new) {
        (None, None) => vec![],
        (Some(_), None) => vec!["the lock file is gone, so no tool is locked".into()],
        (None, Some(new)) => compare(&Lock::new(), new),
        (Some(old), Some(new)) => compare(old, new),
    }
}

fn compare(old: &Lock, new: &Lock) -> Vec<String> {
    let mut all_tools = BTreeSet::new();
    for (server, tools) in old.iter().chain(new) {
        all_tools.extend(tools.keys().map(|tool| (server, tool)));
    }
    let mut lines = vec![];
    for (server, tool) in all_tools {
        let before = old.get(server).and_then(|tools| tools.get(tool));
        let after = new.get(server).and_then(|tools| tools.get(tool));
        if before == after {
            continue;
        }
        let change = match (before, after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        lines.push(format!("{server}:{tool} is {change}"));
    }
    lines
}
