//! Groups that an admin adds from a chat. They live in a layer of their own, in the state directory.

use anyhow::{Result, bail, ensure};

use super::Daemon;
use crate::{
    config::registered,
    domain::{
        audit::AuditKind,
        names::{ChatId, Name},
        sync::lock,
    },
};

const MAX_REGISTERED: usize = 100;

impl Daemon {
    /// Adds a group with these chats, or with none removes it. It holds at once, or not at all.
    pub(super) async fn register(&mut self, name: Name, chats: Option<Vec<ChatId>>) -> Result<()> {
        ensure!(
            lock(&self.parts.config).error.is_none(),
            "the config has an error; the operator must mend it first"
        );
        let state_dir = self.parts.with.state_dir.path().to_owned();
        let before = registered::read(&state_dir)?;
        let mut after = before.clone();
        match &chats {
            Some(chats) => {
                ensure!(
                    before.len() < MAX_REGISTERED,
                    "refused: {MAX_REGISTERED} groups are registered; declare some in the config"
                );
                self.check_registration(&name, chats).await?;
                ensure!(
                    after.insert(name.clone(), chats.clone()).is_none(),
                    "refused: there is already a group `{name}`"
                );
            }
            None => ensure!(
                after.remove(&name).is_some(),
                "refused: `{name}` is not a registered group"
            ),
        }
        registered::write(&state_dir, &after)?;
        let outcome = self.reload().await;
        let holds = self
            .parts
            .desired()
            .groups
            .get(&name)
            .is_some_and(|group| group.registered)
            == chats.is_some();
        if outcome.is_err() || !holds {
            registered::write(&state_dir, &before)?;
            self.reload().await?;
            outcome?;
            bail!(
                "refused: the config declares that name or chat, or the chat's skill is no channel"
            );
        }
        self.parts.store.audit(
            &name,
            AuditKind::Reload,
            if chats.is_some() {
                "registered"
            } else {
                "unregistered"
            },
            "",
        );
        Ok(())
    }

    async fn check_registration(&self, name: &Name, chats: &[ChatId]) -> Result<()> {
        let (desired, layout) = (self.parts.desired(), &self.parts.with.state_dir);
        ensure!(
            !desired.groups.contains_key(name),
            "refused: there is already a group `{name}`"
        );
        for chat in chats {
            let readable = desired
                .channels
                .get(chat.skill())
                .is_some_and(|channel| channel.inbound.is_some());
            ensure!(readable, "refused: `{}` is not a channel", chat.skill());
            if let Some(group) = desired.group_of(chat) {
                bail!(
                    "refused: that chat is already in the group `{}`",
                    group.name
                );
            }
        }
        let group = name.clone();
        let has_files = layout.workspace(name).exists() || layout.home(name).exists();
        let has_data = has_files || self.parts.store.run(move |db| db.has_data(&group)).await?;
        ensure!(
            !has_data,
            "refused: an earlier group `{name}` has left data; choose another name"
        );
        Ok(())
    }
}
