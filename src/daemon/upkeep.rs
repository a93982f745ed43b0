//! Chores. They follow activity rather than a clock, so an idle daemon sleeps.

use std::{fs, sync::Arc, time::Duration};

use sd_notify::NotifyState;

use super::{Parts, notify};
use crate::{
    domain::time::{millis, now},
    sandbox::workspace::Workspace,
};

const HOUR: i64 = 3_600_000;

pub async fn run(parts: Arc<Parts>) {
    let runtime = &parts.dispatcher.groups.runtime;
    let prepare = async {
        // Reaps what a crash left. A daemon that has never run a sandbox has left none.
        let used = parts.with.state_dir.path().join("homes").exists()
            || parts
                .desired()
                .groups
                .values()
                .any(|group| group.model.is_some());
        if used && let Err(error) = runtime.prepare().await {
            tracing::warn!(
                error = format!("{error:#}"),
                "the container runtime is not usable"
            );
        }
        runtime.tend().await;
    };
    let watchdog = async {
        while let Some(period) = sd_notify::watchdog_enabled() {
            // It goes through the store, so that a daemon stuck there is restarted too.
            let _ = parts.store.run(|_| Ok(())).await;
            notify(&[NotifyState::Watchdog]);
            tokio::time::sleep(period / 2).await;
        }
    };
    let written = tokio::sync::watch::Sender::new(0);
    let audit = async {
        loop {
            let count = parts.store.write_next_audit_batch().await;
            written.send_modify(|written| *written += count);
        }
    };
    let pruning = async {
        let (mut activity, mut pruned, mut bounded) = (written.subscribe(), 0, 0);
        while activity.changed().await.is_ok() {
            let (retention, count) = (parts.desired().settings.retention, *activity.borrow());
            let outcome = if now() - pruned > HOUR.min(millis(retention)) {
                pruned = now();
                prune(&parts, retention).await
            } else if count - bounded > 200_000 {
                bounded = count;
                parts.store.bound_audit().await
            } else {
                continue;
            };
            outcome.unwrap_or_else(|error| {
                tracing::warn!(error = format!("{error:#}"), "cannot prune")
            });
        }
    };
    tokio::join!(prepare, watchdog, audit, pruning);
}

async fn prune(parts: &Parts, retention: Duration) -> anyhow::Result<()> {
    parts.store.prune(now() - millis(retention)).await?;
    let (desired, layout) = (parts.desired(), parts.with.state_dir.clone());
    tokio::task::spawn_blocking(move || {
        for folder in desired
            .groups
            .keys()
            .map(|group| layout.workspace(group))
            .filter(|folder| folder.exists())
        {
            let _ = Workspace::open(&folder).and_then(|workspace| workspace.prune(retention));
        }
        // Copies that a crash left behind. The outbox gives up on a file after one day.
        let age = |copy: &fs::DirEntry| copy.metadata().ok()?.modified().ok()?.elapsed().ok();
        let longest = retention.max(Duration::from_secs(2 * 86_400));
        for copies in desired
            .channels
            .values()
            .filter_map(|channel| fs::read_dir(channel.outgoing()).ok())
        {
            for copy in copies.flatten().filter(|copy| age(copy) > Some(longest)) {
                fs::remove_dir_all(copy.path())?;
            }
        }
        std::io::Result::Ok(())
    })
    .await??;
    Ok(())
}
