//! `lock`

use std::collections::BTreeSet;

use anyhow::Context;
use serde_json::json;

use crate::{
    cli::global::Global,
    config::{
        desired::Lock,
        {self},
    },
    doctor::live,
    domain::text::one_line,
};

pub async fn run(global: &Global) -> anyhow::Result<String> {
    let desired = config::load(&global.source(true)).into_desired()?;
    let (file, lock) = (&desired.settings.lock_file, live::lock(&desired).await?);
    let changes = changed_tools(desired.settings.lock.as_ref(), Some(&lock));
    let tools: usize = lock.values().map(|tools| tools.len()).sum();
    config::lock::write(file, lock).with_context(|| format!("cannot write {}", file.display()))?;
    if global.json {
        return Ok(format!(
            "{:#}",
            json!({"file": file.to_string_lossy(), "tools": tools, "changes": changes})
        ));
    }
    let changes: String = changes
        .iter()
        .map(|change| one_line(change) + "\n")
        .collect();
    Ok(format!(
        "{changes}Wrote {}. Tools locked: {tools}.",
        file.display()
    ))
}

pub fn changed_tools(old: Option<&Lock>, new: Option<&Lock>) -> Vec<String> {
    let Some(new) = new else {
        return old
            .map(|_| "the lock file is gone, so no tool is locked".into())
            .into_iter()
            .collect();
    };
    let tools = old
        .into_iter()
        .chain([new])
        .flatten()
        .flat_map(|(bridge, tools)| tools.keys().map(move |tool| (bridge, tool)));
    let changed = tools
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(|(bridge, tool)| {
            let how = match [old, Some(new)].map(|lock| lock?.get(bridge)?.get(tool)) {
                [before, after] if before == after => return None,
                [None, _] => "added",
                [_, None] => "removed",
                _ => "changed",
            };
            Some(format!("{bridge}:{tool} is {how}"))
        });
    changed.collect()
}
