//! Watches lists and resources for one caller, and sends a notification for each change.

use std::{future::pending, sync::Arc};

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::watch;

use super::client::{ClientSender, notify};
use crate::{
    config::live::LiveConfig,
    domain::ids::digest,
    mcp::RawJson,
    tools::{Caller, Dispatcher, Relay},
};

#[derive(Clone, Copy)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
}

impl ListKind {
    pub const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// The word for this list in the names of methods and capabilities.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
        }
    }
}

/// Who is notified, and how.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub caller: &'a Caller,
    pub outgoing: &'a ClientSender,
    /// The params that every notification has.
    pub params: &'a Value,
}

/// A caller's lists as they were at one time. No change after that time is missed.
pub struct KnownLists {
    lists: Vec<KnownList>,
    signals: ChangeSignals,
}

struct KnownList {
    kind: ListKind,
    /// `None` if the list could not be read.
    digest: Option<String>,
}

pub struct ChangeWatcher {
    pub dispatcher: Arc<Dispatcher>,
    pub relay: Arc<Relay>,
    pub config: LiveConfig,
    /// Changes when the state or the lists of any bridge do.
    pub bridges_changed: watch::Sender<()>,
}

impl ChangeWatcher {
    /// Returns `None` if the caller's group has left the config.
    pub async fn read_lists(&self, caller: &Caller, kinds: &[ListKind]) -> Option<KnownLists> {
        let signals = self.signals();
        self.config.group(&caller.group)?;
        let mut lists = Vec::new();
        for &kind in kinds {
            let digest = self.digest_of(caller, kind).await;
            lists.push(KnownList { kind, digest });
        }
        Some(KnownLists { lists, signals })
    }

    /// Runs until the group leaves the config. It notifies only when a list differs as this
    /// caller sees it, so the caller learns nothing about the lists of others.
    pub async fn watch_lists(&self, recipient: Recipient<'_>, mut known: KnownLists) {
        loop {
            known.signals.next().await;
            if self.config.group(&recipient.caller.group).is_none() {
                return;
            }
            for list in &mut known.lists {
                let digest = self.digest_of(recipient.caller, list.kind).await;
                if digest != list.digest {
                    list.digest = digest;
                    let method = format!("notifications/{}/list_changed", list.kind.name());
                    notify(recipient.outgoing, &method, recipient.params).await;
                }
            }
        }
    }

    /// Never returns. After a reload or the restart of a server, it checks the grants and
    /// subscribes again.
    pub async fn watch_resources(&self, recipient: Recipient<'_>, uris: &[String]) {
        let mut signals = self.signals();
        loop {
            let watch_all = async {
                join_all(uris.iter().map(|uri| self.watch_resource(recipient, uri))).await;
                pending().await
            };
            tokio::select! {
                biased;
                () = watch_all => {}
                () = signals.next() => {}
            }
        }
    }

    async fn watch_resource(&self, recipient: Recipient<'_>, uri: &str) {
        let on_change = || async move {
            let mut params = recipient.params.clone();
            params["uri"] = uri.into();
            let method = "notifications/resources/updated";
            notify(recipient.outgoing, method, &params).await;
        };
        self.relay
            .watch_resource(recipient.caller, uri, on_change)
            .await;
    }

    async fn digest_of(&self, caller: &Caller, kind: ListKind) -> Option<String> {
        let list = match kind {
            ListKind::Tools => RawJson::from(Value::from(self.dispatcher.list(caller).await)),
            ListKind::Prompts | ListKind::Resources => {
                let method = format!("{}/list", kind.name());
                let outcome = self.relay.request(caller, &method, &Value::Null).await;
                outcome.ok()?
            }
        };
        Some(digest(list.0))
    }

    fn signals(&self) -> ChangeSignals {
        ChangeSignals {
            config: self.config.subscribe(),
            bridges: self.bridges_changed.subscribe(),
        }
    }
}

/// The events after which a caller may see something else.
struct ChangeSignals {
    config: LiveConfig,
    bridges: watch::Receiver<()>,
}

impl ChangeSignals {
    async fn next(&mut self) {
        tokio::select! {
            () = self.config.changed() => {}
            Ok(()) = self.bridges.changed() => {}
        }
    }
}
