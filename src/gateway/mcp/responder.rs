//! Turns a client's messages into responses, on any transport.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::{OptionFuture, join_all};

use super::{
    cancellation::{RunningRequest, RunningRequests},
    client::{Client, ClientSender},
    methods::Methods,
    quota::count_response,
};
use crate::{
    http::quota::Quotas,
    mcp::{
        rpc,
        server::{Message, Messages, response},
    },
};

pub struct Responder {
    methods: Methods,
    running: RunningRequests,
    quotas: Arc<Quotas>,
}

impl Responder {
    pub fn new(methods: Methods, quotas: Arc<Quotas>) -> Self {
        Self {
            methods,
            running: RunningRequests::default(),
            quotas,
        }
    }

    /// Returns the response, unless the messages need none. Notifications that come before the
    /// response go to `outgoing`.
    pub async fn respond(
        &self,
        client: &Client,
        messages: &Messages,
        outgoing: Option<&ClientSender>,
    ) -> Option<Bytes> {
        match messages {
            Messages::Single(message) => self.respond_to_one(client, message, outgoing).await,
            // The rare path is boxed, to keep the future of a tool call small.
            Messages::Batch(batch) => {
                Box::pin(self.respond_to_batch(client, batch, outgoing)).await
            }
        }
    }

    async fn respond_to_batch(
        &self,
        client: &Client,
        batch: &[Message],
        outgoing: Option<&ClientSender>,
    ) -> Option<Bytes> {
        let pending = batch
            .iter()
            .map(|message| self.respond_to_one(client, message, outgoing));
        let responses: Vec<_> = join_all(pending).await.into_iter().flatten().collect();
        if responses.is_empty() {
            return None;
        }
        // This drops the single responses, so their share of the quota is free for the joined one.
        let joined = response::batch(responses);
        Some(self.within_quota(client, batch.first()?, joined))
    }

    async fn respond_to_one(
        &self,
        client: &Client,
        message: &Message,
        outgoing: Option<&ClientSender>,
    ) -> Option<Bytes> {
        let (Some(id), Some(method)) = (&message.id, &message.method) else {
            if let Some(id) = message.cancelled_id() {
                self.running.cancel(client, id);
            }
            return None;
        };
        let running = self.running.register(client, id.get());
        let outcome = tokio::select! {
            biased;
            outcome = self.methods.handle(client, method, message, outgoing) => outcome,
            Some(()) = OptionFuture::from(running.as_ref().map(RunningRequest::cancelled)) => {
                return response_after_cancellation(message, outgoing);
            }
        };
        let response = match outcome {
            Ok(result) => response::result(message, result),
            Err(error) => response::error(message, error),
        };
        Some(self.within_quota(client, message, response))
    }

    /// Returns `response`, or an error in its place if the group's quota has no room for it.
    fn within_quota(&self, client: &Client, request: &Message, response: Bytes) -> Bytes {
        count_response(&self.quotas, &client.caller.group, response).unwrap_or_else(|| {
            let reason = "the request was carried out, but its answer was dropped: this group has \
                          too much unread";
            response::error(request, rpc::error(rpc::INTERNAL_ERROR, reason))
        })
    }
}

/// MCP asks that a cancelled request gets no response. That is possible on a stream, but a plain
/// HTTP request must be answered.
fn response_after_cancellation(
    request: &Message,
    outgoing: Option<&ClientSender>,
) -> Option<Bytes> {
    if outgoing.is_some() {
        return None;
    }
    let error = rpc::error(rpc::CANCELLED, "the request was cancelled");
    Some(response::error(request, error))
}
