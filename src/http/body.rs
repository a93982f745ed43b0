//! Reads a request's body within a budget of memory.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::{
    StatusCode,
    body::{Body as _, Incoming},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::response::HttpError;
use crate::domain::json::{Counts, count_parts};

/// The largest request. It is also the most that model APIs take.
pub const MAX_BODY: usize = 32 << 20;

const MAX_VALUES: usize = 250_000;

/// A parsed JSON value takes about this many bytes, which count against the budget too.
const BYTES_PER_VALUE: usize = 128;

/// This many values of each request do not count, so that a small request is never refused.
const FREE_VALUES: usize = 500;

pub struct RequestBody {
    pub bytes: Vec<u8>,
    pub counts: Counts,
    /// The body's share of the budget. Keep it for as long as the bytes, or what was parsed from
    /// them.
    pub permit: OwnedSemaphorePermit,
}

/// `budget` has one permit for each byte that the caller may hold in memory.
pub async fn read(mut body: Incoming, budget: &Arc<Semaphore>) -> Result<RequestBody, HttpError> {
    let declared = body
        .size_hint()
        .exact()
        .map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let reserved = declared.unwrap_or(MAX_BODY);
    if reserved > MAX_BODY {
        return Err(too_large());
    }
    let mut permit = budget
        .clone()
        .acquire_many_owned(reserved as u32)
        .await
        .map_err(|_| too_large())?;
    let mut bytes = Vec::with_capacity(declared.unwrap_or(0));
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            HttpError::new(
                StatusCode::BAD_REQUEST,
                format!("the body broke off: {error}"),
            )
        })?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > reserved {
            return Err(too_large());
        }
        bytes.extend_from_slice(&data);
    }
    let unused = permit.split(reserved - bytes.len());
    drop(unused);

    let counts = count_parts(&bytes);
    permit.merge(reserve_for_values(counts.values, budget)?);
    Ok(RequestBody {
        bytes,
        counts,
        permit,
    })
}

fn reserve_for_values(
    values: usize,
    budget: &Arc<Semaphore>,
) -> Result<OwnedSemaphorePermit, HttpError> {
    if values > MAX_VALUES {
        let message = format!("the body holds more than the limit of {MAX_VALUES} JSON values");
        return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    let bytes = values.saturating_sub(FREE_VALUES) * BYTES_PER_VALUE;
    // This must not wait. Requests that each hold part of the budget could wait on each other for
    // ever.
    let permit = budget.clone().try_acquire_many_owned(bytes as u32);
    permit.map_err(|_| {
        HttpError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "this group has too much in flight",
        )
    })
}

fn too_large() -> HttpError {
    let message = format!(
        "the body is larger than the limit of {} MiB",
        MAX_BODY >> 20
    );
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}
