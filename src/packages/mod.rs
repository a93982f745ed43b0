//! Installs the packages of skills, and starts their programs from what was installed.
//!
//! Each skill whose package is asked for gets a `task`, which follows the config. It finds an
//! `installation` in the `store`, or has the `installer` make one in a container, with the `tools`
//! for `npm` or `pypi`.

mod installation;
mod installer;
mod npm;
mod pypi;
pub mod registry;
mod store;
mod task;
mod tools;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::task::{PackageTask, State};
pub use self::{
    installation::Installation,
    store::{is_installed, remove_undeclared},
    task::PackageUser,
    tools::Tools,
};
use crate::{
    config::{desired::Process, live::LiveConfig, package::Package},
    domain::{names::Name, sync::lock, tasks::Tasks},
    sandbox::skill::SkillSandboxes,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct PackageStatus {
    /// What the config names.
    pub wanted: Package,
    /// What the skill runs. Absent until a version is installed.
    pub running: Option<Package>,
    /// Whether `wanted` is installed, as the lock file has it.
    pub installed: bool,
    /// Why the last try to install it failed.
    pub error: Option<String>,
}

/// A program that can be started. Its package is not removed while this lives.
pub struct Prepared {
    pub process: Process,
    _installation: Option<Arc<Installation>>,
}

pub struct Packages {
    user: PackageUser,
    config: LiveConfig,
    sandboxes: Arc<SkillSandboxes>,
    tasks: Tasks,
    states: Mutex<HashMap<Name, watch::Receiver<State>>>,
}

impl Packages {
    pub fn new(
        user: PackageUser,
        config: LiveConfig,
        sandboxes: Arc<SkillSandboxes>,
        tasks: Tasks,
    ) -> Self {
        Self {
            user,
            config,
            sandboxes,
            tasks,
            states: Mutex::default(),
        }
    }

    /// Waits for the program's package, if it has one.
    pub async fn prepare(&self, process: &Process) -> Result<Prepared> {
        let Some(skill) = &process.package_of else {
            return Ok(Prepared {
                process: process.clone(),
                _installation: None,
            });
        };
        let installation = self.installation(skill).await?;
        Ok(Prepared {
            process: installation.apply_to(process, &self.config.get().settings)?,
            _installation: Some(installation),
        })
    }

    /// What the skill is to run. This waits for a first installation, but fails at once if the last
    /// try has failed.
    pub async fn installation(&self, skill: &Name) -> Result<Arc<Installation>> {
        let mut states = self.follow(skill);
        let is_settled = |state: &State| {
            let is_current = state.request == task::request(&self.config.get(), skill, &self.user);
            let is_first_try = state.installation.is_none() && state.error.is_none();
            is_current && (state.request.is_none() || !is_first_try)
        };
        let state = states.wait_for(is_settled).await;
        let state = state.ok().context("it was stopped")?;
        let error = state.error.as_deref().unwrap_or("it has no package now");
        state.installation.clone().ok_or_else(|| anyhow!("{error}"))
    }

    pub fn status(&self, skill: &str) -> Option<PackageStatus> {
        let state = lock(&self.states).get(skill)?.borrow().clone();
        let request = state.request?;
        let installation = state.installation.as_ref();
        Some(PackageStatus {
            wanted: request.package.clone(),
            running: installation.map(|each| each.record.package.clone()),
            installed: installation.is_some_and(|each| each.record.satisfies(&request)),
            error: state.error,
        })
    }

    fn follow(&self, skill: &Name) -> watch::Receiver<State> {
        let start_task = || {
            let (state, receiver) = watch::channel(State::default());
            let task = PackageTask {
                skill: skill.clone(),
                user: self.user.clone(),
                config: self.config.clone(),
                sandboxes: self.sandboxes.clone(),
                state,
            };
            self.tasks.spawn_until_shutdown(task.run());
            receiver
        };
        let mut states = lock(&self.states);
        states
            .entry(skill.clone())
            .or_insert_with(start_task)
            .clone()
    }
}
