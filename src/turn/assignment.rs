//! Begins a turn: reads all that it needs and opens its record, in one transaction.

use std::sync::{Arc, Mutex, atomic::AtomicBool};

use anyhow::Result;
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{
    active::{Steering, Turn},
    activity::ActivityFeed,
    approval_request::Asker,
    arrivals::Arrivals,
    batch::Batch,
    budget,
    commit::Ending,
    journal::{self, Interruption},
    record::{Recorder, TurnIdentity},
};
use crate::{
    config::desired::{Desired, Group},
    domain::{failure::Failure, ids::TurnId},
    memory::versions,
    store::{
        Db, Store, Topic,
        conversations::Conversation,
        inbox::InboxRow,
        turns::{EarlierEvent, NewTurn},
    },
};

const MAX_QUEUED_REQUESTS: usize = 8;

/// How many attachments one turn reads for `recall`.
const MAX_UNINDEXED_FILES: u32 = 20;

/// All that it takes to run one turn.
pub struct Assignment {
    pub desired: Arc<Desired>,
    pub group: Arc<Group>,
    pub turn: Arc<Turn>,
    pub batch: Arc<Batch>,
    /// Absent for a first or an isolated turn.
    pub conversation: Option<Conversation>,
    pub unindexed_files: Vec<String>,
    pub interruption: Interruption,
    pub arrivals: Arrivals,
    pub steering: mpsc::Receiver<Steering>,
    pub catch_up_requests: mpsc::Receiver<oneshot::Sender<()>>,
    /// How the turn ends, where that is clear without running it.
    pub foregone_ending: Option<Ending>,
}

/// What the transaction yields.
struct Begun {
    identity: TurnIdentity,
    batch: Batch,
    conversation: Option<Conversation>,
    unindexed_files: Vec<String>,
    earlier_events: Vec<EarlierEvent>,
    foregone_ending: Option<Ending>,
}

impl Assignment {
    /// `None` if `head` is no longer the next thing that its group has to do.
    pub async fn begin(
        store: &Store,
        activity: &ActivityFeed,
        desired: Arc<Desired>,
        group: Arc<Group>,
        head: InboxRow,
    ) -> Option<Self> {
        let changes = store.watch(Topic::Arrivals);
        // Nothing depends on this row until the turn's first call or its end, and each of those
        // waits for the disk.
        let begun = store.run_unsynced_with_retry({
            let desired = desired.clone();
            let group = group.clone();
            move |db| begin(db, &desired, &group, &head)
        });
        let begun = begun.await?;
        let (desired, group) = if group.admin && begun.batch.hook().is_some() {
            demote(&desired, &group)
        } else {
            (desired, group)
        };
        let (journal, interruption) = journal::read(begun.earlier_events, &group.name);
        let (steering_sender, steering) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let (catch_up_sender, catch_up_requests) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let stop = CancellationToken::new();
        let turn = Turn {
            recorder: Arc::new(Recorder::new(
                begun.identity,
                store.clone(),
                activity.clone(),
            )),
            task: begun.batch.task().map(String::from),
            is_of_hook: begun.batch.hook().is_some(),
            is_isolated: begun.batch.is_isolated(),
            reply: begun.batch.reply_to().map(String::from),
            asker: Asker::of(&begun.batch),
            journal: Mutex::new(journal),
            unread: watch::Sender::default(),
            postponed: Mutex::default(),
            joined: Mutex::default(),
            is_closed: AtomicBool::default(),
            left_out: Mutex::default(),
            deadline: Instant::now() + group.turn_timeout,
            over: stop.child_token(),
            stop,
            steering: steering_sender,
            catch_up_requests: catch_up_sender,
        };
        let batch = Arc::new(begun.batch);
        Some(Self {
            desired,
            group,
            turn: Arc::new(turn),
            arrivals: Arrivals::new(store.clone(), changes, batch.clone()),
            batch,
            conversation: begun.conversation,
            unindexed_files: begun.unindexed_files,
            interruption,
            steering,
            catch_up_requests,
            foregone_ending: begun.foregone_ending,
        })
    }
}

/// The config and the group as they would be if that were no admin. Its sandbox then differs too.
fn demote(desired: &Desired, group: &Group) -> (Arc<Desired>, Arc<Group>) {
    let group = group.without_admin_rights();
    let mut desired = desired.clone();
    desired.groups.insert(group.name.clone(), group.clone());
    (Arc::new(desired), group)
}

fn begin(db: &Db, desired: &Desired, group: &Group, head: &InboxRow) -> Result<Option<Begun>> {
    if !db.is_still_head(head)? {
        return Ok(None);
    }
    versions::note_files_of(db, desired, group)?;
    let batch = Batch::gather(db, group, head)?;
    let messages = batch.ids();
    let earlier_events = db.earlier_events(&messages)?;
    let id = TurnId::random();
    let key = db.begin_turn(&NewTurn {
        id: &id,
        group: &group.name,
        chat: batch.chat(),
        task: batch.task(),
        model: desired
            .model_for(group, batch.task())
            .map(|model| model.for_sandbox.name.as_str()),
        messages: &messages,
    })?;
    Ok(Some(Begun {
        identity: TurnIdentity {
            key,
            id,
            group: group.name.clone(),
            chat: batch.chat().clone(),
        },
        conversation: if batch.is_isolated() {
            None
        } else {
            db.conversation(&group.name)?
        },
        unindexed_files: db.unindexed_files(&group.name, MAX_UNINDEXED_FILES)?,
        earlier_events,
        foregone_ending: foregone_ending(db, desired, group, &batch)?,
        batch,
    }))
}

fn foregone_ending(
    db: &Db,
    desired: &Desired,
    group: &Group,
    batch: &Batch,
) -> Result<Option<Ending>> {
    if let Some(hook) = batch.hook() {
        if !group.hooks.contains_key(hook) {
            return Ok(Some(Ending::Passed("its hook was withdrawn")));
        }
    } else if let Some(task) = batch.task() {
        // The task may have been cancelled or moved while this run waited.
        let is_ours = db.task(task)?.is_some_and(|task| task.group == group.name);
        if !is_ours {
            return Ok(Some(Ending::Passed("its task was withdrawn")));
        }
    }
    let spent = budget::spent_today(db, &desired.settings.zone, group)?;
    Ok(spent.map(|budget| Ending::Failed(Failure::OverBudget(budget))))
}
