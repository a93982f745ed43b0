//! The calls that wait for the owner.

use maud::{Markup, html};
use serde_json::json;

use crate::{
    domain::text::exact_line,
    turn::approval_request::ApprovalRequest,
    web::{
        actions::{APPROVALS, Button},
        document::Page,
        format::empty,
        frame::{Frame, Section},
    },
};

pub async fn show(frame: Frame) -> Page {
    let requests = &frame.status.approvals;
    let content = html! {
        h1 { "Approvals" }
        @if requests.is_empty() {
            (empty("No call waits for you. One appears here when a tool's rule has `approve = true`."))
        }
        @for request in requests { (card(request)) }
    };
    frame.page(Section::Approvals, "Approvals", content)
}

pub fn card(request: &ApprovalRequest) -> Markup {
    let approve = Button {
        label: "Approve",
        class: "primary",
        done: "Approved.",
        question: None,
    };
    let deny = Button {
        label: "Deny",
        done: "Denied.",
        ..Button::default()
    };
    let answer = |approve: bool| json!({"code": request.code, "approve": approve});
    html! {
        section .card id=(format!("approval-{}", request.code)) {
            h2 { (&*request.group) " wants to call " code { (exact_line(&request.tool)) } }
            p .muted {
                "Asked by " (request.asker.who)
                @if let Some(chat) = &request.asker.chat { ", in " (chat) }
                ". With no answer by " (request.deadline) ", it is denied."
            }
            pre { (request.readable_arguments()) }
            div .actions data-fields data-keep {
                (approve.posting(APPROVALS, &answer(true)))
                (deny.posting(APPROVALS, &answer(false)))
                input name="reason" aria-label="A reason for denying it" placeholder="Why not? (optional)";
            }
        }
    }
}
