//! MCP over HTTP: Streamable HTTP in every revision, and the legacy SSE transport of 2024-11-05.
//! Results stay raw JSON, as they do on a pipe.

mod client;
mod mirror;
mod notifications;
mod post;
mod read;

use std::{collections::HashMap, pin::pin};

use futures::{
    StreamExt,
    future::{AbortHandle, abortable},
    stream::FuturesUnordered,
};
use serde_json::Value;
use tokio::sync::mpsc;

use self::post::MessageSender;
pub use self::{client::HttpClient, mirror::header_arguments};
use super::{call::CallError, connection::Connection, oauth::NotAuthorized, protocol};
use crate::domain::redact;

/// Posts each outgoing line, many at a time, and delivers what the server sends. When the server
/// can no longer be reached, this returns the reason.
pub async fn run(
    client: HttpClient,
    mut outgoing: mpsc::Receiver<String>,
    connection: &Connection,
) -> String {
    let sender = MessageSender::new(&client, connection);
    let mut posts = FuturesUnordered::new();
    let mut abort_handles = HashMap::new();
    let mut notifications = pin!(notifications::listen(&client, connection));
    loop {
        tokio::select! {
            Some(line) = outgoing.recv() => {
                let Some(message) = parse_or_fail(&line, connection) else {
                    continue;
                };
                if message["method"] == protocol::CANCELLED {
                    let cancelled_id = &message["params"]["requestId"];
                    abort_handles.remove(cancelled_id).inspect(AbortHandle::abort);
                    // In a revision without a handshake, closing the HTTP request is the whole
                    // cancellation.
                    if !client.has_negotiated_version() {
                        continue;
                    }
                }
                let id = message["id"].clone();
                let (post, abort_handle) = abortable(sender.send(line, message));
                abort_handles.insert(id.clone(), abort_handle);
                posts.push(async move { (id, post.await) });
            }
            Some((id, outcome)) = posts.next() => {
                abort_handles.remove(&id);
                if let Ok(Err(error)) = outcome {
                    fail_if_never_sent(&id, &error, connection);
                    return format!("{error:#}");
                }
            }
            () = &mut notifications => {}
        }
    }
}

/// Parses an outgoing line. If it is not valid JSON, this fails the request on that line.
fn parse_or_fail(line: &str, connection: &Connection) -> Option<Value> {
    match serde_json::from_str(line) {
        Ok(message) => Some(message),
        Err(error) => {
            let reason = format!("the call could not be sent: {error}");
            connection.fail_unreadable(line.as_bytes(), &reason);
            None
        }
    }
}

/// If we could not connect or had no good token, the caller may know that the server has not acted.
fn fail_if_never_sent(id: &Value, error: &anyhow::Error, connection: &Connection) {
    if error.downcast_ref().is_some_and(reqwest::Error::is_connect) {
        let reason = format!("the server is gone: {error:#}");
        connection.fail(id, CallError::NotSent(reason));
    } else if error.is::<NotAuthorized>() {
        let reason = redact::text(&format!("the skill cannot be used: {error}")).into();
        connection.fail(id, CallError::NotSent(reason));
    }
}
