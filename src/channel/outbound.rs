//! Sends what is in the outbox, in order within each chat. Nothing else retries a send.

use std::{
    collections::HashSet,
    path::Path,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{Runner, feed::Feed, line::Line};
use crate::{
    config::types::{Call, Outbound},
    domain::{
        audit::AuditKind,
        names::ChatId,
        time::{millis, now, sleep_until},
    },
    policy::{backoff, jq::vars},
    store::{
        Topic,
        outbox::{Fate, Piece},
    },
};

const GIVE_UP_AFTER: i64 = 86_400_000;
const ECHO_DELAY: Duration = Duration::from_secs(1);
/// After this long, a second copy is a smaller harm than none.
const SEND_BLIND_AFTER: i64 = 600_000;
const CHATS_AT_ONCE: usize = 16;

impl Runner {
    /// Once it is told to stop, it sends what is due and returns.
    pub async fn send_all(self: Arc<Self>) {
        let mut changed = self.store.watch(Topic::Outbox);
        let (mut busy, mut sends) = (HashSet::new(), JoinSet::new());
        loop {
            changed.mark_unchanged();
            let (skill, stopping) = (self.skill.clone(), self.stop.is_cancelled());
            let heads = self
                .store
                .run_with_retry(move |db| db.outbox_heads(&skill))
                .await;
            let idle = heads
                .into_iter()
                .filter(|piece| !busy.contains(&piece.chat))
                .filter(|piece| !stopping || piece.attempts == 0);
            let (due, later): (Vec<_>, Vec<_>) = idle.partition(|piece| piece.not_before <= now());
            for piece in due
                .into_iter()
                .take(CHATS_AT_ONCE - busy.len())
                .filter(|_| self.line().is_some())
            {
                busy.insert(piece.chat.clone());
                sends.spawn(self.clone().deliver(piece));
            }
            if stopping && sends.is_empty() {
                return;
            }
            tokio::select! {
                Some(Ok(chat)) = sends.join_next() => drop(busy.remove(&chat)),
                _ = changed.changed() => {}
                () = sleep_until(later.iter().map(|piece| piece.not_before).min()) => {}
                () = self.stop.cancelled(), if !stopping => {}
            }
        }
    }

    async fn deliver(self: Arc<Self>, piece: Piece) -> ChatId {
        let Piece { id, attempts, .. } = piece;
        let hopeless = self
            .line()
            .is_some_and(|line| line.channel.outbound.is_none());
        let fate = match self.attempt(&piece).await {
            Ok(()) => Fate::Sent,
            Err(error) if hopeless || now() - piece.created > GIVE_UP_AFTER => {
                Fate::SetAside(format!("{error:#}"))
            }
            Err(error) => Fate::Waiting(Some(format!("{error:#}"))),
        };
        let group = self
            .current
            .borrow()
            .desired
            .group_of(&piece.chat)
            .map(|group| group.name.to_string())
            .unwrap_or_default();
        let audit = |kind, detail: String| self.store.audit(&group, kind, &piece.chat, &detail);
        match &fate {
            Fate::Sent => audit(
                AuditKind::Sent,
                format!("{} characters", piece.text.chars().count()),
            ),
            Fate::Waiting(error) if *error == piece.error => {}
            Fate::Waiting(error) => audit(
                AuditKind::Error,
                format!("will retry: {}", error.as_deref().unwrap_or("")),
            ),
            Fate::SetAside(error) => {
                audit(AuditKind::Error, format!("a reply was set aside: {error}"))
            }
        }
        let copy = piece
            .file
            .as_deref()
            .and_then(Path::parent)
            .filter(|_| !matches!(fate, Fate::Waiting(_)));
        // While the server is down there are no tries to count, so the piece's age counts too.
        let pause = millis(backoff::after(attempts + 2, Duration::from_secs(300)));
        let retry_at = now() + pause.max(((now() - piece.created) / 10).min(30_000));
        self.store
            .run_with_retry(move |db| db.end_send(id, &fate, retry_at))
            .await;
        if let Some(copy) = copy {
            let _ = tokio::fs::remove_dir_all(copy).await;
        }
        piece.chat
    }

    async fn attempt(&self, piece: &Piece) -> Result<()> {
        // A server that is down has seen nothing, so that is no try.
        self.line()
            .context("the skill is gone")?
            .bridge
            .session()
            .await?;
        let feed = self.feed_of(&piece.chat);
        if let Some(feed) = feed.as_ref().filter(|_| piece.attempts > 0) {
            self.stop
                .run_until_cancelled(self.look_for_echo(feed, piece))
                .await
                .context("the daemon is stopping")??;
        }
        let id = piece.id;
        if !self.store.run_with_retry(move |db| db.begin_send(id)).await {
            return Ok(());
        }
        if let Some(feed) = feed {
            feed.last_activity.store(now(), Ordering::Relaxed);
        }
        self.line().context("the skill is gone")?.send(piece).await
    }

    /// Even a send that reported a failure may have arrived, and then a fresh poll shows it.
    async fn look_for_echo(&self, feed: &Feed, piece: &Piece) -> Result<()> {
        if !self.line().is_some_and(|line| line.polls_on_demand()) {
            sleep(ECHO_DELAY).await;
            return Ok(());
        }
        // A server that hung may answer a poll before it gets to the old send, so one is not enough.
        for pause in [Duration::ZERO, ECHO_DELAY] {
            sleep(pause).await;
            let (asked, mut health) = (now(), feed.health.subscribe());
            feed.poke.notify_one();
            let polled = timeout(
                Duration::from_secs(10),
                health.wait_for(|health| health.polled >= asked || health.holding),
            );
            let polled = polled
                .await
                .ok()
                .and_then(|health| Some(health.ok()?.polled >= asked));
            let looked = match polled {
                // A poll that is held would have returned with the echo, unless the server hangs.
                Some(false) => {
                    self.line()
                        .context("the skill is gone")?
                        .bridge
                        .session()
                        .await?
                        .answers()
                        .await
                }
                polled => polled.is_some(),
            };
            ensure!(
                looked || now() - piece.created > SEND_BLIND_AFTER,
                "the chat cannot be read, to see whether the last try arrived"
            );
        }
        Ok(())
    }
}

impl Line {
    async fn send(&self, piece: &Piece) -> Result<()> {
        let outbound = self
            .channel
            .outbound
            .as_ref()
            .context("the skill has no `outbound`")?;
        let (text, reply) = (
            Value::from(&*piece.text).to_string(),
            piece.reply.as_deref().unwrap_or("null"),
        );
        let Some(file) = &piece.file else {
            let vars = self.vars(vars::SEND, Some(&piece.chat), &[&text, reply]);
            return self
                .perform("outbound", &route(outbound, piece.chat.id())?, &vars)
                .await;
        };
        let mime = mime_guess::from_path(file).first_or_octet_stream();
        let about = [
            file.to_str(),
            file.file_name().and_then(|name| name.to_str()),
            Some(mime.as_ref()),
        ];
        let [path, name, mime] = about.map(|text| Value::from(text).to_string());
        let vars = self.vars(
            vars::SEND_FILE,
            Some(&piece.chat),
            &[&text, reply, &path, &name, &mime],
        );
        self.perform(
            "outbound.file",
            outbound
                .file
                .as_ref()
                .context("the skill has no `outbound.file`")?,
            &vars,
        )
        .await
    }
}

fn route(outbound: &Outbound, chat: &str) -> Result<Call> {
    for route in outbound.routes.values() {
        if regex::Regex::new(&route.chat)?.is_match(chat) {
            return Ok(Call {
                tool: route.tool.clone(),
                args: route.args.clone(),
                ok: route.ok.clone().or(outbound.ok.clone()),
            });
        }
    }
    Ok(Call {
        tool: outbound.tool.clone(),
        args: outbound.args.clone(),
        ok: outbound.ok.clone(),
    })
}
