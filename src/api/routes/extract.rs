//! axum's extractors and event streams, made to use the API's own errors and JSON.

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::request::Parts,
    response::{
        IntoResponse, Response,
        sse::{Event, Sse},
    },
};
use futures::{Stream, StreamExt};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::error::{ApiError, ApiResult},
    wire::json::repair,
};

pub struct JsonBody<T>(pub T);
pub struct QueryParams<T>(pub T);
pub struct PathParam<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    /// The body is read as JSON whatever its content type says.
    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let body = bytes::Bytes::from_request(request, state).await;
        let body = body.map_err(|rejection| ApiError::invalid(rejection.body_text()))?;
        serde_json::from_str(&repair(&body))
            .map(Self)
            .map_err(|error| ApiError::invalid(format!("the body is not valid: {error}")))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _state: &S) -> ApiResult<Self> {
        let Query(query) = Query::try_from_uri(&parts.uri)
            .map_err(|rejection| ApiError::invalid(rejection.body_text()))?;
        Ok(Self(query))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for PathParam<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = Path::from_request_parts(parts, state).await;
        let Path(value) = path.map_err(|rejection| ApiError::invalid(rejection.body_text()))?;
        Ok(Self(value))
    }
}

/// Sends each item as one server-sent event of JSON.
pub fn event_stream(items: impl Stream<Item: Serialize> + Send + 'static) -> Response {
    Sse::new(items.map(|item| Event::default().json_data(item))).into_response()
}
