//! Responses, whole or streamed.

use std::io;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body_util::{BodyExt, Either, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    StatusCode,
    body::Frame,
    header::{CONNECTION, CONTENT_TYPE, HeaderName, HeaderValue, UPGRADE},
};

/// The protocol that a connection is upgraded to, when it stops speaking HTTP.
pub const UPGRADE_PROTOCOL: &str = "nonnaclaw";

pub type Body = Either<Full<Bytes>, UnsyncBoxBody<Bytes, io::Error>>;
pub type Response = hyper::Response<Body>;

/// Why a request is not served.
#[derive(Debug)]
pub struct HttpError {
    pub status: StatusCode,
    pub message: String,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }

    pub fn to_response(&self) -> Response {
        plain(self.status, &self.message)
    }
}

pub fn whole(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    with_headers(response, [(CONTENT_TYPE, content_type)])
}

/// A response with one line of text, or with no body if `text` is empty.
pub fn plain(status: StatusCode, text: &str) -> Response {
    let body = if text.is_empty() {
        String::new()
    } else {
        format!("{text}\n")
    };
    whole(status, "text/plain; charset=utf-8", body)
}

/// Accepts a request to upgrade the connection to [`UPGRADE_PROTOCOL`].
pub fn switching_protocols() -> Response {
    let headers = [(CONNECTION, "upgrade"), (UPGRADE, UPGRADE_PROTOCOL)];
    with_headers(plain(StatusCode::SWITCHING_PROTOCOLS, ""), headers)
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
