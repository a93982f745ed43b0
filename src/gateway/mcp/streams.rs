//! Clients that stay connected, whose messages are answered as they come.

use std::task::Poll;

use bytes::Bytes;
use futures::{Stream, StreamExt, future::join_all, stream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{
    Client, Notes,
    message::{
        Message, {self},
    },
};

impl Client {
    /// Answers a message or a batch.
    pub(super) async fn answer_all(
        &self,
        messages: &[Message],
        batch: bool,
        notes: Option<&Notes>,
    ) -> Option<Bytes> {
        if let ([message], false) = (messages, batch) {
            return self.answer(message, notes).await;
        }
        let answers: Vec<_> = join_all(messages.iter().map(|message| self.answer(message, notes)))
            .await
            .into_iter()
            .flatten()
            .collect();
        let joined =
            (!answers.is_empty()).then(|| [b"[", &answers.join(&b","[..])[..], b"]"].concat());
        drop(answers);
        Some(self.charged(messages.first()?, joined?.into()))
    }

    /// Serves a client whose messages and ours each travel on one stream, until its messages end
    /// and are all answered.
    pub async fn converse(&self, incoming: impl Stream<Item = impl AsRef<[u8]>>, outgoing: &Notes) {
        let (initialized, ended) = (Notify::new(), CancellationToken::new());
        let incoming = incoming.chain(stream::poll_fn(|_| {
            ended.cancel();
            Poll::Ready(None)
        }));
        let requests = incoming.for_each_concurrent(128, async |body| {
            let answer = match message::parse(body.as_ref()) {
                Ok((messages, batch)) => {
                    let has = |method| messages.iter().any(|message| message.is(method));
                    if has("notifications/initialized") {
                        initialized.notify_one();
                    }
                    tokio::select! {
                        biased;
                        answer = self.answer_all(&messages, batch, Some(outgoing)) => answer,
                        // It would never end by itself.
                        () = ended.cancelled(), if has("subscriptions/listen") => None,
                    }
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
}
