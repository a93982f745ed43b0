//! The screens, one to a file.

mod access;
mod approvals;
mod chat;
mod graph;
mod memory;
mod overview;
mod plots;
mod queue;
mod schedules;
mod turn;
mod turns;
mod usage;

use axum::{Router, routing::get};

use super::{common::Daemon, frame::Section};

pub fn routes() -> Router<Daemon> {
    Router::new()
        .route(Section::Overview.path(), get(overview::show))
        .route("/web/skills/{name}", get(overview::show_log))
        .route(Section::Chat.path(), get(chat::show))
        .route(Section::Turns.path(), get(turns::show))
        .route("/web/turns/{id}", get(turn::show))
        .route(Section::Approvals.path(), get(approvals::show))
        .route(Section::Queue.path(), get(queue::show))
        .route(Section::Schedules.path(), get(schedules::show))
        .route(Section::Access.path(), get(access::show))
        .route(Section::Usage.path(), get(usage::show))
        .route(Section::Memory.path(), get(memory::show))
}
