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

/// The largest request. It is also what model APIs take.
pub const MAX_BODY: usize = 32 << 20;

pub type Body = Either<Full<Bytes>, UnsyncBoxBody<Bytes, io::Error>>;
pub type Response = hyper::Response<Body>;

pub fn whole(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    with_headers(response, [(CONTENT_TYPE, kind)])
}

pub fn plain(status: StatusCode, text: &str) -> Response {
    whole(status, "text/plain; charset=utf-8", if text.is_empty() { String::new() } else { format!("{text}\n") })
}

pub fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    Either::Right(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync())
}

pub fn with_headers<const N: usize>(mut response: Response, headers: [(HeaderName, &'static str); N]) -> Response {
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Reads a body within the group's `budget` of bytes in memory. Keep the permit as long as the bytes.
pub async fn read(
    mut body: Incoming,
    budget: &Arc<Semaphore>,
) -> Result<(Vec<u8>, OwnedSemaphorePermit), (StatusCode, String)> {
    let too_large =
        || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than the limit of {} MiB", MAX_BODY >> 20));
    let declared = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let size = Some(declared.unwrap_or(MAX_BODY)).filter(|size| *size <= MAX_BODY).ok_or_else(too_large)?;
    let mut permit = budget.clone().acquire_many_owned(size as u32).await.map_err(|_| too_large())?;
    let mut bytes = Vec::with_capacity(declared.unwrap_or(0));
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| (StatusCode::BAD_REQUEST, format!("the body broke off: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > size {
            return Err(too_large());
        }
        bytes.extend_from_slice(&data);
    }
    permit.split(size - bytes.len());
    Ok((bytes, permit))
}
