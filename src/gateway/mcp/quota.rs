//! Counts the messages that we hold in memory against their group's quota.

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use crate::{domain::names::Name, http::quota::Quotas};

/// A response up to this size is never refused. The number of connections is limited, so the
/// memory that such responses take is limited too.
const FREE_RESPONSE_SIZE: usize = 4 << 10;

/// Bytes that count against a quota until they are dropped.
pub struct CountedBytes<T> {
    bytes: T,
    _permit: OwnedSemaphorePermit,
}

impl<T> CountedBytes<T> {
    pub fn new(bytes: T, permit: OwnedSemaphorePermit) -> Self {
        Self {
            bytes,
            _permit: permit,
        }
    }
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for CountedBytes<T> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

/// Counts a large response against the group's quota for as long as its bytes are held. Returns
/// `None` if the quota has no room for it.
pub fn count_response(quotas: &Quotas, group: &Name, response: Bytes) -> Option<Bytes> {
    if response.len() <= FREE_RESPONSE_SIZE {
        return Some(response);
    }
    let size = response.len().try_into().unwrap_or(u32::MAX);
    let budget = quotas.of(group).answer_bytes.clone();
    let permit = budget.try_acquire_many_owned(size).ok()?;
    Some(Bytes::from_owner(CountedBytes::new(response, permit)))
}
