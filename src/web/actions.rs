//! All that the page can change. Each is one request to the API, and none touches the config.

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use maud::{Markup, html};
use serde::Serialize;

use super::common::Daemon;
use crate::{
    api::{
        error::{ApiError, ApiResult},
        page_types::ChatMessage,
        routes::extract::{JsonBody, PathParam},
        types::{ApprovalAnswer, MAX_TERMINAL_BODY_BYTES, QueueChange, QueueSelection, TaskAction},
    },
    domain::names::Name,
};

pub const APPROVALS: &str = "/web/do/approval";
pub const RETRY: &str = "/web/do/retry";
pub const DROP: &str = "/web/do/drop";
pub const TASK: &str = "/web/do/task";
pub const MESSAGE: &str = "/web/do/message/{group}";

pub fn routes() -> Router<Daemon> {
    let message = post(send_message).layer(DefaultBodyLimit::max(MAX_TERMINAL_BODY_BYTES));
    Router::new()
        .route(APPROVALS, post(answer_approval))
        .route(RETRY, post(retry))
        .route(DROP, post(discard))
        .route(TASK, post(act_on_task))
        .route(MESSAGE, message)
}

/// A button that has the script post a body.
#[derive(Default)]
pub struct Button<'a> {
    pub label: &'a str,
    pub class: &'a str,
    /// What is said once it has worked.
    pub done: &'a str,
    /// What the owner must confirm first.
    pub question: Option<&'a str>,
}

impl Button<'_> {
    pub fn posting(&self, path: &str, body: &impl Serialize) -> Markup {
        let body = serde_json::to_string(body).unwrap_or_default();
        html! {
            button type="button" class=(self.class) data-post=(path) data-body=(body)
                data-done=(self.done) data-question=[self.question] { (self.label) }
        }
    }
}

async fn answer_approval(
    State(daemon): State<Daemon>,
    JsonBody(answer): JsonBody<ApprovalAnswer>,
) -> ApiResult<Json<String>> {
    Ok(Json(daemon.answer_approval(&answer).await?))
}

async fn retry(
    State(daemon): State<Daemon>,
    JsonBody(selection): JsonBody<QueueSelection>,
) -> ApiResult<Json<()>> {
    all_changed(daemon.retry(&selection).await?)
}

async fn discard(
    State(daemon): State<Daemon>,
    JsonBody(selection): JsonBody<QueueSelection>,
) -> ApiResult<Json<()>> {
    all_changed(daemon.discard(&selection).await?)
}

fn all_changed(change: QueueChange) -> ApiResult<Json<()>> {
    match change.unchanged.first() {
        None => Ok(Json(())),
        Some(item) => Err(ApiError::refused(format!(
            "{} is left as it is: {}",
            item.id, item.reason
        ))),
    }
}

async fn act_on_task(
    State(daemon): State<Daemon>,
    JsonBody(action): JsonBody<TaskAction>,
) -> ApiResult<Json<()>> {
    Ok(Json(daemon.act_on_task(&action).await?))
}

async fn send_message(
    State(daemon): State<Daemon>,
    PathParam(group): PathParam<Name>,
    JsonBody(message): JsonBody<ChatMessage>,
) -> ApiResult<Json<()>> {
    Ok(Json(daemon.write_in_chat(&group, &message).await?))
}
