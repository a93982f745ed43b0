//! The turns that are running now.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::AtomicBool},
};

use tokio::{
    sync::{self, Notify, OwnedMutexGuard, mpsc, oneshot, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{
    approval_request::Asker, journal::Journal, open_request::OpenRequest, record::Recorder,
};
use crate::{
    domain::{
        ids::TurnId,
        names::{ChatId, Name},
        sync::lock,
    },
    store::inbox::InboxRow,
    wire::LeftOutTool,
};

pub struct Turn {
    pub recorder: Arc<Recorder>,
    /// The schedule that this is a run of.
    pub task: Option<String>,
    /// It answers an event of a hook, so it has no admin's powers.
    pub is_of_hook: bool,
    /// It neither sees nor changes the group's conversation.
    pub is_isolated: bool,
    /// JSON for `$reply`, in the thread that it answers.
    pub reply: Option<String>,
    pub asker: Asker,
    pub journal: Mutex<Journal>,
    /// Counts the messages that the engine has been sent, while the model has not read them all.
    pub unread: watch::Sender<Option<usize>>,
    /// Requests for approval whose calls were put off for the model to read a message.
    pub postponed: Mutex<Vec<OpenRequest>>,
    /// The rows that came while it ran, and that the model has read.
    pub(super) joined: Mutex<Vec<InboxRow>>,
    /// What comes from now on belongs to a new conversation.
    pub(super) is_closed: AtomicBool,
    /// The tools that the engine did not offer, because a server refuses them.
    pub left_out: Mutex<Vec<LeftOutTool>>,
    pub deadline: Instant,
    /// Cancel this to stop the turn.
    pub stop: CancellationToken,
    /// Cancelled when the turn is stopped, or has ended by itself.
    pub over: CancellationToken,
    pub(super) steering: mpsc::Sender<Steering>,
    /// Each request is answered once no report is waiting to be recorded.
    pub(super) catch_up_requests: mpsc::Sender<oneshot::Sender<()>>,
}

/// An operator's message for a turn that is running.
pub struct Steering {
    pub text: String,
    /// Hears when the model has been given the text.
    pub taken: oneshot::Sender<()>,
}

#[derive(Debug, thiserror::Error)]
#[error("the turn ended before it could read that")]
pub struct TurnEnded;

impl Turn {
    pub fn id(&self) -> &TurnId {
        &self.recorder.turn().id
    }

    pub fn group(&self) -> &Name {
        &self.recorder.turn().group
    }

    pub fn chat(&self) -> &ChatId {
        &self.recorder.turn().chat
    }

    /// Waits until all that the engine has reported so far is recorded. Its calls to the host come
    /// on other connections than its reports, and would otherwise overtake them in the record.
    pub async fn catch_up(&self) {
        let (request, caught_up) = oneshot::channel();
        // Both of these fail only when the turn has ended, and then no report is left.
        let _ = self.catch_up_requests.send(request).await;
        let _ = caught_up.await;
    }

    /// Gives the model a message from the owner, and waits until it has been given it.
    pub async fn steer(&self, text: String) -> Result<(), TurnEnded> {
        let (taken, confirmation) = oneshot::channel();
        self.steering
            .send(Steering { text, taken })
            .await
            .map_err(|_| TurnEnded)?;
        confirmation.await.map_err(|_| TurnEnded)
    }
}

/// Each group's running turn, and what went wrong in its last one.
#[derive(Default)]
pub struct ActiveTurns {
    running: Mutex<HashMap<Name, Arc<Turn>>>,
    last_errors: Mutex<HashMap<Name, String>>,
    left_out: Mutex<HashMap<Name, Vec<LeftOutTool>>>,
    /// Each is held by its group's turn, or by a [`Pause`].
    reservations: Mutex<HashMap<Name, Arc<sync::Mutex<()>>>>,
    pub(super) pause_ended: Notify,
}

/// While this lives, its group has no turn.
pub struct Pause<'a> {
    turns: &'a ActiveTurns,
    reservation: Option<OwnedMutexGuard<()>>,
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.reservation = None;
        self.turns.pause_ended.notify_one();
    }
}

impl ActiveTurns {
    /// Waits for the group's running turn to end. No other starts meanwhile.
    pub async fn pause(&self, group: &Name) -> Pause<'_> {
        // This is made first, so that the queue is also woken when the wait is given up.
        let mut pause = Pause {
            turns: self,
            reservation: None,
        };
        pause.reservation = Some(self.reservation_of(group).lock_owned().await);
        pause
    }

    /// `None` while the group is paused.
    pub(super) fn reserve(&self, group: &Name) -> Option<OwnedMutexGuard<()>> {
        self.reservation_of(group).try_lock_owned().ok()
    }

    fn reservation_of(&self, group: &Name) -> Arc<sync::Mutex<()>> {
        let mut reservations = lock(&self.reservations);
        reservations.entry(group.clone()).or_default().clone()
    }

    pub fn of_group(&self, group: &str) -> Option<Arc<Turn>> {
        lock(&self.running).get(group).cloned()
    }

    /// After a reload, this turn may be that of a group which no longer has the chat.
    pub fn in_chat(&self, chat: &ChatId) -> Option<Arc<Turn>> {
        self.find(|turn| turn.chat() == chat)
    }

    pub fn by_id(&self, id: &TurnId) -> Option<Arc<Turn>> {
        self.find(|turn| turn.id() == id)
    }

    /// Why the group's last turn failed, if it did.
    pub fn last_error(&self, group: &str) -> Option<String> {
        lock(&self.last_errors).get(group).cloned()
    }

    /// The tools that the group's last answered turn left out.
    pub fn left_out(&self, group: &str) -> Vec<LeftOutTool> {
        lock(&self.left_out).get(group).cloned().unwrap_or_default()
    }

    pub(super) fn keep_left_out(&self, turn: &Turn) {
        let tools = lock(&turn.left_out).clone();
        lock(&self.left_out).insert(turn.group().clone(), tools);
    }

    pub(super) fn insert(&self, turn: Arc<Turn>) {
        lock(&self.running).insert(turn.group().clone(), turn);
    }

    pub(super) fn remove(&self, group: &Name) {
        lock(&self.running).remove(group);
    }

    pub(super) fn set_last_error(&self, group: &Name, error: Option<String>) {
        let mut errors = lock(&self.last_errors);
        match error {
            Some(error) => errors.insert(group.clone(), error),
            None => errors.remove(group),
        };
    }

    fn find(&self, wanted: impl Fn(&Turn) -> bool) -> Option<Arc<Turn>> {
        lock(&self.running)
            .values()
            .find(|turn| wanted(turn))
            .cloned()
    }
}
