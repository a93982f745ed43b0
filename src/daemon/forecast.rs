//! Tells the pool which groups are likely to need a sandbox soon.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use tokio::time::sleep;

use crate::{
    domain::time::TimeExt,
    sandbox::pool::Pool,
    store::{Db, Store, Topic},
};

/// A sandbox is started this long before its group's schedule falls due.
const LEAD_TIME: Duration = Duration::from_secs(5);

/// A message that starts a turn has the store to itself for this long.
const HEAD_START: Duration = Duration::from_millis(10);

/// Keeps sandboxes ready. It ends only if its timer fails.
pub async fn keep_sandboxes_ready(store: &Store, pool: &Pool) -> Result<Infallible> {
    // What cannot be read costs only the time to start a sandbox, so errors are ignored here.
    let used = store.run_unsynced(|db| db.groups_by_last_turn());
    pool.expect_use(used.await.unwrap_or_default());
    tokio::select! {
        never = pool.start_wanted_sandboxes() => Ok(never),
        never = follow_messages(store, pool) => Ok(never),
        failure = follow_schedules(store, pool) => failure,
    }
}

async fn follow_messages(store: &Store, pool: &Pool) -> Infallible {
    let mut arrivals = store.watch(Topic::Arrivals);
    let newest = store.run_unsynced_with_retry(|db| db.newest_message());
    let mut seen = newest.await;
    loop {
        let _ = arrivals.changed().await;
        sleep(HEAD_START).await;
        arrivals.mark_unchanged();
        let read = move |db: &Db| Ok((db.groups_written_to(seen)?, db.newest_message()?));
        if let Ok((groups, newest)) = store.run_unsynced(read).await {
            pool.expect_use(groups);
            seen = newest;
        }
    }
}

async fn follow_schedules(store: &Store, pool: &Pool) -> Result<Infallible> {
    let alarm = store.clock().alarm()?;
    let mut tasks = store.watch(Topic::Tasks);
    loop {
        let read = store.run_unsynced(|db| {
            let soon = db.now().plus(LEAD_TIME);
            Ok((db.groups_due_until(soon)?, db.next_due_after(soon)?))
        });
        let (groups, next_due) = read.await.unwrap_or_default();
        pool.expect_use(groups);
        tokio::select! {
            slept = alarm.sleep_until(next_due.map(|time| time.minus(LEAD_TIME))) => slept?,
            _ = tasks.changed() => {}
        }
    }
}
