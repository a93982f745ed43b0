//! One try at sending a piece, and what follows from it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    echo_check::wait_for_echo,
    final_edit::replace_progress,
    retry::{self, Cause, SendFailure},
};
use crate::{
    channel::{
        feed::Feeds,
        mapping::{
            client::ChannelClient,
            send::{Content, SentId, outbound, send},
        },
        source::ClientSource,
    },
    domain::{audit::AuditKind, redact, time::TimeExt},
    mcp::CallError,
    sandbox::workspace::outgoing::remove_copy,
    store::{
        Store,
        outbox::{Piece, PieceStatus},
    },
};

/// Its words must stay true if the piece is accepted right after this notice.
const NOTICE: &str = "One of my replies could not be delivered here. If it does not follow, I \
                      have set it aside, and /retry sends it again.";

/// Lets a limit on the rate of sends pass, or a server that has crashed start again.
const RECOVERY_PAUSE: Duration = Duration::from_secs(3);

pub struct PieceDelivery<'a> {
    pub piece: &'a Piece,
    pub source: &'a dyn ClientSource,
    pub store: &'a Store,
    pub feeds: &'a Feeds,
    pub stop: &'a CancellationToken,
}

struct FailedTry {
    cause: Cause,
    error: String,
}

impl FailedTry {
    fn new(cause: Cause, error: &anyhow::Error) -> Self {
        let error = redact::text(&format!("{error:#}")).into();
        Self { cause, error }
    }

    fn of_send(error: &anyhow::Error) -> Self {
        let cause = match error.downcast_ref() {
            Some(CallError::NotSent(_)) => Cause::NotTried,
            Some(CallError::Lost(_)) => Cause::Unanswered,
            Some(CallError::Rpc(_)) | None => Cause::Refused,
        };
        Self::new(cause, error)
    }
}

impl PieceDelivery<'_> {
    pub async fn run(&self) {
        let failed = match self.try_send().await {
            Ok(id) => return self.record_success(id).await,
            Err(failed) => failed,
        };
        let failure = self.postpone(failed).await;
        if !retry::wants_notice(failure) || self.send_notice(failure.cause).await.is_err() {
            return;
        }
        if self.pause().await.is_err() {
            return;
        }
        match self.try_send().await {
            Ok(id) => self.record_success(id).await,
            Err(failed) if failed.cause == Cause::NotTried => {
                self.postpone(failed).await;
            }
            Err(failed) => self.set_aside(failed.error).await,
        }
    }

    /// Returns the message's id, if there is one. It also succeeds if the piece no longer waits.
    async fn try_send(&self) -> Result<Option<SentId>, FailedTry> {
        let client = self.prepare().await;
        let client = client.map_err(|error| FailedTry::new(Cause::NotTried, &error))?;
        let piece = &self.piece.as_of(self.store.clock().now());
        let id = piece.id;
        let still_unsent = self.store.run_with_retry(move |db| db.begin_send(id)).await;
        if !still_unsent {
            return Ok(None);
        }
        if let Some(id) = replace_progress(self.store, &client, piece).await {
            return Ok(Some(id));
        }
        let content = Content {
            text: &piece.text,
            reply: piece.reply.as_deref(),
            file: piece.file.as_deref(),
        };
        let sent = self.send(&client, content).await;
        sent.map_err(|error| FailedTry::of_send(&error))
    }

    /// Waits until the piece may be given to the server. A failure here is not an attempt.
    async fn prepare(&self) -> Result<ChannelClient> {
        let client = self.source.require_client()?;
        outbound(&client)?;
        client.server.wait_until_up().await?;
        if let Some(feed) = self.feeds.of_chat(&self.piece.chat)
            && self.piece.attempts > 0
        {
            let check = wait_for_echo(self.source, &feed, self.store.clock(), self.piece.created);
            self.unless_stopping(check).await??;
        }
        self.source.require_client()
    }

    async fn send(&self, client: &ChannelClient, content: Content<'_>) -> Result<Option<SentId>> {
        if let Some(feed) = self.feeds.of_chat(&self.piece.chat) {
            feed.record_activity(self.store.clock().now());
        }
        send(client, &self.piece.chat, content).await
    }

    /// Succeeds if the chat has accepted the notice. One that fails is not queued, so notices cannot
    /// pile up while a chat refuses everything.
    async fn send_notice(&self, cause: Cause) -> Result<()> {
        if cause == Cause::Unanswered {
            self.pause().await?;
            let client = self.source.require_client()?;
            ensure!(client.server.answers_ping().await?, "the server hangs");
        }
        ensure!(!self.stop.is_cancelled(), "the daemon is stopping");
        let client = self.source.require_client()?;
        let notice = self
            .source
            .desired()
            .compose(&self.piece.chat, NOTICE, None);
        let text = notice.pieces.first().context("the notice has no text")?;

        let id = self.piece.id;
        let stored_text = text.clone();
        let begun = self.store.run(move |db| db.begin_notice(id, &stored_text));
        let notice = begun.await?.context("the piece no longer waits")?;
        // The fault may be in `$reply`, as with a thread that was deleted. But some mappings cannot
        // send without one, so notices are tried with it and without it in turn.
        let with_reply = self.piece.attempts % 2 == 1;
        let content = Content {
            text,
            reply: notice.reply.as_deref().filter(|_| with_reply),
            file: None,
        };
        self.send(&client, content).await?;
        self.audit(AuditKind::Sent, "a notice about a reply that keeps failing");
        Ok(())
    }

    async fn pause(&self) -> Result<()> {
        self.unless_stopping(sleep(RECOVERY_PAUSE)).await
    }

    async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let output = self.stop.run_until_cancelled(work).await;
        output.context("the daemon is stopping")
    }

    async fn record_success(&self, sent: Option<SentId>) {
        let piece = self.piece.clone();
        let status = self.store.run_with_retry(move |db| {
            db.mark_piece_sent(piece.id)?;
            db.remove_progress_of_piece(piece.id)?;
            if let Some(sent) = &sent {
                db.remember_own_message(
                    &piece.chat,
                    &sent.as_listed(),
                    &piece.text,
                    Some(piece.id),
                )?;
            }
            db.piece_status(piece.id)
        });
        // An operator may have dropped the piece before its try began.
        if status.await != PieceStatus::Sent {
            return;
        }
        let length = self.piece.text.chars().count();
        self.audit(AuditKind::Sent, &format!("{length} characters"));
        if let Some(copy) = self.piece.file.clone() {
            let _ = tokio::task::spawn_blocking(move || remove_copy(&copy)).await;
        }
    }

    async fn postpone(&self, FailedTry { cause, error }: FailedTry) -> SendFailure {
        let error = match &self.piece.error {
            // A shutdown is not why the piece waits.
            Some(earlier) if cause == Cause::NotTried && self.stop.is_cancelled() => {
                earlier.clone()
            }
            _ => error,
        };
        if self.piece.error.as_ref() != Some(&error) {
            self.audit_piece(AuditKind::Error, &format!("will retry: {error}"))
                .await;
        }
        let piece = self.piece.clone();
        let postponed = self.store.run_with_retry(move |db| {
            let since = |time| db.now().elapsed_since(time);
            let failure = SendFailure {
                cause,
                earlier_attempts: piece.attempts,
                age: since(piece.created),
                since_notice: db.last_notice(piece.id)?.map(since),
                since_set_aside: db.last_piece_set_aside(&piece.chat)?.map(since),
            };
            db.postpone_piece(piece.id, &error, db.now().plus(retry::pause(failure)))?;
            Ok(failure)
        });
        postponed.await
    }

    async fn set_aside(&self, error: String) {
        let id = self.piece.id;
        self.audit_piece(AuditKind::Error, &format!("a reply was set aside: {error}"))
            .await;
        self.store
            .run_with_retry(move |db| db.set_piece_aside(id, &error))
            .await;
    }

    /// Says nothing of a piece that `forget` has erased meanwhile, since an error may quote it.
    async fn audit_piece(&self, kind: AuditKind, detail: &str) {
        let id = self.piece.id;
        let is_stored = self.store.run_unsynced(move |db| db.has_piece(id)).await;
        if is_stored.unwrap_or(true) {
            self.audit(kind, detail);
        }
    }

    fn audit(&self, kind: AuditKind, detail: &str) {
        let desired = self.source.desired();
        let group = desired.group_of(&self.piece.chat);
        let group_name = group.map_or("", |group| &group.name);
        self.store.audit(group_name, kind, &self.piece.chat, detail);
    }
}
