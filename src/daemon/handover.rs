//! Stops whatever works under a name that is about to change, and moves its data.
//!
//! The transaction that moves the rows decides the rename. After a crash, the next start finds its
//! note and moves the remaining files.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::{rename, targets::Targets};
use crate::{
    config::{desired::Desired, rename::Rename},
    domain::{audit::AuditKind, owner::Owner, state_dir::StateDir},
    turn::active::{ActiveTurns, Turn},
};

/// How long each thing may take to stop. It is longer than a call to a skill takes by default.
const STOP_PATIENCE: Duration = Duration::from_secs(150);

const TURN_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Leaves the channels and the renamed skills stopped, also after an error. The caller then
/// publishes a config, and has the store finish the renames.
pub async fn run(targets: &Targets, renames: &[Rename]) -> Result<()> {
    let running = targets.running();
    // No poll may write under an old name, and no reply may be half sent.
    let nothing = Desired::empty(running.settings.clone());
    targets.channels.reconcile(&nothing);
    let _ = timeout(STOP_PATIENCE, targets.channels.stop()).await;

    move_rows(targets, renames).await?;
    let _ = timeout(STOP_PATIENCE, stop_turns(&targets.turns, &running, renames)).await;
    let _ = timeout(STOP_PATIENCE, stop_skills(targets, &running, renames)).await;

    let state_dir = StateDir::new(&running.settings.state_dir);
    let move_files = |renames: &[Rename]| {
        renames
            .iter()
            .try_for_each(|rename| rename::move_files(&state_dir, rename))
    };
    if let Err(error) = move_files(renames) {
        let reversed: Vec<_> = renames.iter().rev().map(Rename::reversed).collect();
        move_rows(targets, &reversed).await?;
        // This can fail only where the move did, and what is there has not moved.
        for rename in &reversed {
            let _ = rename::move_files(&state_dir, rename);
        }
        return Err(error);
    }
    for rename in renames {
        tracing::info!("renamed the {rename}");
        let detail = rename.to_string();
        targets
            .store
            .audit("", AuditKind::Reload, "renamed", &detail);
    }
    let _ = timeout(STOP_PATIENCE, targets.store.flush_audit()).await;
    Ok(())
}

async fn move_rows(targets: &Targets, renames: &[Rename]) -> Result<()> {
    let renames = renames.to_vec();
    let moved = targets.store.run(move |db| db.begin_renames(&renames));
    moved.await
}

/// Stops the turns of a renamed group, and those in a renamed skill's chats. Their messages have
/// moved, so these turns commit nothing, and run again under the new name with their journal.
pub async fn stop_turns(active: &ActiveTurns, running: &Desired, renames: &[Rename]) {
    let is_renamed = |turn: &Turn| {
        renames.iter().any(|rename| match &rename.from {
            Owner::Group(group) => turn.group() == group,
            Owner::Skill(skill) => turn.chat().skill() == &**skill,
        })
    };
    loop {
        // This comes first, so that a turn which began just before its rows moved is seen too.
        sleep(TURN_CHECK_INTERVAL).await;
        let groups = running.groups.keys();
        let turns: Vec<_> = groups
            .filter_map(|group| active.of_group(group))
            .filter(|turn| is_renamed(turn))
            .collect();
        if turns.is_empty() {
            return;
        }
        for turn in turns {
            turn.stop.cancel();
        }
    }
}

/// Stops the processes of each renamed skill under either name, so that none of them has a HOME
/// that moves.
async fn stop_skills(targets: &Targets, running: &Desired, renames: &[Rename]) {
    let is_renamed = |skill: &str| {
        let mut of_skills = renames
            .iter()
            .filter(|rename| rename.from.group().is_none());
        of_skills.any(|rename| **rename.from.name() == *skill || *rename.to == *skill)
    };
    let mut without = running.clone();
    without.bridges.retain(|id, _| !is_renamed(id.skill()));
    without.services.retain(|id, _| !is_renamed(id.skill()));
    let servers: Vec<_> = (targets.snapshots.borrow().bridges.values())
        .filter(|bridge| is_renamed(bridge.id.skill()))
        .map(|bridge| bridge.stopped())
        .collect();
    let services: Vec<_> = (running.services.keys())
        .filter(|id| is_renamed(id.skill()))
        .filter_map(|id| targets.services.stop(id))
        .collect();
    targets.switch_to(&without);
    tokio::join!(join_all(servers), join_all(services));
}
