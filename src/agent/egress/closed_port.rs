//! Notices that a program tried a name on a port where nothing listens.
//!
//! The kernel refuses such a connection by itself. It counts them, but does not tell the port.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::host;

/// The first check comes soon, because a server that cannot connect may exit and end its container.
const CHECK_DELAYS: [Duration; 3] = [
    Duration::from_millis(20),
    Duration::from_millis(200),
    Duration::from_secs(2),
];

/// Tells the host if, just after a name's lookup, a connection fails and none reaches its listeners.
pub fn watch(name: String, was_used: Arc<AtomicBool>) -> AbortOnDropHandle<()> {
    let failed_before = failed_connections();
    AbortOnDropHandle::new(tokio::spawn(async move {
        for delay in CHECK_DELAYS {
            sleep(delay).await;
            if was_used.load(Ordering::Relaxed) {
                return;
            }
            if failed_connections() > failed_before {
                let _ = host::report_closed_port(&name).await;
                return;
            }
        }
    }))
}

/// How many TCP connections in this sandbox could not be opened.
fn failed_connections() -> Option<u64> {
    let table = fs::read_to_string("/proc/net/snmp").ok()?;
    let mut rows = table.lines().filter(|line| line.starts_with("Tcp:"));
    let mut headings = rows.next()?.split(' ');
    let column = headings.position(|heading| heading == "AttemptFails")?;
    rows.next()?.split(' ').nth(column)?.parse().ok()
}
