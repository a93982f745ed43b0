//! Calls that wait for an admin. They live only in memory, so a restart means no.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{sync::oneshot, time::Instant};

use super::{Caller, Dispatcher};
use crate::{
    config::desired::Desired,
    domain::{
        audit::AuditKind,
        names::{ChatId, Name},
        sync::lock,
        text::one_line,
    },
    policy::command::approval_code,
    turn::{Event, Turn},
};

/// Nobody can judge more than this in a chat, and a call is shown whole or not at all.
const MAX_SHOWN: usize = 16 << 10;

/// So that one group cannot bury the admin in requests.
const MAX_PER_GROUP: usize = 5;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub code: String,
    pub group: Name,
    pub tool: String,
    /// Exactly what the server would get.
    pub arguments: String,
}

#[derive(Default)]
pub struct Approvals(Mutex<BTreeMap<String, Open>>);

struct Open {
    request: Request,
    answer: oneshot::Sender<bool>,
    expiry: Instant,
}

impl Request {
    pub fn text(&self) -> String {
        let Self {
            code,
            group,
            tool,
            arguments,
        } = self;
        // In a code block, so that no markup in the arguments can hide any of them.
        let arguments = one_line(arguments).replace('`', "\\u0060");
        format!(
            "The group {group} wants to call {} with:\n```\n{arguments}\n```\n\
             Answer \"approve {code}\" or \"deny {code}\".",
            one_line(tool)
        )
    }
}

impl Approvals {
    pub fn waiting(&self) -> Vec<Request> {
        lock(&self.0)
            .values()
            .filter(|open| !open.answer.is_closed())
            .map(|open| open.request.clone())
            .collect()
    }

    /// A request whose caller has left still counts until it expires: its message was sent.
    fn open(&self, request: Request, expiry: Instant) -> Result<oneshot::Receiver<bool>, String> {
        let mut all = lock(&self.0);
        all.retain(|_, open| open.expiry > Instant::now());
        if all
            .values()
            .filter(|open| open.request.group == request.group)
            .count()
            >= MAX_PER_GROUP
        {
            return Err(format!(
                "refused: {MAX_PER_GROUP} of this group's requests for approval are still unanswered"
            ));
        }
        let (answer, answered) = oneshot::channel();
        all.insert(
            request.code.clone(),
            Open {
                request,
                answer,
                expiry,
            },
        );
        Ok(answered)
    }

    /// Says what came of it.
    pub fn answer(&self, code: &str, approve: bool) -> Result<String, String> {
        let open = lock(&self.0).remove(&code.to_uppercase());
        let request = open.and_then(|open| open.answer.send(approve).ok().and(Some(open.request)));
        let request = request.ok_or("No call is waiting for that code.")?;
        Ok(format!(
            "{} {} for {}.",
            if approve { "Approved" } else { "Denied" },
            one_line(&request.tool),
            request.group
        ))
    }
}

fn admin_chats(desired: &Desired) -> Vec<ChatId> {
    desired
        .groups
        .values()
        .filter(|group| group.admin)
        .filter_map(|group| group.chats.first().cloned())
        .collect()
}

impl Dispatcher {
    /// Waits for a yes. `permit` is asked again at each reload and at the end, so that a revocation
    /// means no.
    pub(super) async fn ask_approval<T, F: Future<Output = Option<T>>>(
        &self,
        caller: &Caller,
        turn: Option<&Turn>,
        tool: &str,
        arguments: &str,
        permit: impl Fn() -> F,
    ) -> Result<T, String> {
        if arguments.len() > MAX_SHOWN {
            return Err(format!(
                "refused: a call that needs approval may have at most {MAX_SHOWN} bytes of arguments"
            ));
        }
        let mut current = self.current.clone();
        let desired = current.borrow_and_update().desired.clone();
        // The agent needs time left to hear the answer and to say so.
        let left = turn.map_or(Duration::MAX, |turn| {
            turn.deadline
                .saturating_duration_since(Instant::now())
                .mul_f32(0.8)
        });
        let expiry = Instant::now() + desired.settings.approval_timeout.min(left);
        let random = uuid::Uuid::new_v4().as_u64_pair();
        let code = approval_code((random.0 ^ random.1).to_le_bytes());
        let request = Request {
            code,
            group: caller.group.clone(),
            tool: tool.into(),
            arguments: arguments.into(),
        };
        let text = request.text();
        let mut answered = self.approvals.open(request, expiry)?;
        self.store.audit(
            &caller.group,
            AuditKind::Approval,
            tool,
            &format!("asked: {arguments}"),
        );
        let _ = self.groups.events.send(Event::Notice(text.clone()));
        let posted = self.store.run(move |db| {
            admin_chats(&desired)
                .iter()
                .try_for_each(|chat| db.post(&desired.compose(chat, &text, None)).map(drop))
        });
        posted
            .await
            .map_err(|error| format!("refused: the admin could not be asked: {error}"))?;

        let revoked = "refused: the config changed while this call waited for approval";
        let over = turn.map(|turn| turn.over.clone()).unwrap_or_default();
        loop {
            tokio::select! {
                approved = &mut answered => return match approved {
                    Ok(true) => {
                        self.store.audit(&caller.group, AuditKind::Approval, tool, "approved");
                        permit().await.ok_or(revoked.into())
                    }
                    _ => Err("refused: the admin denied this call".into()),
                },
                Ok(()) = current.changed() => drop(permit().await.ok_or(revoked)?),
                () = tokio::time::sleep_until(expiry) => return Err("refused: nobody approved this call in time".into()),
                () = over.cancelled() => return Err("refused: the turn ended before this call was approved".into()),
            }
        }
    }
}
