//! Tells when this process has stopped setting up connections.

use std::time::Duration;

use tokio::{sync::Notify, time::timeout};

const QUIET_TIME: Duration = Duration::from_secs(10);

static ACTIVITY: Notify = Notify::const_new();

pub fn note_activity() {
    ACTIVITY.notify_one();
}

/// Waits for activity, and then until there has been none for a while.
pub async fn wait_for_end_of_activity() {
    ACTIVITY.notified().await;
    while timeout(QUIET_TIME, ACTIVITY.notified()).await.is_ok() {}
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_end_comes_only_after_activity_and_a_quiet_time() {
        let waiting = tokio::spawn(wait_for_end_of_activity());
        sleep(QUIET_TIME * 10).await;
        for _ in 0..4 {
            assert!(!waiting.is_finished());
            note_activity();
            sleep(QUIET_TIME / 2).await;
        }
        sleep(QUIET_TIME).await;
        assert!(waiting.is_finished());
    }
}
