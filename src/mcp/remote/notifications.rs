//! The event stream on which a server sends the messages that belong to no request.

use reqwest::StatusCode;
use tokio::time::{Instant, sleep};

use super::{
    client::HttpClient,
    read::{ResponseReader, ResumePoint, is_event_stream},
};
use crate::{mcp::connection::Connection, policy::backoff::Restarts};

/// Keeps the stream open, and opens a new one for each new session. It never returns.
pub async fn listen(client: &HttpClient, connection: &Connection) {
    client.session_started().await;
    loop {
        tokio::select! {
            () = listen_until_refused(client, connection) => client.session_started().await,
            () = client.session_started() => {}
        }
    }
}

/// Opens the stream again whenever it ends. A server that never sends anything by itself refuses
/// the stream, and then this returns.
async fn listen_until_refused(client: &HttpClient, connection: &Connection) {
    let reader = ResponseReader::new(client, connection);
    let mut resume = ResumePoint::default();
    let mut restarts = Restarts::default();
    loop {
        let started = Instant::now();
        match client.get_events(resume.last_event_id.as_deref()).await {
            Ok(response) if is_event_stream(&response) => {
                let _ = reader.read_events(response, None, &mut resume).await;
            }
            Ok(response) if !is_temporary_failure(response.status()) => return,
            Ok(_) | Err(_) => {}
        }
        sleep(restarts.pause(started.elapsed())).await;
        // We may have missed a change. Listing again also shows whether the server and the session
        // still exist.
        connection.lists_changed.notify_one();
    }
}

/// A conflict means that the server still counts our previous stream as open.
fn is_temporary_failure(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::CONFLICT
}
