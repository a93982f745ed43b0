//! The machine under the daemon: its directories, sockets and child processes.

pub mod backoff;
pub mod layout;
pub mod logfile;
pub mod process;
pub mod redact;
pub mod socket;
pub mod trace;
pub mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};

/// No lock here guards more than a map or a flag, so a poisoned one is still sound.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A short stable digest, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Twelve random hex digits.
pub fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].into()
}

/// Milliseconds since the epoch, as the store keeps time.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn millis(span: std::time::Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

pub fn timestamp(millis: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default()
}

/// Sleeps until a stored time, or for ever.
pub async fn sleep_until(time: Option<i64>) {
    match time {
        Some(time) => {
            tokio::time::sleep(std::time::Duration::from_millis(
                (time - now()).max(0).unsigned_abs(),
            ))
            .await
        }
        None => std::future::pending().await,
    }
}

/// A client for one server. The proxy variables do not apply to loopback, and certificates, which
/// take time and memory to load, are loaded only for TLS.
pub fn http_client(url: &url::Url) -> reqwest::ClientBuilder {
    let mut builder =
        reqwest::Client::builder().connect_timeout(std::time::Duration::from_secs(20));
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    let loopback = match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    };
    if loopback {
        builder.no_proxy()
    } else {
        builder
    }
}

/// Hands freed memory back to the system. Loading a large config takes ten times what it leaves, and
/// glibc would keep all of that.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(
        unsafe_code,
        reason = "malloc_trim takes no pointer, and may be called at any time"
    )]
    unsafe {
        libc::malloc_trim(0);
    }
}
