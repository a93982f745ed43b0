//! Decides which changes a client is told of. Before 2026-07-28, a client is told of every list,
//! and subscribes to resources one by one. A later client names all that it wants in one
//! `subscriptions/listen`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    capabilities::capabilities,
    changes::{ChangeWatcher, ListKind, Recipient},
    client::{Client, ClientSender, notify},
    subscriptions::{MAX_SUBSCRIPTIONS, Subscriptions},
};
use crate::{
    config::live::LiveConfig,
    mcp::{rpc, server::Message},
    tools::{Caller, Relay},
};

const MAX_URI_SIZE: usize = 4096;

/// The key of the URIs in a `subscriptions/listen` and in its acknowledgement.
const URIS_KEY: &str = "resourceSubscriptions";

pub struct Notifier {
    watcher: ChangeWatcher,
    relay: Arc<Relay>,
    config: LiveConfig,
    subscriptions: Subscriptions,
}

impl Notifier {
    pub fn new(watcher: ChangeWatcher, relay: Arc<Relay>, config: LiveConfig) -> Self {
        Self {
            watcher,
            relay,
            config,
            subscriptions: Subscriptions::default(),
        }
    }

    /// Carries out `resources/subscribe`.
    pub async fn subscribe(&self, client: &Client, request: &Message) -> Result<(), Value> {
        let uri = uri_of(request)?;
        self.subscribe_at_server(&client.caller, &uri.into())
            .await?;
        self.subscriptions.add(client, uri);
        Ok(())
    }

    /// Carries out `resources/unsubscribe`.
    pub fn unsubscribe(&self, client: &Client, request: &Message) -> Result<(), Value> {
        self.subscriptions.remove(client, uri_of(request)?);
        Ok(())
    }

    /// Notifies a client from before 2026-07-28, until its group leaves the config.
    pub async fn notify_session(&self, client: &Client, outgoing: &ClientSender) {
        let caller = &client.caller;
        let recipient = Recipient {
            caller,
            outgoing,
            params: &json!({}),
        };
        let watch_lists = async {
            if let Some(lists) = self.watcher.read_lists(caller, &ListKind::ALL).await {
                self.watcher.watch_lists(recipient, lists).await;
            }
        };
        let watch_resources = async {
            loop {
                let uris = self.subscriptions.uris_of(client);
                tokio::select! {
                    () = self.watcher.watch_resources(recipient, &uris) => {}
                    () = self.subscriptions.wait_for_change(client, &uris) => {}
                }
            }
        };
        tokio::select! {
            () = watch_lists => {}
            () = watch_resources => {}
        }
    }

    /// Carries out `subscriptions/listen`, which ends when the group leaves the config.
    pub async fn listen(
        &self,
        caller: &Caller,
        request: &Message,
        outgoing: &ClientSender,
    ) -> Result<Value, Value> {
        // The notifications and the result all name the subscription.
        let params = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": id_of(request)?}});
        let requested = request.params.notifications.as_deref();
        let requested = requested.unwrap_or(&Value::Null);
        let kinds = self.accept_lists(caller, requested);
        let uris = self.accept_resources(caller, requested).await;

        // The lists are read before the acknowledgement, so that no change after it is missed.
        let Some(lists) = self.watcher.read_lists(caller, &kinds).await else {
            return Ok(params);
        };
        let mut acknowledgement = params.clone();
        acknowledgement["notifications"] = describe_accepted(&kinds, &uris);
        let method = "notifications/subscriptions/acknowledged";
        notify(outgoing, method, &acknowledgement).await;

        let recipient = Recipient {
            caller,
            outgoing,
            params: &params,
        };
        tokio::select! {
            () = self.watcher.watch_lists(recipient, lists) => {}
            () = self.watcher.watch_resources(recipient, &uris) => {}
        }
        Ok(params)
    }

    /// The requested lists that we offer to this caller.
    fn accept_lists(&self, caller: &Caller, requested: &Value) -> Vec<ListKind> {
        let offered = capabilities(&self.config, caller);
        ListKind::ALL
            .into_iter()
            .filter(|&kind| requested[list_key(kind)] == true && offered[kind.name()].is_object())
            .collect()
    }

    /// The requested resources that this caller could subscribe to.
    async fn accept_resources(&self, caller: &Caller, requested: &Value) -> Vec<String> {
        let mut accepted = Vec::new();
        let Some(uris) = requested[URIS_KEY].as_array() else {
            return accepted;
        };
        for uri in uris.iter().take(MAX_SUBSCRIPTIONS) {
            if self.subscribe_at_server(caller, uri).await.is_ok()
                && let Some(uri) = uri.as_str()
            {
                accepted.push(uri.into());
            }
        }
        accepted
    }

    /// Fails unless a scope grants the resource and its server accepts the subscription.
    async fn subscribe_at_server(&self, caller: &Caller, uri: &Value) -> Result<(), Value> {
        self.relay
            .request(caller, "resources/subscribe", &json!({"uri": uri}))
            .await?;
        Ok(())
    }
}

fn uri_of(request: &Message) -> Result<&str, Value> {
    match &request.params.uri {
        Some(uri) if uri.len() <= MAX_URI_SIZE => Ok(uri),
        _ => {
            let reason = format!("this needs a `uri` of at most {MAX_URI_SIZE} bytes");
            Err(rpc::error(rpc::INVALID_PARAMS, &reason))
        }
    }
}

fn id_of(request: &Message) -> Result<Value, Value> {
    if let Some(id) = &request.id
        && let Ok(id) = serde_json::from_str(id.get())
    {
        return Ok(id);
    }
    let reason = "the id must be a string or an integer";
    Err(rpc::error(rpc::INVALID_REQUEST, reason))
}

/// The key of a list in a `subscriptions/listen` and in its acknowledgement.
fn list_key(kind: ListKind) -> String {
    format!("{}ListChanged", kind.name())
}

fn describe_accepted(kinds: &[ListKind], uris: &[String]) -> Value {
    let mut accepted: Value = kinds.iter().map(|&kind| (list_key(kind), true)).collect();
    if !uris.is_empty() {
        accepted[URIS_KEY] = json!(uris);
    }
    accepted
}
