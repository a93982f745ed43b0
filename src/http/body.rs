//! Bodies and responses.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body_util::{BodyExt, Either, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    StatusCode,
    body::{Body as _, Frame, Incoming},
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::domain::json::census;

/// The largest request. It is also what model APIs take.
pub const MAX_BODY: usize = 32 << 20;

/// A parsed value takes about this many bytes, and counts so against a group's budget. A small
/// request's values do not, so that it is never refused.
const VALUE_SIZE: usize = 128;
const FREE_VALUES: usize = 500;
const MAX_VALUES: usize = 250_000;

pub type Body = Either<Full<Bytes>, UnsyncBoxBody<Bytes, io::Error>>;
pub type Response = hyper::Response<Body>;

/// Why a request is not served, and with what status.
pub type Refusal = (StatusCode, String);

pub fn whole(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    with_headers(response, [(CONTENT_TYPE, kind)])
}

pub fn plain(status: StatusCode, text: &str) -> Response {
    whole(
        status,
        "text/plain; charset=utf-8",
        if text.is_empty() {
            String::new()
        } else {
            format!("{text}\n")
        },
    )
}

pub fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    Either::Right(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())
}

pub fn with_headers<const N: usize>(
    mut response: Response,
    headers: [(HeaderName, &'static str); N],
) -> Response {
    for (name, value) in headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Reads a body within the group's `budget` of bytes in memory. Keep the permit as long as the bytes.
pub async fn read(
    mut body: Incoming,
    budget: &Arc<Semaphore>,
) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!(
                "the body is larger than the limit of {} MiB",
                MAX_BODY >> 20
            ),
        )
    };
    let declared = body
        .size_hint()
        .exact()
        .map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let size = Some(declared.unwrap_or(MAX_BODY))
        .filter(|size| *size <= MAX_BODY)
        .ok_or_else(too_large)?;
    let mut permit = budget
        .clone()
        .acquire_many_owned(size as u32)
        .await
        .map_err(|_| too_large())?;
    let mut bytes = Vec::with_capacity(declared.unwrap_or(0));
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            (
                StatusCode::BAD_REQUEST,
                format!("the body broke off: {error}"),
            )
        })?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > size {
            return Err(too_large());
        }
        bytes.extend_from_slice(&data);
    }
    permit.split(size - bytes.len());
    let values = census(&bytes).values;
    if values > MAX_VALUES {
        return Err((
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body holds more than the limit of {MAX_VALUES} JSON values"),
        ));
    }
    // Waiting here, with bytes in hand, could wait for ever on others that do the same.
    let parsed = budget
        .clone()
        .try_acquire_many_owned((values.saturating_sub(FREE_VALUES) * VALUE_SIZE) as u32);
    permit.merge(parsed.map_err(|_| {
        (
            StatusCode::TOO_MANY_REQUESTS,
            "this group has too much in flight".into(),
        )
    })?);
    Ok((bytes, permit))
}
