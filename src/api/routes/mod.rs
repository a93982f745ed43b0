//! The routes, by subject. Each subject is handed only the parts that it uses.

pub mod changes;
pub mod chat;
pub mod config;
pub mod connect;
pub mod control;
pub mod doctor;
pub mod extract;
pub mod groups;
pub mod history;
pub mod login;
pub mod memory;
pub mod metrics;
pub mod queue;
pub mod skills;
pub mod status;
pub mod terminal;
mod terminal_message;
pub mod web_access;

use axum::Router;

use super::error::{ApiError, ErrorKind};

/// Joins the subjects' routes into one API.
pub fn combine(subjects: impl IntoIterator<Item = Router>) -> Router {
    let no_such_route =
        async || ApiError::not_found("the daemon has no such route; it may be of another version");
    let wrong_method = async || {
        ApiError::new(
            ErrorKind::WrongMethod,
            "the route does not take this method",
        )
    };
    subjects
        .into_iter()
        .fold(Router::new(), Router::merge)
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_such_route)
}
