//! The API's errors. Each is a status code, and this type as JSON.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};

use crate::domain::redact;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The request is malformed.
    Invalid,
    /// It names something that is not there.
    NotFound,
    /// The route does not take its method.
    WrongMethod,
    /// It cannot be done as things are now.
    Refused,
    /// The daemon has a fault, such as a store that it cannot use.
    Unavailable,
}

impl ApiError {
    pub fn new(kind: ErrorKind, cause: impl std::fmt::Display) -> Self {
        Self {
            kind,
            message: redact::text(&format!("{cause:#}")).into(),
        }
    }

    pub fn invalid(cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, cause)
    }

    pub fn not_found(cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, cause)
    }

    pub fn refused(cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::Refused, cause)
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        error
            .downcast()
            .unwrap_or_else(|error| Self::new(ErrorKind::Unavailable, error))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            ErrorKind::Refused => StatusCode::CONFLICT,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, Json(self)).into_response()
    }
}
