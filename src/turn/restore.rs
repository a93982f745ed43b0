//! Tells each chat whose messages or scheduled runs were held back after a restore.

use crate::{
    config::live::LiveConfig,
    store::{Store, Topic},
};

const NOTICE: &str = "I was restored from a backup. I have not acted on the messages and reminders \
                      from before that, since I may have done so already. If a message is still \
                      open, please send it again. /retry brings back all of them.";

/// Returns at once unless the store has been a backup.
pub async fn tell_chats(store: Store, config: LiveConfig) {
    if !store.run_with_retry(|db| db.was_restored()).await {
        return;
    }
    let mut inbox = store.watch(Topic::Inbox);
    loop {
        let desired = config.get();
        let told = store.run_with_retry(move |db| {
            for chat in db.take_chats_to_tell_of_restore()? {
                if desired.group_of(&chat).is_some() {
                    db.post(&desired.compose(&chat, NOTICE, None))?;
                }
            }
            Ok(())
        });
        told.await;
        let _ = inbox.changed().await;
    }
}
