//! Asks an admin whether a call may be made, and waits for the answer.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::result::refused;
use crate::{
    config::{desired::Desired, live::LiveConfig},
    domain::{
        audit::AuditKind,
        event::{Event, JournalMark},
        message::Outgoing,
        names::Name,
        sync::lock,
        text::{clip, exact_line},
        time::TimeExt,
    },
    mcp::CallError,
    policy::command::{Decision, approval_code},
    store::Store,
    turn::{
        active::Turn,
        approval_request::{ApprovalRequest, Asker},
        approvals::Approvals,
        open_request::OpenRequest,
    },
    wire::READ_FIRST,
};

/// Nobody can judge more than this in a chat, and a call is shown whole or not at all.
const MAX_ARGUMENTS: usize = 16 << 10;

/// A request may take this share of the time that its turn has left. The agent needs the rest to
/// hear the answer and to say so.
const SHARE_OF_TURN: f32 = 0.8;

const MAX_REASON: usize = 1000;

const EXPIRED: &str = "nobody approved this call in time";
const STAYS_OPEN: &str = "This very call then needs no second request for approval.";
const REVOKED: &str = "the config changed while this call waited for approval";

pub struct Approver {
    pub approvals: Arc<Approvals>,
    pub store: Store,
    pub config: LiveConfig,
}

impl Approver {
    /// Waits for a yes. `authorize` is asked again at each reload and at the end, so that a call
    /// which the config no longer allows is refused.
    pub(super) async fn ask<T, F: Future<Output = Option<T>>>(
        &self,
        group: &Name,
        turn: Option<&Turn>,
        tool: &str,
        arguments: &str,
        authorize: impl Fn() -> F,
    ) -> Result<T, CallError> {
        if arguments.len() > MAX_ARGUMENTS {
            return Err(refused(format!(
                "a call that needs approval may have at most {MAX_ARGUMENTS} bytes of arguments"
            )));
        }
        let mut config = self.config.subscribe();
        let desired = config.get();
        let postponed =
            turn.and_then(|turn| take_postponed_request(turn, tool, arguments, &desired));
        let mut open = match postponed {
            Some(open) => open,
            None => self.open(desired, group, turn, tool, arguments).await?,
        };
        let turn_is_over = turn.map(|turn| turn.over.clone()).unwrap_or_default();
        let decision = loop {
            tokio::select! {
                biased;
                () = turn_is_over.cancelled() => {
                    return Err(refused("the turn ended before this call was approved"));
                }
                Some((turn, unread)) = new_message(turn, open.postponed_for) => {
                    open.postponed_for = unread;
                    open.desired = config.get();
                    lock(&turn.postponed).push(open);
                    return Err(refused(format!("{READ_FIRST} {STAYS_OPEN}")));
                }
                answer = &mut open.answer => break answer.ok(),
                () = sleep_until(open.expiry) => break None,
                () = config.changed() => {
                    authorize().await.ok_or_else(|| refused(REVOKED))?;
                }
            }
        };
        match decision {
            None => {
                open.notice_on_drop =
                    not_called_notice(&config.get(), &open.request, "has expired");
                Err(refused(EXPIRED))
            }
            Some(Decision::Deny { reason }) => {
                open.notice_on_drop.clear();
                Err(deny(turn, &open.request, &reason).await)
            }
            Some(Decision::Approve) => {
                self.store
                    .audit(group, AuditKind::Approval, tool, "approved");
                let allowed = authorize().await.ok_or_else(|| refused(REVOKED))?;
                open.notice_on_drop.clear();
                Ok(allowed)
            }
        }
    }

    async fn open(
        &self,
        desired: Arc<Desired>,
        group: &Name,
        turn: Option<&Turn>,
        tool: &str,
        arguments: &str,
    ) -> Result<OpenRequest, CallError> {
        let wait = max_wait(&desired, turn);
        let expiry = Instant::now() + wait;
        let expires = self.store.clock().now().plus(wait);
        let request = ApprovalRequest {
            code: random_code(),
            group: group.clone(),
            tool: tool.into(),
            arguments: arguments.into(),
            asker: turn.map_or_else(Asker::outside_a_turn, |turn| turn.asker.clone()),
            expires,
            deadline: describe_deadline(&desired, expires, wait),
        };
        let answer = self
            .approvals
            .open(request.clone(), expiry)
            .map_err(refused)?;
        self.announce(&desired, &request, turn).await?;
        Ok(OpenRequest {
            notice_on_drop: not_called_notice(&desired, &request, "is withdrawn"),
            request,
            answer,
            expiry,
            desired,
            postponed_for: None,
            store: self.store.clone(),
        })
    }

    /// Asks the admins, and tells whoever is waiting for the turn.
    async fn announce(
        &self,
        desired: &Desired,
        request: &ApprovalRequest,
        turn: Option<&Turn>,
    ) -> Result<(), CallError> {
        let ApprovalRequest {
            tool,
            arguments,
            deadline,
            ..
        } = request;
        let detail = format!("asked: {arguments}");
        self.store
            .audit(&request.group, AuditKind::Approval, tool, &detail);
        let mut messages = for_admins(desired, &request.text());
        for question in &mut messages {
            question.approval = Some(request.code.clone());
        }
        if let Some(turn) = turn.filter(|turn| turn.task.is_none() && !turn.chat().is_terminal()) {
            match messages
                .iter_mut()
                .find(|question| question.chat == *turn.chat())
            {
                Some(question) => question.reply = turn.reply.clone(),
                None => {
                    let text = format!(
                        "This needs approval. I have asked for it, and wait until {deadline}."
                    );
                    messages.push(desired.compose(turn.chat(), &text, turn.reply.as_deref()));
                }
            }
        }
        let posted = self.post(messages).await;
        posted.map_err(|error| refused(format!("the admin could not be asked: {error}")))?;
        if let Some(turn) = turn.filter(|turn| turn.recorder.admit_report()) {
            let text = format!("The admin was asked to approve {tool} with {arguments}");
            turn.recorder.record(Event::Note { text }).await;
        }
        Ok(())
    }

    async fn post(&self, messages: Vec<Outgoing>) -> anyhow::Result<()> {
        let posted = self.store.run(move |db| {
            for message in &messages {
                db.post(message)?;
            }
            Ok(())
        });
        posted.await
    }
}

/// A message for the first chat of each admin group. It may hold another group's text, so it is
/// kept from the admin group's model.
fn for_admins(desired: &Desired, text: &str) -> Vec<Outgoing> {
    let admins = desired.groups.values().filter(|group| group.admin);
    let chats = admins.filter_map(|group| group.chats.first());
    chats
        .map(|chat| desired.compose(chat, text, None))
        .collect()
}

/// Tells the admins how a request has ended.
fn not_called_notice(desired: &Desired, request: &ApprovalRequest, ending: &str) -> Vec<Outgoing> {
    let text = format!(
        "The request {} {ending}, so {} was not called for {}.",
        request.code,
        exact_line(&request.tool),
        request.group
    );
    for_admins(desired, &text)
}

/// Ends when the turn's engine has been sent a message after those that `known` counts.
async fn new_message(turn: Option<&Turn>, known: Option<usize>) -> Option<(&Turn, Option<usize>)> {
    let turn = turn?;
    let mut changes = turn.unread.subscribe();
    let unread = *changes.wait_for(|unread| *unread > known).await.ok()?;
    Some((turn, unread))
}

/// The request for this very call, if it was put off. One request serves one call.
fn take_postponed_request(
    turn: &Turn,
    tool: &str,
    arguments: &str,
    desired: &Arc<Desired>,
) -> Option<OpenRequest> {
    let is_same =
        |open: &mut OpenRequest| open.request.tool == tool && open.request.arguments == arguments;
    let open = lock(&turn.postponed).extract_if(.., is_same).next();
    open.filter(|open| Arc::ptr_eq(&open.desired, desired))
}

/// Notes a denial for any later try at the turn, and returns it for this one.
async fn deny(turn: Option<&Turn>, request: &ApprovalRequest, reason: &str) -> CallError {
    let denial = describe_denial(reason);
    if let Some(turn) = turn {
        let text = format!("{} {}: {denial}", request.tool, request.arguments);
        let note = Event::Note { text };
        // Without the note, a later try only asks the admin again.
        let _ = turn
            .recorder
            .record_durably(note, JournalMark::Denial)
            .await;
    }
    refused(denial)
}

fn max_wait(desired: &Desired, turn: Option<&Turn>) -> Duration {
    let within_turn = turn.map_or(Duration::MAX, |turn| {
        let time_left = turn.deadline.saturating_duration_since(Instant::now());
        time_left.mul_f32(SHARE_OF_TURN)
    });
    desired.settings.approval_timeout.min(within_turn)
}

fn describe_deadline(desired: &Desired, expires: Timestamp, wait: Duration) -> String {
    let format = if wait < Duration::from_mins(2) {
        "%H:%M:%S"
    } else if wait < Duration::from_hours(12) {
        "%H:%M"
    } else {
        "%a %Y-%m-%d %H:%M"
    };
    let local = desired.settings.zone.to_datetime(expires);
    local.strftime(format).to_string()
}

fn describe_denial(reason: &str) -> String {
    match reason.trim() {
        "" => "the admin denied this call".into(),
        reason => format!(
            "the admin denied this call, and said: {}",
            clip(reason, MAX_REASON)
        ),
    }
}

fn random_code() -> String {
    // Each half of a UUID has a few fixed bits, but not in the same places.
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    approval_code((high ^ low).to_le_bytes())
}
