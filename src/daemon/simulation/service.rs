//! The chat service, with the tools `list` and `send`.

use std::{
    future::pending,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    history::{ChatFault, MessageKind},
    world::{Outside, labels_in},
};
use crate::{
    channel::{ChannelClient, ChatServer, ClientSource, Jq},
    config::{desired::Desired, live::LiveConfig},
    domain::names::Name,
    mcp::{Pushes, RawJson},
};

pub static SKILL: LazyLock<Name> = LazyLock::new(|| "chat".parse().unwrap());

/// How long a call takes to reach the service, and its answer to come back.
const LATENCY: Duration = Duration::from_millis(100);

/// A real service ends a long poll sooner, but each poll takes time to simulate.
const MAX_HOLD: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub struct Service {
    pub outside: Outside,
    pub config: LiveConfig,
    pub jq: Arc<Jq>,
}

#[derive(Deserialize)]
struct ListArguments {
    after: Option<usize>,
}

#[derive(Deserialize)]
struct SendArguments {
    chat: String,
    text: String,
}

impl Service {
    fn fault(&self) -> Option<ChatFault> {
        let world = self.outside.world();
        let outage = world.chat_outage.as_ref()?;
        (self.outside.clock.now() < outage.until).then_some(outage.fault)
    }

    /// Holds the call until there is something to list, or for [`MAX_HOLD`].
    async fn list(&self, arguments: ListArguments) -> Result<String> {
        let known = arguments.after.unwrap_or(0);
        loop {
            let can_be_read = matches!(self.fault(), None | Some(ChatFault::SendsFail));
            ensure!(can_be_read, "the service is down");
            if self.outside.world().posts.len() > known {
                sleep(LATENCY).await;
                return Ok(serde_json::to_string(&self.outside.world().posts[known..])?);
            }
            if timeout(MAX_HOLD, self.outside.changed.notified())
                .await
                .is_err()
            {
                return Ok("[]".into());
            }
        }
    }

    async fn send(&self, SendArguments { chat, text }: SendArguments) -> Result<String> {
        sleep(LATENCY).await;
        ensure!(self.fault().is_none(), "the service is down");
        self.check_content(&text)?;
        self.outside
            .post(&chat, None, &text, self.outside.clock.now());
        sleep(LATENCY).await;
        let is_lost = std::mem::take(&mut self.outside.world().loses_next_answer);
        ensure!(!is_lost, "the connection was reset");
        Ok("{}".into())
    }

    fn check_content(&self, text: &str) -> Result<()> {
        let mut world = self.outside.world();
        let mut words = text.split_whitespace();
        if words.any(|word| world.has_kind(word, MessageKind::Unanswerable)) {
            let labels = labels_in(text).into_iter().map(String::from);
            world.refused.extend(labels);
            bail!("this content is not allowed");
        }
        Ok(())
    }
}

impl ChatServer for Service {
    fn wait_until_up(&self) -> BoxFuture<'_, Result<()>> {
        let is_up = self.fault() != Some(ChatFault::ServerDown);
        Box::pin(async move {
            ensure!(is_up, "the server does not run");
            Ok(())
        })
    }

    fn answers_ping(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async { self.wait_until_up().await.and(Ok(true)) })
    }

    fn call_tool<'a>(&'a self, tool: &'a str, json: &'a str) -> BoxFuture<'a, Result<RawJson>> {
        Box::pin(async move {
            let text = match tool {
                "list" => self.list(serde_json::from_str(json)?).await?,
                _ => self.send(serde_json::from_str(json)?).await?,
            };
            let result = json!({"content": [{"type": "text", "text": text}]});
            Ok(RawJson(result.to_string().into()))
        })
    }

    fn pushes(&self) -> Pushes {
        Arc::new(mpsc::channel(1).1.into())
    }
}

impl ClientSource for Service {
    fn client(&self) -> Option<ChannelClient> {
        let desired = self.config.get();
        Some(ChannelClient {
            skill: SKILL.clone(),
            channel: desired.channels[&*SKILL].clone(),
            settings: desired.settings.clone(),
            server: Arc::new(self.clone()),
            jq: self.jq.clone(),
        })
    }

    fn desired(&self) -> Arc<Desired> {
        self.config.get()
    }

    fn server_replaced<'a>(&'a self, _: &'a ChannelClient) -> BoxFuture<'a, ()> {
        Box::pin(pending())
    }
}
