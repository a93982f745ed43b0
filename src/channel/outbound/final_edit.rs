//! Puts the first piece of a reply in the place of its turn's progress message.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    channel::mapping::{client::ChannelClient, send::SentId, signs},
    store::{Store, Topic, outbox::Piece, progress::ProgressMessage},
};

/// How long a reply waits for a draft that is on its way, and then for its own edit.
const DRAFT_DEADLINE: Duration = Duration::from_secs(1);
const EDIT_DEADLINE: Duration = Duration::from_secs(3);

/// Returns the message's id if the piece is now in its place. Otherwise the piece has to be sent,
/// and any progress message is closed like one that got no reply.
pub async fn replace_progress(
    store: &Store,
    client: &ChannelClient,
    piece: &Piece,
) -> Option<SentId> {
    client.channel.outbound.as_ref()?.edit.as_ref()?;
    let progress = wait_for_open_call(store, piece.id).await?;
    // A draft that arrived late would overwrite the reply.
    if let Some(sent) = progress.sent.filter(|_| !progress.has_open_call) {
        let edit = signs::edit(
            client,
            &piece.chat,
            &piece.text,
            piece.reply.as_deref(),
            &sent,
        );
        if let Ok(Ok(())) = timeout(EDIT_DEADLINE, edit).await {
            return Some(SentId(sent));
        }
    }
    let id = piece.id;
    store
        .run_with_retry(move |db| db.release_progress(id))
        .await;
    None
}

async fn wait_for_open_call(store: &Store, piece: i64) -> Option<ProgressMessage> {
    let deadline = Instant::now() + DRAFT_DEADLINE;
    let mut changes = store.watch(Topic::Progress);
    loop {
        let progress = store
            .run_with_retry(move |db| db.progress_for_piece(piece))
            .await?;
        if !progress.has_open_call || timeout_at(deadline, changes.changed()).await.is_err() {
            return Some(progress);
        }
    }
}
