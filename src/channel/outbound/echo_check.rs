//! Has a chat read again before a piece is sent a second time.
//!
//! Even a send that reported a failure may have arrived. A fresh poll then lists its echo, and
//! storing that poll marks the piece as sent.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use crate::{
    channel::{
        feed::{Feed, FeedStatus},
        source::ClientSource,
    },
    domain::{clock::Clock, time::TimeExt},
};

/// How long a service may need to show a message that it has accepted.
const ECHO_DELAY: Duration = Duration::from_secs(1);

/// How long to wait for a poll that was requested.
const POLL_DEADLINE: Duration = Duration::from_secs(10);

/// A piece that is older than this is sent even if its chat cannot be read. By then a second copy
/// does less harm than none.
const SEND_UNCHECKED_AFTER: Duration = Duration::from_mins(10);

/// Ends when the feed has had the chance to see the echo of an earlier try. Fails if the piece,
/// which was queued at `created`, should not be sent again yet.
pub async fn wait_for_echo(
    source: &dyn ClientSource,
    feed: &Feed,
    clock: Clock,
    created: Timestamp,
) -> Result<()> {
    let is_polled = source.client().is_some_and(|client| {
        let inbound = client.channel.inbound.as_ref();
        inbound.is_some_and(|inbound| inbound.tool.is_some())
    });
    if !is_polled {
        // A push brings the echo without being asked.
        sleep(ECHO_DELAY).await;
        return Ok(());
    }
    // A server that hung may answer a poll before it handles the old send, so one is not enough.
    for pause in [Duration::ZERO, ECHO_DELAY] {
        sleep(pause).await;
        let was_read = read_chat(source, feed, clock.now()).await?;
        let is_overdue = clock.now().elapsed_since(created) > SEND_UNCHECKED_AFTER;
        ensure!(
            was_read || is_overdue,
            "the chat cannot be read, to see whether the last try arrived"
        );
    }
    Ok(())
}

/// Requests a poll, and returns whether the feed has now seen all that was in the chat at `now`.
async fn read_chat(source: &dyn ClientSource, feed: &Feed, now: Timestamp) -> Result<bool> {
    let has_polled = |status: &FeedStatus| status.last_polled_at.is_some_and(|time| time >= now);
    let mut status = feed.status.subscribe();
    feed.request_poll();
    let polled_or_held = status.wait_for(|status| has_polled(status) || status.poll_is_held);
    match timeout(POLL_DEADLINE, polled_or_held).await {
        Ok(Ok(status)) if has_polled(&status) => return Ok(true),
        Ok(Ok(_held)) => {}
        Ok(Err(_)) | Err(_) => return Ok(false),
    }
    // A poll that is held would have returned with the echo, unless the server hangs.
    source.require_client()?.server.answers_ping().await
}
