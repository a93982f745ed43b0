//! `/healthz` and Prometheus' `/metrics`. They need no token, so they name no chat and no group.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::any,
};

use super::status::StatusApi;
use crate::{
    api::status::{GroupState, ProcessState, SkillStatus, Status},
    domain::{audit::AuditKind, money::Cost},
};

pub fn routes(status: Arc<StatusApi>) -> Router {
    Router::new()
        .route("/healthz", any(health))
        .route("/metrics", any(metrics))
        .fallback((StatusCode::NOT_FOUND, "not found\n"))
        .with_state(status)
}

async fn health(State(api): State<Arc<StatusApi>>) -> (StatusCode, &'static str) {
    match api.store.fault() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store cannot be written\n",
        ),
    }
}

async fn metrics(State(api): State<Arc<StatusApi>>) -> Response {
    // Zeros in place of figures that cannot be read would look like a healthy daemon.
    let Ok(status) = api.gather().await else {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store cannot be read\n",
        )
            .into_response();
    };
    let text = render(&status, &api.store.audit_counts());
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response()
}

fn render(status: &Status, audit_counts: &BTreeMap<AuditKind, u64>) -> String {
    let groups = || status.groups.values();
    let working = groups()
        .filter(|group| group.state == GroupState::Working)
        .count();
    let cost: Cost = groups().map(|group| group.cost_today).sum();
    let single_values = [
        (
            "ready",
            "Whether every bridge has started, or failed once.",
            u64::from(status.ready),
        ),
        (
            "config_valid",
            "Whether the last reload was accepted.",
            u64::from(status.config.error.is_none()),
        ),
        (
            "reloads_total",
            "Reloads that changed anything.",
            status.config.reloads,
        ),
        (
            "groups",
            "Groups in the config.",
            status.groups.len() as u64,
        ),
        ("turns_running", "Turns in flight.", working as u64),
        (
            "sandboxes",
            "Running sandboxes.",
            status.sandbox.running as u64,
        ),
        (
            "inbox_waiting",
            "Messages that wait for a turn.",
            status.queues.inbox.into(),
        ),
        (
            "outbox_waiting",
            "Replies not sent yet.",
            status.queues.outbox.into(),
        ),
        (
            "approvals_waiting",
            "Calls that wait for an admin.",
            status.approvals.len() as u64,
        ),
        (
            "tokens_today",
            "Model tokens used today by all groups.",
            groups().map(|group| group.tokens_today).sum(),
        ),
        (
            "unpriced_calls_today",
            "Model calls of all groups today whose cost is not known.",
            cost.unpriced_calls,
        ),
    ];
    let mut text = String::new();
    for (name, help, value) in single_values {
        text += &header(name, help);
        text += &format!("nonnaclaw_{name} {value}\n");
    }
    text += &header(
        "cost_today_dollars",
        "What today's model calls of all groups cost, without the unpriced ones.",
    );
    text += &format!("nonnaclaw_cost_today_dollars {}\n", cost.known);
    text += &header(
        "skill_up",
        "Whether a skill's server runs and its polls work.",
    );
    for (id, skill) in &status.skills {
        text += &format!(
            "nonnaclaw_skill_up{{skill=\"{id}\"}} {}\n",
            u8::from(is_up(skill))
        );
    }
    text += &header(
        "events_total",
        "Entries of the audit trail since the daemon started.",
    );
    for (kind, count) in audit_counts {
        text += &format!("nonnaclaw_events_total{{kind=\"{kind}\"}} {count}\n");
    }
    text
}

fn header(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    format!("# HELP nonnaclaw_{name} {help}\n# TYPE nonnaclaw_{name} {kind}\n")
}

fn is_up(skill: &SkillStatus) -> bool {
    skill
        .server
        .as_ref()
        .is_some_and(|server| server.state == ProcessState::Running && server.error.is_none())
}
