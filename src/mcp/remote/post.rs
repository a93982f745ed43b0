//! Sends one message to a server and waits for its answer. On the way it may fall back to the
//! legacy transport, or replace a session that the server has forgotten.

use anyhow::{Result, anyhow, ensure};
use reqwest::{Response, StatusCode, header::HeaderValue};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::{
    client::HttpClient,
    read::{ResponseReader, ResumePoint, is_event_stream},
};
use crate::{
    domain::redact,
    mcp::{
        call::CallError,
        connection::Connection,
        protocol::{INITIALIZE, INITIALIZED},
        rpc,
    },
};

pub struct MessageSender<'a> {
    client: &'a HttpClient,
    connection: &'a Connection,
    reader: ResponseReader<'a>,
    /// Locked for writing while a handshake is sent, so that other messages wait for it.
    handshake: RwLock<RecordedHandshake>,
}

#[derive(Default)]
struct RecordedHandshake {
    /// They are sent again to start a new session.
    messages: Vec<Value>,
    /// Set while the messages are sent again. It stays set if the call that does so is cancelled.
    replay_unfinished: bool,
}

/// Who started the session that replaces a forgotten one.
#[derive(PartialEq)]
enum RenewedBy {
    ThisRequest,
    AnotherRequest,
}

impl<'a> MessageSender<'a> {
    pub fn new(client: &'a HttpClient, connection: &'a Connection) -> Self {
        Self {
            client,
            connection,
            reader: ResponseReader::new(client, connection),
            handshake: RwLock::default(),
        }
    }

    /// Sends `line`, of which `message` is the parsed form. An error from this ends the connection.
    /// A failure that concerns only this request is given to its caller instead.
    pub async fn send(&self, line: String, message: Value) -> Result<()> {
        let id = &message["id"];
        let method = message["method"].as_str().unwrap_or_default();
        let response = if matches!(method, INITIALIZE | INITIALIZED) {
            self.post_handshake_step(&line, &message).await?
        } else {
            self.post_in_session(&line, &message).await?
        };

        let status = response.status();
        if method == INITIALIZE && suggests_legacy_transport(status) {
            let stream = self.client.get_events(None).await?;
            self.client.check_authorized(method, &stream)?;
            if is_event_stream(&stream) {
                return self.run_legacy_transport(stream, line, &message).await;
            }
        }

        let is_request = !id.is_null() && !method.is_empty();
        let answer_comes_on_legacy_stream =
            status.is_success() && self.client.uses_legacy_transport();
        if !is_request || answer_comes_on_legacy_stream {
            return Ok(());
        }
        if let Err(error) = self.client.check_scopes(&response).await {
            // rmcp would try another handshake, and report only one of the refusals.
            ensure!(is_own_request(id), error);
            let reason = format!("the skill refused this: {error:#}");
            self.connection.fail(id, CallError::NotSent(reason));
        } else if let Err(error) = self.reader.read_answer(response, id).await {
            self.fail_request(id, status, &error).await;
        }
        Ok(())
    }

    /// Only a 4xx status shows that the server has not acted, so after any other status our request
    /// counts as lost. rmcp always gets a JSON-RPC error, because it understands nothing else.
    async fn fail_request(&self, id: &Value, status: StatusCode, error: &anyhow::Error) {
        if is_own_request(id) && !status.is_client_error() {
            let reason = format!("the server did not answer: {error:#}");
            let error = CallError::Lost(redact::text(&reason).into());
            self.connection.fail(id, error);
        } else {
            let error = rpc::error(rpc::INTERNAL_ERROR, &format!("{error:#}"));
            let response = json!({"jsonrpc": "2.0", "id": id, "error": error});
            self.connection.receive(response.to_string().into()).await;
        }
    }

    async fn post_handshake_step(&self, line: &str, message: &Value) -> Result<Response> {
        let mut handshake = self.handshake.write().await;
        handshake.messages.push(message.clone());
        self.client.post(line.into(), message).await
    }

    /// A server that has forgotten our session has not acted on the request, so it is safe to send
    /// the request again in a new session.
    async fn post_in_session(&self, line: &str, message: &Value) -> Result<Response> {
        let replay_unfinished = self.handshake.read().await.replay_unfinished;
        ensure!(!replay_unfinished, "a new session was left unfinished");

        let session_id = self.client.session_id();
        let response = self.client.post(line.into(), message).await?;
        let Some(session_id) = session_id else {
            return Ok(response);
        };
        if !suggests_forgotten_session(response.status()) || !is_own_request(&message["id"]) {
            return Ok(response);
        }

        let renewed_by = self.renew_session(&session_id).await?;
        let response = self.client.post(line.into(), message).await?;
        if renewed_by == RenewedBy::ThisRequest && response.status().is_success() {
            // The new session may be with another version of the server.
            self.connection.lists_changed.notify_one();
        }
        Ok(response)
    }

    /// Sends the handshake again, unless another request has already replaced the session.
    async fn renew_session(&self, forgotten_id: &HeaderValue) -> Result<RenewedBy> {
        let mut handshake = self.handshake.write().await;
        if self.client.session_id().as_ref() != Some(forgotten_id) {
            return Ok(RenewedBy::AnotherRequest);
        }
        handshake.replay_unfinished = true;
        for message in &handshake.messages {
            let response = self.client.post(message.to_string(), message).await?;
            let status = response.status();
            ensure!(
                status.is_success(),
                "it refused a new session with HTTP {status}"
            );
            if let Some(id) = message.get("id") {
                self.reader.read_answer(response, id).await?;
            }
        }
        handshake.replay_unfinished = false;
        Ok(RenewedBy::ThisRequest)
    }

    /// In the transport of 2024-11-05, one event stream first names where to post, and then carries
    /// every answer. This sends `initialize` again to that place, and reads the stream to its end.
    async fn run_legacy_transport(
        &self,
        stream: Response,
        initialize_line: String,
        initialize: &Value,
    ) -> Result<()> {
        let read_stream = async {
            let mut resume = ResumePoint::default();
            self.reader.read_events(stream, None, &mut resume).await?;
            Err::<(), _>(anyhow!("its event stream ended"))
        };
        let initialize_again = async {
            self.client.wait_for_legacy_endpoint().await?;
            let response = self.client.post(initialize_line, initialize).await?;
            response
                .error_for_status()
                .map_err(reqwest::Error::without_url)?;
            Ok(())
        };
        tokio::try_join!(read_stream, initialize_again)?;
        Ok(())
    }
}

/// Our requests have strings as ids, and rmcp's have numbers.
fn is_own_request(id: &Value) -> bool {
    id.is_string()
}

/// A server with the legacy transport takes no posts at its main URL.
fn suggests_legacy_transport(status: StatusCode) -> bool {
    status == StatusCode::NOT_FOUND || status == StatusCode::METHOD_NOT_ALLOWED
}

/// MCP tells a server to answer 404 for a session that it does not know, but many answer 400.
fn suggests_forgotten_session(status: StatusCode) -> bool {
    status == StatusCode::NOT_FOUND || status == StatusCode::BAD_REQUEST
}
