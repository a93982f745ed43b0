//! Tells a client when its lists, or resources that it has subscribed to, have changed.

use std::{
    collections::{HashMap, VecDeque},
    future::pending,
};

use bytes::Bytes;
use futures::{FutureExt, future::join_all};
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::{
    Client, McpServer, Notes,
    message::{Message, notification},
};
use crate::{
    config::live::LiveConfig,
    domain::{ids::digest, names::Name},
    mcp::rpc,
};

const KINDS: [&str; 3] = ["tools", "prompts", "resources"];

/// Per group over all its sessions, and per `subscriptions/listen`.
const MAX_SUBSCRIBED: usize = 256;
const MAX_URI: usize = 4096;

/// Sessions and URIs. A session has no end that we could see, so the oldest entry makes room.
pub type Subscribed = watch::Sender<HashMap<Name, VecDeque<(String, String)>>>;

impl Client {
    /// `resources/subscribe` and `resources/unsubscribe`.
    pub(super) async fn subscribe(&self, message: &Message) -> Result<Value, Value> {
        let uri = message
            .params
            .uri
            .clone()
            .filter(|uri| uri.len() <= MAX_URI);
        let uri = uri.ok_or_else(|| {
            rpc::error(
                rpc::INVALID_PARAMS,
                &format!("this needs a `uri` of at most {MAX_URI} bytes"),
            )
        })?;
        let wanted = message.is("resources/subscribe");
        if wanted {
            self.gateway
                .relay
                .request(&self.caller, "resources/subscribe", &json!({"uri": uri}))
                .await?;
        }
        let entry = (self.session.clone(), uri);
        self.gateway.sessions.subscribed.send_modify(|all| {
            let entries = all.entry(self.caller.group.clone()).or_default();
            entries.retain(|other| *other != entry);
            if wanted {
                entries.truncate(MAX_SUBSCRIBED - 1);
                entries.push_front(entry);
            }
        });
        Ok(json!({}))
    }

    /// For a client from before 2026-07-28, which hears of all lists unasked.
    pub(super) async fn announce_changes(&self, notes: &Notes) {
        let (untagged, mut subscribed) = (json!({}), self.gateway.sessions.subscribed.subscribe());
        let own = |all: &HashMap<Name, VecDeque<(String, String)>>| -> Vec<String> {
            let entries = all.get(&self.caller.group).into_iter().flatten();
            entries
                .filter(|(session, _)| *session == self.session)
                .map(|(_, uri)| uri.clone())
                .collect()
        };
        let resources = async {
            loop {
                let uris = own(&subscribed.borrow());
                tokio::select! {
                    () = self.watch_resources(&uris, &untagged, notes) => {}
                    _ = subscribed.wait_for(|all| own(all) != uris) => {}
                }
            }
        };
        tokio::select! {
            () = self.watch_lists(&KINDS, &untagged, None, notes) => {}
            () = resources => {}
        }
    }

    /// `subscriptions/listen`. It ends when the group leaves the config.
    pub(super) async fn listen(&self, message: &Message, notes: &Notes) -> Result<Value, Value> {
        let id = message
            .id
            .as_ref()
            .and_then(|id| serde_json::from_str::<Value>(id.get()).ok());
        let id = id.ok_or_else(|| {
            rpc::error(
                rpc::INVALID_REQUEST,
                "the id must be a string or an integer",
            )
        })?;
        let (asked, offered) = (
            message
                .params
                .notifications
                .as_deref()
                .unwrap_or(&Value::Null),
            self.capabilities(),
        );
        let kinds: Vec<_> = KINDS
            .into_iter()
            .filter(|kind| asked[format!("{kind}ListChanged")] == true && offered[kind].is_object())
            .collect();
        let mut uris = Vec::new();
        for uri in asked["resourceSubscriptions"]
            .as_array()
            .into_iter()
            .flatten()
            .take(MAX_SUBSCRIBED)
        {
            if self
                .gateway
                .relay
                .request(&self.caller, "resources/subscribe", &json!({"uri": uri}))
                .await
                .is_ok()
            {
                uris.extend(uri.as_str().map(String::from));
            }
        }
        let tag = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": id}});
        let mut accepted = tag.clone();
        accepted["notifications"] = kinds
            .iter()
            .map(|kind| (format!("{kind}ListChanged"), true))
            .collect();
        if !uris.is_empty() {
            accepted["notifications"]["resourceSubscriptions"] = json!(uris);
        }
        let (greeting, greeted) = (
            notification("notifications/subscriptions/acknowledged", &accepted),
            Notify::new(),
        );
        let resources = async {
            greeted.notified().await;
            self.watch_resources(&uris, &tag, notes).await;
        };
        tokio::select! {
            () = self.watch_lists(&kinds, &tag, Some((greeting, &greeted)), notes) => {}
            () = resources => {}
        }
        Ok(tag)
    }

    /// Tells of a change only when this client's own view differs, so it learns nothing of others'.
    /// The greeting goes out once the first view is taken, so that no later change is missed.
    async fn watch_lists(
        &self,
        kinds: &[&str],
        tag: &Value,
        mut greeting: Option<(Bytes, &Notify)>,
        notes: &Notes,
    ) {
        let McpServer {
            dispatcher,
            relay,
            config,
            ..
        } = &*self.gateway;
        let mut changed = self.changes();
        let mut known = HashMap::new();
        while config.group(&self.caller.group).is_some() {
            for kind in kinds {
                let list = match *kind {
                    "tools" => Ok(Value::from(dispatcher.list(&self.caller).await).into()),
                    _ => {
                        relay
                            .request(&self.caller, &format!("{kind}/list"), &Value::Null)
                            .await
                    }
                };
                let view = list.map(|list| digest(list.0)).ok();
                if known
                    .insert(kind, view.clone())
                    .is_some_and(|before| before != view)
                {
                    let _ = notes
                        .send(notification(
                            &format!("notifications/{kind}/list_changed"),
                            tag,
                        ))
                        .await;
                }
            }
            if let Some((greeting, greeted)) = greeting.take() {
                let _ = notes.send(greeting).await;
                greeted.notify_one();
            }
            changed.next().await;
        }
    }

    /// Never ends. After a reload or a server's restart, it asks for the grants and subscribes again.
    async fn watch_resources(&self, uris: &[String], tag: &Value, notes: &Notes) {
        let tell = |uri: &str| {
            let mut params = tag.clone();
            params["uri"] = uri.into();
            notes
                .send(notification("notifications/resources/updated", &params))
                .map(drop)
        };
        let mut changed = self.changes();
        loop {
            let all = join_all(
                uris.iter()
                    .map(|uri| self.gateway.relay.follow(&self.caller, uri, || tell(uri))),
            );
            tokio::select! {
                biased;
                () = all.then(|_| pending()) => {}
                () = changed.next() => {}
            }
        }
    }

    fn changes(&self) -> Changes {
        let config = self.gateway.config.subscribe();
        Changes {
            config,
            bridges: self.gateway.bridges_changed.subscribe(),
        }
    }
}

struct Changes {
    config: LiveConfig,
    bridges: watch::Receiver<()>,
}

impl Changes {
    async fn next(&mut self) {
        tokio::select! {
            () = self.config.changed() => {}
            Ok(()) = self.bridges.changed() => {}
        }
    }
}
