//! The page that stands in for a screen which cannot be shown.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::html;

use super::{common::HOME, document::notice_page};
use crate::api::error::{ApiError, ErrorKind};

pub type PageResult<T> = Result<T, PageError>;

pub struct PageError(ApiError);

impl From<ApiError> for PageError {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl From<anyhow::Error> for PageError {
    fn from(error: anyhow::Error) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        // The cause is left out, since it is not known yet whether the browser is signed in.
        if self.0.kind == ErrorKind::Unavailable {
            let help = html! {
                p { "The daemon has stopped, or cannot read its store. This page comes back with it." }
                p { code { "nonnaclaw status" } " says more." }
            };
            let page = notice_page("away", "The assistant is away", help);
            return (StatusCode::SERVICE_UNAVAILABLE, page).into_response();
        }
        let help = html! {
            p { (self.0.message) }
            p { a href=(HOME) { "Back to the overview" } }
        };
        let page = notice_page("missing", "That is not here", help);
        (StatusCode::NOT_FOUND, page).into_response()
    }
}

pub async fn no_such_page() -> PageError {
    ApiError::not_found("There is no such page.").into()
}
