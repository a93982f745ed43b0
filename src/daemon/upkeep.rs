//! Background chores. They follow activity rather than a clock, so an idle daemon sleeps.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{sync::watch, time::Instant};

use crate::{
    config::{desired::Desired, live::LiveConfig},
    domain::{state_dir::StateDir, time::TimeExt},
    packages,
    platform::systemd,
    policy::retention::{AUDIT_ENTRIES_PER_GROUP, Cutoffs},
    sandbox::{Runtime, workspace::Workspace},
    store::Store,
    tools::prune_outgoing_files,
};

const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Upkeep {
    pub store: Store,
    pub config: LiveConfig,
    pub runtime: Arc<Runtime>,
}

impl Upkeep {
    /// Never returns.
    pub async fn run(self) {
        let (written_sender, written) = watch::channel(0);
        tokio::join!(
            self.tend_runtime(),
            self.feed_watchdog(),
            self.write_audit(written_sender),
            self.prune_after_activity(written)
        );
    }

    async fn tend_runtime(&self) {
        let desired = self.config.get();
        let has_run_sandboxes = StateDir::new(&desired.settings.state_dir).homes().exists();
        let will_run_sandboxes = desired.groups.values().any(|group| group.model.is_some());
        drop(desired);
        // This also removes the containers that a crash has left.
        if (has_run_sandboxes || will_run_sandboxes)
            && let Err(error) = self.runtime.prepare().await
        {
            tracing::warn!(
                error = format!("{error:#}"),
                "the container runtime is not usable"
            );
        }
        self.runtime.reap_service().await;
    }

    async fn feed_watchdog(&self) {
        while let Some(period) = systemd::watchdog_period() {
            // This goes through the store, so that a daemon which is stuck there is restarted too.
            let _ = self.store.run(|_| Ok(())).await;
            systemd::notify_alive();
            tokio::time::sleep(period / 2).await;
        }
    }

    /// `written` counts the entries.
    async fn write_audit(&self, written: watch::Sender<usize>) {
        loop {
            let count = self.store.write_next_audit_batch().await;
            written.send_modify(|written| *written += count);
        }
    }

    async fn prune_after_activity(&self, mut written: watch::Receiver<usize>) {
        let mut pruned_at: Option<Instant> = None;
        let mut count_when_bounded = 0;
        while written.changed().await.is_ok() {
            let count = *written.borrow();
            let desired = self.config.get();
            let interval = PRUNE_INTERVAL.min(desired.settings.retention);
            let outcome = if pruned_at.is_none_or(|time| time.elapsed() > interval) {
                pruned_at = Some(Instant::now());
                self.prune(desired).await
            } else if count - count_when_bounded > AUDIT_ENTRIES_PER_GROUP as usize {
                count_when_bounded = count;
                self.store.bound_audit().await
            } else {
                continue;
            };
            if let Err(error) = outcome {
                tracing::warn!(error = format!("{error:#}"), "cannot prune");
            }
        }
    }

    async fn prune(&self, desired: Arc<Desired>) -> Result<()> {
        let retention = desired.settings.retention;
        let trusted = self
            .store
            .run(move |db| db.observe_clock(retention))
            .await?;
        self.store
            .prune(Cutoffs::new(trusted.time, retention))
            .await?;
        packages::remove_undeclared(&desired).await?;
        let unsent = self.store.run(|db| db.unsent_files()).await?;
        // A file's age is counted by the clock, so it is too high by as much as the clock jumped.
        let doubted = self.store.clock().now().elapsed_since(trusted.time);
        let pruned = tokio::task::spawn_blocking(move || {
            prune_attachments(&desired, retention.saturating_add(doubted));
            match trusted.jump {
                Some(_) => Ok(()),
                None => prune_outgoing_files(&desired, &unsent),
            }
        });
        Ok(pruned.await??)
    }
}

fn prune_attachments(desired: &Desired, max_age: Duration) {
    let state_dir = StateDir::new(&desired.settings.state_dir);
    let workspaces = desired
        .groups
        .keys()
        .map(|group| state_dir.workspace(group));
    for path in workspaces.filter(|path| path.exists()) {
        // An agent can make its workspace unreadable, and that must not keep the others from being
        // pruned.
        let _ = Workspace::open(&path).and_then(|workspace| workspace.prune(max_age));
    }
}
