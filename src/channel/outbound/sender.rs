//! The loop that takes pieces from the outbox and tries to send them.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{delivery::PieceDelivery, retry::MAX_PAUSE};
use crate::{
    channel::{feed::Feeds, source::ClientSource},
    domain::{
        names::{ChatId, Name},
        time::TimeExt,
    },
    store::{Store, Topic, outbox::Piece},
};

const MAX_CONCURRENT_CHATS: usize = 16;

/// Sends the pieces of one skill's chats.
pub struct Sender {
    pub skill: Name,
    pub source: Arc<dyn ClientSource>,
    pub store: Store,
    pub feeds: Arc<Feeds>,
    pub stop: CancellationToken,
}

impl Sender {
    /// Once it is told to stop, it gives each piece that is due its first try, and returns.
    pub async fn run(self: Arc<Self>) {
        let clock = self.store.clock();
        let mut outbox_changed = self.store.watch(Topic::Outbox);
        let mut busy_chats = HashSet::new();
        let mut deliveries = JoinSet::new();
        loop {
            outbox_changed.mark_unchanged();
            let stopping = self.stop.is_cancelled();
            let mut heads = self.outbox_heads().await;
            heads.retain(|piece| !busy_chats.contains(&piece.chat));
            if stopping {
                heads.retain(|piece| piece.attempts == 0);
            }
            let now = clock.now();
            let (due, later): (Vec<_>, Vec<_>) =
                heads.into_iter().partition(|piece| is_due(piece, now));

            if self.source.client().is_some() {
                let free_slots = MAX_CONCURRENT_CHATS - busy_chats.len();
                for piece in due.into_iter().take(free_slots) {
                    busy_chats.insert(piece.chat.clone());
                    deliveries.spawn(self.clone().deliver(piece));
                }
            }
            if stopping && deliveries.is_empty() {
                return;
            }

            let next_due = later.iter().map(|piece| piece.not_before).min();
            tokio::select! {
                Some(Ok(chat)) = deliveries.join_next() => {
                    busy_chats.remove(&chat);
                }
                _ = outbox_changed.changed() => {}
                () = clock.sleep_until(next_due) => {}
                () = self.stop.cancelled(), if !stopping => {}
            }
        }
    }

    async fn outbox_heads(&self) -> Vec<Piece> {
        let skill = self.skill.clone();
        self.store
            .run_with_retry(move |db| db.outbox_heads(&skill))
            .await
    }

    /// Makes one try, stores how it ended, and returns the piece's chat.
    async fn deliver(self: Arc<Self>, piece: Piece) -> ChatId {
        let delivery = PieceDelivery {
            piece: &piece,
            source: &*self.source,
            store: &self.store,
            feeds: &self.feeds,
            stop: &self.stop,
        };
        delivery.run().await;
        piece.chat
    }
}

/// A wait that is longer than any pause was set while the clock was ahead.
fn is_due(piece: &Piece, now: Timestamp) -> bool {
    piece.not_before <= now || piece.not_before > now.plus(MAX_PAUSE)
}
