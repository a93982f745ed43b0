//! Watching and directing work that is under way: turns, approvals and tasks.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    response::Response,
    routing::{get, post},
};
use futures::stream;

use super::{
    extract::{JsonBody, PathParam, event_stream},
    history::find_turn,
};
use crate::{
    api::{
        error::{ApiError, ApiResult},
        paths,
        types::{ApprovalAnswer, Steer, TaskAction, check_message},
    },
    config::live::LiveConfig,
    domain::{audit::AuditKind, ids::TurnId},
    policy::command::Decision,
    schedule::{self, ActionError},
    store::Store,
    turn::{
        active::ActiveTurns, activity::ActivityFeed, approval_request::ApprovalRequest,
        approvals::Approvals,
    },
};

pub struct ControlApi {
    pub store: Store,
    pub config: LiveConfig,
    pub turns: Arc<ActiveTurns>,
    pub approvals: Arc<Approvals>,
    pub activity: ActivityFeed,
}

type Api = State<Arc<ControlApi>>;

impl ControlApi {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paths::EVENTS, get(events))
            .route(paths::STEER, post(steer))
            .route(paths::APPROVALS, get(approvals).post(answer_approval))
            .route(paths::TASKS, post(act_on_task))
            .with_state(Arc::new(self))
    }
}

/// The stream ends if its client falls too far behind, so that no event is missed unnoticed.
async fn events(State(api): Api) -> Response {
    event_stream(stream::unfold(
        api.activity.subscribe(),
        async |mut feed| Some((feed.recv().await.ok()?, feed)),
    ))
}

async fn steer(
    State(api): Api,
    PathParam(id): PathParam<TurnId>,
    JsonBody(steer): JsonBody<Steer>,
) -> ApiResult<Json<()>> {
    check_message(&steer.text)?;
    let (_, summary) = api.store.run(move |db| find_turn(db, &id)).await?;
    let id = summary.id;
    let turn = api
        .turns
        .by_id(&id)
        .ok_or_else(|| ApiError::refused(format!("the turn {id} has ended")))?;
    api.store.audit(
        turn.group(),
        AuditKind::Message,
        turn.chat(),
        &format!("from an operator, to the turn {id}"),
    );
    turn.steer(steer.text)
        .await
        .map(Json)
        .map_err(ApiError::refused)
}

async fn approvals(State(api): Api) -> Json<Vec<ApprovalRequest>> {
    Json(api.approvals.waiting())
}

async fn answer_approval(
    State(api): Api,
    JsonBody(answer): JsonBody<ApprovalAnswer>,
) -> ApiResult<Json<String>> {
    let decision = if answer.approve {
        Decision::Approve
    } else {
        Decision::Deny {
            reason: answer.reason,
        }
    };
    api.approvals
        .answer(&answer.code, decision)
        .map(Json)
        .map_err(ApiError::not_found)
}

async fn act_on_task(
    State(api): Api,
    JsonBody(request): JsonBody<TaskAction>,
) -> ApiResult<Json<()>> {
    let TaskAction { name, action } = request;
    let desired = api.config.get();
    let subject = name.clone();
    let acting = api
        .store
        .run(move |db| schedule::act(db, &desired, &name, action));
    let outcome = acting.await;
    if outcome.is_ok() {
        let detail = format!("{action:?}, by an operator");
        api.store.audit("", AuditKind::Schedule, &subject, &detail);
    }
    outcome
        .map(Json)
        .map_err(|error| match error.downcast_ref() {
            Some(ActionError::NotFound(_)) => ApiError::not_found(error),
            Some(ActionError::CannotRun(..) | ActionError::Declared(_)) => ApiError::refused(error),
            None => error.into(),
        })
}
