//! Groups that an admin adds from a chat. They are a layer of the config, in the state directory,
//! so registering one means writing that layer and having the config read again.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::{Mutex, oneshot};

use crate::{
    config::{
        live::{LiveConfig, Reloader},
        registered,
    },
    domain::{
        audit::AuditKind,
        names::{ChatId, Name},
        state_dir::StateDir,
        tasks::Tasks,
    },
    store::Store,
};

const MAX_REGISTERED: usize = 100;

#[derive(Clone)]
pub struct Registration {
    state_dir: StateDir,
    config: LiveConfig,
    reloader: Reloader,
    store: Store,
    tasks: Tasks,
    /// Held for the whole of each change to the file.
    editing: Arc<Mutex<()>>,
}

enum Change {
    Add(ChatId),
    Remove,
}

impl Registration {
    pub fn new(
        state_dir: StateDir,
        config: LiveConfig,
        reloader: Reloader,
        store: Store,
        tasks: Tasks,
    ) -> Self {
        Self {
            state_dir,
            config,
            reloader,
            store,
            tasks,
            editing: Arc::default(),
        }
    }

    /// Adds a group with one chat. It is running when this returns, or else nothing has changed.
    pub async fn register(&self, name: Name, chat: ChatId) -> Result<()> {
        self.apply_to_the_end(name, Change::Add(chat)).await
    }

    pub async fn unregister(&self, name: Name) -> Result<()> {
        self.apply_to_the_end(name, Change::Remove).await
    }

    /// The change runs as a task of its own, so that a caller who hangs up cannot leave it half
    /// made.
    async fn apply_to_the_end(&self, name: Name, change: Change) -> Result<()> {
        let editing = self.editing.clone().lock_owned().await;
        let (sender, outcome) = oneshot::channel();
        let registration = self.clone();
        self.tasks.spawn(async move {
            let _ = sender.send(registration.apply(name, change).await);
            drop(editing);
        });
        outcome.await.context("the daemon is stopping")?
    }

    async fn apply(&self, name: Name, change: Change) -> Result<()> {
        ensure!(
            self.reloader.status().error.is_none(),
            "the config has an error; the operator must correct it first"
        );
        let before = registered::read(self.state_dir.path())?;
        let mut after = before.clone();
        let is_addition = matches!(change, Change::Add(_));
        if let Change::Add(chat) = change {
            ensure!(
                before.len() < MAX_REGISTERED,
                "refused: {MAX_REGISTERED} groups are registered; declare some in the config"
            );
            let is_taken = before.contains_key(&name) || self.config.group(&name).is_some();
            ensure!(!is_taken, "refused: there is already a group `{name}`");
            self.check_chat(&chat)?;
            ensure!(
                !self.has_data(&name).await?,
                "refused: an earlier group `{name}` has left data; choose another name"
            );
            after.insert(name.clone(), vec![chat]);
        } else {
            ensure!(
                after.remove(&name).is_some(),
                "refused: `{name}` is not a registered group"
            );
        }

        registered::write(self.state_dir.path(), &after)?;
        let reloaded = self.reloader.reload().await;
        let is_registered = self
            .config
            .group(&name)
            .is_some_and(|group| group.registered);
        if reloaded.is_err() || is_registered != is_addition {
            registered::write(self.state_dir.path(), &before)?;
            self.reloader.reload().await?;
            reloaded?;
            bail!(
                "refused: the config declares that name or chat, or the chat's skill is no channel"
            );
        }
        let subject = if is_addition {
            "registered"
        } else {
            "unregistered"
        };
        self.store.audit(&name, AuditKind::Reload, subject, "");
        Ok(())
    }

    fn check_chat(&self, chat: &ChatId) -> Result<()> {
        let desired = self.config.get();
        let can_be_read = desired
            .channels
            .get(chat.skill())
            .is_some_and(|channel| channel.inbound.is_some());
        ensure!(can_be_read, "refused: `{}` is not a channel", chat.skill());
        if let Some(group) = desired.group_of(chat) {
            bail!(
                "refused: that chat is already in the group `{}`",
                group.name
            );
        }
        Ok(())
    }

    /// Whether a new group of this name would inherit files or rows from an earlier one.
    async fn has_data(&self, name: &Name) -> Result<bool> {
        if self.state_dir.workspace(name).exists() || self.state_dir.home(name).exists() {
            return Ok(true);
        }
        let name = name.clone();
        self.store.run(move |db| db.group_has_data(&name)).await
    }
}
