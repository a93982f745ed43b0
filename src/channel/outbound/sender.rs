//! The loop that takes pieces from the outbox and tries to send them.

use std::{collections::HashSet, path::Path, sync::Arc};

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{
    echo_check::wait_for_echo,
    retry::{self, Cause, Decision, SendFailure},
};
use crate::{
    channel::{
        feed::Feeds,
        mapping::send::{Content, send},
        source::ClientSource,
    },
    domain::{
        audit::AuditKind,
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
                heads.into_iter().partition(|piece| piece.not_before <= now);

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
        let cause_of_failure = match self.source.client() {
            Some(client) if client.channel.outbound.is_none() => Cause::NoOutbound,
            _ => Cause::Other,
        };
        match self.try_send(&piece).await {
            Ok(()) => self.record_success(&piece).await,
            Err(error) => {
                let error = format!("{error:#}");
                self.record_failure(&piece, cause_of_failure, error).await;
            }
        }
        piece.chat
    }

    async fn try_send(&self, piece: &Piece) -> Result<()> {
        let clock = self.store.clock();
        // A server that is down has seen nothing, so this failure does not count as an attempt.
        self.source.require_client()?.server.wait_until_up().await?;

        let feed = self.feeds.of_chat(&piece.chat);
        if let Some(feed) = &feed
            && piece.attempts > 0
        {
            let check = wait_for_echo(&*self.source, feed, clock, piece.created);
            let checked = self.stop.run_until_cancelled(check).await;
            checked.context("the daemon is stopping")??;
        }

        let id = piece.id;
        let still_unsent = self.store.run_with_retry(move |db| db.begin_send(id)).await;
        if !still_unsent {
            return Ok(());
        }
        if let Some(feed) = feed {
            feed.record_activity(clock.now());
        }
        let content = Content {
            text: &piece.text,
            reply: piece.reply.as_deref(),
            file: piece.file.as_deref(),
        };
        send(&self.source.require_client()?, &piece.chat, content).await
    }

    async fn record_success(&self, piece: &Piece) {
        let id = piece.id;
        let length = piece.text.chars().count();
        self.audit(piece, AuditKind::Sent, &format!("{length} characters"));
        self.store
            .run_with_retry(move |db| db.mark_piece_sent(id))
            .await;
        remove_file_copy(piece).await;
    }

    async fn record_failure(&self, piece: &Piece, cause: Cause, error: String) {
        let id = piece.id;
        let now = self.store.clock().now();
        let failure = SendFailure {
            cause,
            earlier_attempts: piece.attempts,
            age: now.elapsed_since(piece.created),
        };
        match retry::decide(failure) {
            Decision::RetryAfter(pause) => {
                if piece.error.as_ref() != Some(&error) {
                    self.audit(piece, AuditKind::Error, &format!("will retry: {error}"));
                }
                self.store
                    .run_with_retry(move |db| db.postpone_piece(id, &error, now.plus(pause)))
                    .await;
            }
            Decision::SetAside => {
                let detail = format!("a reply was set aside: {error}");
                self.audit(piece, AuditKind::Error, &detail);
                self.store
                    .run_with_retry(move |db| db.set_piece_aside(id, &error))
                    .await;
                remove_file_copy(piece).await;
            }
        }
    }

    fn audit(&self, piece: &Piece, kind: AuditKind, detail: &str) {
        let desired = self.source.desired();
        let group = desired.group_of(&piece.chat);
        let group_name = group.map_or("", |group| &group.name);
        self.store.audit(group_name, kind, &piece.chat, detail);
    }
}

/// Removes the host's copy of the piece's file, which has a directory of its own.
async fn remove_file_copy(piece: &Piece) {
    if let Some(directory) = piece.file.as_deref().and_then(Path::parent) {
        let _ = tokio::fs::remove_dir_all(directory).await;
    }
}
