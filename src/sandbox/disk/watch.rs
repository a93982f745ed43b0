//! Watches the disk for one sandbox, and stops its writers when its group has no room.
//!
//! Free space is cheap to read, and a walk is not. So the files are walked when the disk has lost
//! as much as the group had left, and otherwise only now and then. During a turn the host looks by
//! itself. Between turns it sleeps until the agent reports that a background job may be writing.

use std::{sync::Arc, time::Duration};

use tokio::{
    io::AsyncReadExt,
    sync::{oneshot, watch},
    time::sleep,
};

use super::ledger::Ledger;
use crate::{
    config::{desired::Group, live::LiveConfig},
    domain::state_dir::StateDir,
    platform::disk::{MIN_FREE_BYTES, Space, space},
    policy::disk::{DiskProblem, Growth, Sanction, limits},
    sandbox::{links::LinkStream, running::Sandbox},
    wire::{
        Order,
        disk::{self, DiskLimits, MIN_CHANGE_BYTES},
    },
};

const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// The time that the agent has to kill the writers, and to report what that has freed.
const STOP_TIME: Duration = Duration::from_millis(200);

pub struct DiskWatch {
    pub sandbox: Arc<Sandbox>,
    /// The group as it was when the sandbox started.
    pub group: Arc<Group>,
    pub config: LiveConfig,
    pub state_dir: StateDir,
    pub ledger: Arc<Ledger>,
    /// Whether a turn has the sandbox.
    pub is_leased: watch::Receiver<bool>,
}

/// What has happened to free space since the last walk.
#[derive(Default)]
struct Changes {
    last_free: Option<u64>,
    taken: u64,
    freed: u64,
}

impl DiskWatch {
    /// Runs until the sandbox ends. `ready` hears when the agent has been sent its first limits.
    pub async fn run(self, ready: oneshot::Sender<()>) {
        let link = self.sandbox.expect_link(disk::LINK);
        self.sandbox.send(Order::WatchDisk).await;
        let (report_sender, reports) = watch::channel(0);
        tokio::select! {
            () = self.sandbox.ended().cancelled() => {}
            () = self.follow_reports(link, report_sender) => {}
            () = self.enforce_limit(reports, ready) => {}
        }
    }

    /// Passes on the agent's reports. It also guards the last of the disk against a writer that no
    /// walk finds in time: there, every sandbox that runs a process is stopped.
    async fn follow_reports(
        &self,
        link: oneshot::Receiver<LinkStream>,
        reports: watch::Sender<u64>,
    ) {
        let mut link = link.await.ok();
        let mut growth = Growth::default();
        loop {
            // Without the link, the sandbox counts as always at work.
            let mut deleted_bytes = 0;
            if let Some(stream) = &mut link {
                match stream.read_u64().await {
                    Ok(bytes) => deleted_bytes = bytes,
                    Err(_) => link = None,
                }
            }
            reports.send_replace(deleted_bytes);
            let Space { total, free } = self.space();
            match growth.judge(total.saturating_sub(free), free >= MIN_FREE_BYTES) {
                Some(sanction) => self.impose(sanction).await,
                None => sleep(LOOK_INTERVAL).await,
            }
        }
    }

    async fn enforce_limit(&self, mut reports: watch::Receiver<u64>, ready: oneshot::Sender<()>) {
        let mut is_leased = self.is_leased.clone();
        let mut config = self.config.subscribe();
        let mut ready = Some(ready);
        let mut sent_limits = DiskLimits::NONE;
        let mut changes = Changes::default();
        let mut growth = Growth::default();
        let mut uncounted_bytes = 0;
        let mut must_walk = true;
        loop {
            let group = self.current_group();
            let space = self.space();
            changes.note(space.free);
            let walks = must_walk || self.is_walk_due(&group, &changes, space);
            if walks {
                let deleted = *reports.borrow();
                let usage = self.ledger.measure(&self.state_dir, &group, deleted).await;
                // What cannot be counted is taken to have grown by all that the disk has lost.
                if usage.is_partial {
                    uncounted_bytes += changes.taken;
                }
                changes.taken = 0;
                changes.freed = 0;
            }

            let usage = self.ledger.usage(&group);
            let problem =
                DiskProblem::of_files(usage, group.disk_bytes).or(DiskProblem::of_disk(space));
            let new_limits = limits(problem, space);
            if new_limits != sent_limits {
                sent_limits = new_limits.clone();
                self.sandbox.send_or_end(Order::LimitDisk(new_limits));
            }
            if let Some(ready) = ready.take() {
                let _ = ready.send(());
            }

            let bytes = usage.bytes.saturating_add(uncounted_bytes);
            must_walk = false;
            if walks && let Some(sanction) = growth.judge(bytes, problem.is_none()) {
                self.impose(sanction).await;
                must_walk = true;
                continue;
            }
            let is_in_turn = *is_leased.borrow_and_update();
            tokio::select! {
                () = sleep(LOOK_INTERVAL), if is_in_turn => {}
                // A short turn is over before the first look.
                Ok(()) = is_leased.changed() => sleep(LOOK_INTERVAL).await,
                Ok(()) = reports.changed() => {}
                () = config.changed() => {}
            }
        }
    }

    fn is_walk_due(&self, group: &Group, changes: &Changes, space: Space) -> bool {
        let usage = self.ledger.usage(group);
        let has_problem = DiskProblem::of_files(usage, group.disk_bytes).is_some()
            || DiskProblem::of_disk(space).is_some();
        let bytes_left = group.disk_bytes.saturating_sub(usage.bytes);
        let changed_bytes = changes.taken.saturating_add(changes.freed);
        if has_problem {
            changed_bytes >= MIN_CHANGE_BYTES || self.ledger.is_stale(group)
        } else {
            // What others free can hide what this group takes, so an old figure is not trusted.
            changes.taken >= bytes_left || self.ledger.is_stale(group)
        }
    }

    async fn impose(&self, sanction: Sanction) {
        let group = &self.group;
        tracing::warn!(group = %group.name, ?sanction, "a sandbox writes, and has no room");
        self.ledger.note_stop(group);
        match sanction {
            Sanction::StopWriters => self.sandbox.send_or_end(Order::StopWriters),
            Sanction::RemoveSandbox => self.sandbox.end(),
        }
        sleep(STOP_TIME).await;
    }

    fn current_group(&self) -> Arc<Group> {
        let desired = self.config.get();
        let group = desired.groups.get(&self.group.name);
        group.unwrap_or(&self.group).clone()
    }

    /// A file system that does not tell its size counts as endless, and only walks limit it.
    fn space(&self) -> Space {
        space(self.state_dir.path()).unwrap_or(Space::ENDLESS)
    }
}

impl Changes {
    fn note(&mut self, free: u64) {
        let before = self.last_free.replace(free).unwrap_or(free);
        self.taken = self.taken.saturating_add(before.saturating_sub(free));
        self.freed = self.freed.saturating_add(free.saturating_sub(before));
    }
}
