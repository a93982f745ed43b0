//! Clients that stay connected: their messages as they come, and news of changed lists.

use bytes::Bytes;
use futures::{Stream, StreamExt, future::join_all};
use serde_json::{Value, json};

use super::{
    Client, Notes,
    message::{self, Message},
};

const KINDS: [&str; 3] = ["tools", "prompts", "resources"];

impl Client {
    /// Answers a message or a batch.
    pub(super) async fn answer_all(&self, messages: &[Message], batch: bool, notes: Option<&Notes>) -> Option<Bytes> {
        if let ([message], false) = (messages, batch) {
            return self.answer(message, notes).await;
        }
        let answers: Vec<_> =
            join_all(messages.iter().map(|message| self.answer(message, notes))).await.into_iter().flatten().collect();
        (!answers.is_empty()).then(|| [b"[", &answers.join(&b","[..])[..], b"]"].concat().into())
    }

    /// Serves a client whose messages and ours each travel on one stream, until its messages end
    /// and are all answered.
    pub async fn converse(&self, incoming: impl Stream<Item = Vec<u8>>, outgoing: &Notes) {
        let initialized = tokio::sync::Notify::new();
        let requests = incoming.for_each_concurrent(128, async |body| {
            let answer = match message::parse(&body) {
                Ok((messages, batch)) => {
                    if messages.iter().any(|message| message.method.as_deref() == Some("notifications/initialized")) {
                        initialized.notify_one();
                    }
                    self.answer_all(&messages, batch, Some(outgoing)).await
                }
                Err(refusal) => Some(refusal),
            };
            if let Some(answer) = answer {
                let _ = outgoing.send(answer).await;
            }
        });
        let news = async {
            initialized.notified().await;
            self.announce_changes(outgoing).await;
        };
        tokio::select! {
            () = requests => {}
            () = news => {}
        }
    }

    /// For a client from before 2026-07-28, which hears of all changes unasked.
    pub(super) async fn announce_changes(&self, notes: &Notes) {
        self.watch_lists(&KINDS, &json!({}), None, notes).await;
    }

    /// `subscriptions/listen`. It ends when the group leaves the config.
    pub(super) async fn subscribe(&self, message: &Message, notes: &Notes) -> Value {
        let (asked, offered) = (json!(message.params.notifications), self.capabilities());
        let kinds: Vec<_> = KINDS
            .into_iter()
            .filter(|kind| asked[format!("{kind}ListChanged")] == true && offered[kind].is_object())
            .collect();
        let tag = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": message.id}});
        let mut accepted = tag.clone();
        accepted["notifications"] = kinds.iter().map(|kind| (format!("{kind}ListChanged"), true)).collect();
        self.watch_lists(
            &kinds,
            &tag,
            Some(message::notification("notifications/subscriptions/acknowledged", &accepted)),
            notes,
        )
        .await;
        tag
    }

    /// Tells of a change only when this client's own view differs, so it learns nothing of others'.
    async fn watch_lists(&self, kinds: &[&str], params: &Value, mut greeting: Option<Bytes>, notes: &Notes) {
        let dispatcher = &self.gateway.dispatcher;
        let (mut config, mut bridges) = (dispatcher.current.clone(), self.gateway.with.changed.subscribe());
        let mut known: Option<Vec<String>> = None;
        while dispatcher.group(&self.caller.group).is_some() {
            let mut views = Vec::new();
            for kind in kinds {
                let list = match *kind {
                    "tools" => Ok(Value::from(dispatcher.tools(&self.caller).await).into()),
                    _ => dispatcher.relay(&self.caller, &format!("{kind}/list"), &Value::Null).await,
                };
                views.push(list.map(|list| crate::host::digest(list.0)).unwrap_or_default());
            }
            let changed =
                kinds.iter().zip(views.iter().zip(known.iter().flatten())).filter(|(_, (now, before))| now != before);
            let news: Vec<_> = changed
                .map(|(kind, _)| message::notification(&format!("notifications/{kind}/list_changed"), params))
                .collect();
            for note in greeting.take().into_iter().chain(news) {
                let _ = notes.send(note).await;
            }
            known = Some(views);
            tokio::select! {
                Ok(()) = config.changed() => {}
                Ok(()) = bridges.changed() => {}
                else => return,
            }
        }
    }
}
