//! Asks an admin whether a call may be made, and waits for the answer.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::result::refused;
use crate::{
    config::{desired::Desired, live::LiveConfig},
    domain::{audit::AuditKind, event::Event, names::Name},
    mcp::CallError,
    policy::command::approval_code,
    store::Store,
    turn::{active::Turn, activity::ApprovalRequest, approvals::Approvals},
};

/// Nobody can judge more than this in a chat, and a call is shown whole or not at all.
const MAX_ARGUMENTS: usize = 16 << 10;

/// A request may take this share of the time that its turn has left. The agent needs the rest to
/// hear the answer and to say so.
const SHARE_OF_TURN: f32 = 0.8;

const REVOKED: &str = "the config changed while this call waited for approval";

pub struct Approver {
    pub approvals: Arc<Approvals>,
    pub store: Store,
    pub config: LiveConfig,
}

impl Approver {
    /// Waits for a yes. `permit` is asked again at each reload and at the end, so that a call which
    /// the config no longer allows is refused.
    pub(super) async fn ask<T, F: Future<Output = Option<T>>>(
        &self,
        group: &Name,
        turn: Option<&Turn>,
        tool: &str,
        arguments: &str,
        permit: impl Fn() -> F,
    ) -> Result<T, CallError> {
        if arguments.len() > MAX_ARGUMENTS {
            return Err(refused(format!(
                "a call that needs approval may have at most {MAX_ARGUMENTS} bytes of arguments"
            )));
        }
        let mut config = self.config.subscribe();
        let desired = config.get();
        let expiry = expiry(&desired, turn);
        let request = ApprovalRequest {
            code: random_code(),
            group: group.clone(),
            tool: tool.into(),
            arguments: arguments.into(),
        };
        let question = request.text();
        let mut answer = self.approvals.open(request, expiry).map_err(refused)?;
        self.store.audit(
            group,
            AuditKind::Approval,
            tool,
            &format!("asked: {arguments}"),
        );
        self.post_to_admins(&desired, &question).await?;
        if let Some(turn) = turn.filter(|turn| turn.recorder.admit_report()) {
            let text = format!("The admin was asked to approve {tool} with {arguments}");
            turn.recorder.record(Event::Note { text }).await;
        }

        let turn_is_over = turn.map(|turn| turn.over.clone()).unwrap_or_default();
        let approved = loop {
            tokio::select! {
                answer = &mut answer => break answer.unwrap_or(false),
                () = config.changed() => {
                    permit().await.ok_or_else(|| refused(REVOKED))?;
                }
                () = sleep_until(expiry) => {
                    return Err(refused("nobody approved this call in time"));
                }
                () = turn_is_over.cancelled() => {
                    return Err(refused("the turn ended before this call was approved"));
                }
            }
        };
        if !approved {
            return Err(refused("the admin denied this call"));
        }
        self.store
            .audit(group, AuditKind::Approval, tool, "approved");
        permit().await.ok_or_else(|| refused(REVOKED))
    }

    /// Posts in the first chat of each admin group.
    async fn post_to_admins(&self, desired: &Desired, text: &str) -> Result<(), CallError> {
        let admins = desired.groups.values().filter(|group| group.admin);
        let messages: Vec<_> = admins
            .filter_map(|group| group.chats.first())
            .map(|chat| desired.compose(chat, text, None))
            .collect();
        let posted = self.store.run(move |db| {
            for message in &messages {
                db.post(message)?;
            }
            Ok(())
        });
        posted
            .await
            .map_err(|error| refused(format!("the admin could not be asked: {error}")))
    }
}

fn expiry(desired: &Desired, turn: Option<&Turn>) -> Instant {
    let now = Instant::now();
    let within_turn = turn.map_or(Duration::MAX, |turn| {
        turn.deadline
            .saturating_duration_since(now)
            .mul_f32(SHARE_OF_TURN)
    });
    now + desired.settings.approval_timeout.min(within_turn)
}

fn random_code() -> String {
    // Each half of a UUID has a few fixed bits, but not in the same places.
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    approval_code((high ^ low).to_le_bytes())
}
