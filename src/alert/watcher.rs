//! Looks at the daemon's status after any activity, and sends the alerts. While all is well, an idle
//! daemon sleeps.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    find::{Facts, find},
    ledger::Ledger,
};
use crate::{
    api::routes::status::StatusApi,
    config::live::LiveConfig,
    domain::names::ChatId,
    platform::disk::free_bytes,
    store::{Store, Topic},
    turn::availability::Availability,
};

/// A busy daemon is looked at only this often.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// How often it is looked at while something is wrong.
const WATCH_INTERVAL: Duration = Duration::from_secs(4);

pub struct Alerts {
    pub status: Arc<StatusApi>,
    pub store: Store,
    pub config: LiveConfig,
    pub availability: Arc<Availability>,
    pub skills_changed: watch::Receiver<()>,
}

impl Alerts {
    /// Never returns.
    pub async fn run(mut self) {
        let mut ledger = Ledger::new(self.store.run_with_retry(|db| db.open_alerts()).await);
        let mut audit = self.store.watch(Topic::Audit);
        let mut config = self.config.subscribe();
        loop {
            while self.config.get().alerts_chat().is_none() {
                config.changed().await;
            }
            sleep(MIN_INTERVAL).await;
            audit.mark_unchanged();
            self.skills_changed.mark_unchanged();
            let has_failed = self.send_changes(&mut ledger).await.is_err();
            tokio::select! {
                _ = audit.changed() => {}
                _ = self.skills_changed.changed() => {}
                () = sleep(WATCH_INTERVAL), if has_failed || ledger.is_watching() => {}
            }
        }
    }

    /// After an error, nothing counts as told.
    async fn send_changes(&self, ledger: &mut Ledger) -> Result<()> {
        let desired = self.config.get();
        let Some(chat) = desired.alerts_chat() else {
            return Ok(());
        };
        if self.forget_undelivered(chat.clone()).await? {
            *ledger = Ledger::default();
        }
        let status = self.status.gather().await?;
        let findings = find(&Facts {
            desired: &desired,
            status: &status,
            availability: &self.availability,
            free_bytes: free_bytes(&desired.settings.state_dir).ok(),
        });
        let mut updated = ledger.clone();
        let text = updated.update(findings, Instant::now());
        if !text.is_empty() {
            let mut message = desired.compose(chat, &text, None).unknown_to_model();
            message.is_alert = true;
            let open = updated.open.clone();
            let posted = self.store.run(move |db| {
                db.post(&message)?;
                db.replace_open_alerts(&open)
            });
            posted.await?;
        }
        *ledger = updated;
        Ok(())
    }

    /// Alerts may wait for a chat that the config named by mistake. Once it names another, nothing
    /// counts as told, and this returns true.
    async fn forget_undelivered(&self, chat: ChatId) -> Result<bool> {
        let forgotten = self.store.run(move |db| {
            let has_dropped = db.drop_alerts_for_other_chats(&chat)?;
            if has_dropped {
                db.replace_open_alerts(&BTreeMap::new())?;
            }
            Ok(has_dropped)
        });
        forgotten.await
    }
}
