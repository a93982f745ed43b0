//! Serves a client that stays connected, with one stream for each direction.

use std::{sync::Arc, task::Poll};

use futures::{Stream, StreamExt, stream};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{
    client::{Client, ClientSender},
    notifier::Notifier,
    responder::Responder,
};
use crate::mcp::server::{Message, parse};

/// A client's further messages are not read until one of these has been answered.
const MAX_MESSAGES_AT_ONCE: usize = 128;

#[derive(Clone)]
pub struct StreamTransport {
    pub responder: Arc<Responder>,
    pub notifier: Arc<Notifier>,
}

/// What the messages of one client share.
struct Connection<'a> {
    client: &'a Client,
    outgoing: &'a ClientSender,
    handshake_done: Notify,
    incoming_ended: CancellationToken,
}

impl StreamTransport {
    /// Answers messages as they come, until they have ended and are all answered.
    pub async fn serve(
        &self,
        client: &Client,
        incoming: impl Stream<Item: AsRef<[u8]>>,
        outgoing: &ClientSender,
    ) {
        let connection = Connection {
            client,
            outgoing,
            handshake_done: Notify::new(),
            incoming_ended: CancellationToken::new(),
        };
        let signal_end = stream::poll_fn(|_| {
            connection.incoming_ended.cancel();
            Poll::Ready(None)
        });
        let answer_messages =
            incoming
                .chain(signal_end)
                .for_each_concurrent(MAX_MESSAGES_AT_ONCE, async |body| {
                    self.answer(&connection, body.as_ref()).await;
                });
        let notify_of_changes = async {
            connection.handshake_done.notified().await;
            self.notifier.notify_session(client, outgoing).await;
        };
        tokio::select! {
            () = answer_messages => {}
            () = notify_of_changes => {}
        }
    }

    /// Sends the response to one message or batch, if it needs one.
    async fn answer(&self, connection: &Connection<'_>, body: &[u8]) {
        let Connection {
            client, outgoing, ..
        } = *connection;
        let response = match parse(body) {
            Ok(messages) => {
                if messages.any(Message::is_initialized) {
                    connection.handshake_done.notify_one();
                }
                let never_ends = messages.any(Message::is_listen);
                tokio::select! {
                    biased;
                    response = self.responder.respond(client, &messages, Some(outgoing)) => response,
                    () = connection.incoming_ended.cancelled(), if never_ends => None,
                }
            }
            Err(refusal) => Some(refusal),
        };
        if let Some(response) = response {
            let _ = outgoing.send(response).await;
        }
    }
}
