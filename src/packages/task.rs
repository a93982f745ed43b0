//! Keeps one skill's package installed, as the config changes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{sync::watch, time::sleep};

use super::{installation::Installation, installer::Installer, store::PackageStore};
use crate::{
    config::{desired::Desired, install::InstallRequest, live::LiveConfig},
    domain::{log_file::LogFile, names::Name, owner::Owner, state_dir::StateDir},
    policy::backoff,
    sandbox::skill::SkillSandboxes,
};

const MAX_RETRY_PAUSE: Duration = Duration::from_mins(30);

/// The pauses start at four seconds, since each try starts a container and asks a registry.
const SKIPPED_PAUSES: u32 = 4;

/// How often we look whether an old version is still in use.
const PRUNE_INTERVAL: Duration = Duration::from_secs(3);

/// Who uses the packages.
#[derive(Clone)]
pub enum PackageUser {
    /// It needs the version that the config names, and removes nothing.
    Command,
    /// It runs the old version until the new one is installed. Then the skill is added to this
    /// set, of those whose programs it has to start again.
    Daemon(watch::Sender<BTreeSet<Name>>),
}

#[derive(Clone, Default)]
pub struct State {
    /// What the rest of the state is about.
    pub request: Option<Arc<InstallRequest>>,
    /// What the skill runs. It may be an older version than the one requested.
    pub installation: Option<Arc<Installation>>,
    pub error: Option<String>,
}

/// A daemon installs nothing for a skill that it does not run.
pub fn request(desired: &Desired, skill: &Name, user: &PackageUser) -> Option<Arc<InstallRequest>> {
    let request = desired.settings.packages.get(skill).cloned();
    match user {
        PackageUser::Command => request,
        PackageUser::Daemon(_) => request.filter(|_| desired.runs(&Owner::Skill(skill.clone()))),
    }
}

pub struct PackageTask {
    pub skill: Name,
    pub user: PackageUser,
    pub config: LiveConfig,
    pub sandboxes: Arc<SkillSandboxes>,
    pub state: watch::Sender<State>,
}

impl PackageTask {
    /// Never returns. A change of the request ends the work for the earlier one.
    pub async fn run(self) {
        loop {
            let current = request(&self.config.get(), &self.skill, &self.user);
            let work = async {
                match &current {
                    Some(request) => self.fulfil(request).await,
                    None => drop(self.state.send_replace(State::default())),
                }
                std::future::pending().await
            };
            let has_changed =
                |desired: &Desired| request(desired, &self.skill, &self.user) != current;
            tokio::select! {
                () = work => {}
                () = self.config.wait_until(has_changed) => {}
            }
        }
    }

    async fn fulfil(&self, request: &Arc<InstallRequest>) {
        let state_dir = StateDir::new(&self.config.get().settings.state_dir);
        let store = PackageStore::new(&state_dir, &self.skill);
        let log = LogFile::new(&state_dir, &self.skill);
        let installation = match store.find(request) {
            Some(installation) => installation,
            None => self.install_with_retries(request, &store, &log).await,
        };
        let installation = Arc::new(installation);
        self.publish(request, Some(installation.clone()));
        if let PackageUser::Daemon(_) = self.user
            && let Err(error) = keep_only(&store, &installation).await
        {
            log.write(format!("nonnaclaw: cannot remove old packages: {error:#}").as_bytes());
        }
    }

    async fn install_with_retries(
        &self,
        request: &Arc<InstallRequest>,
        store: &PackageStore,
        log: &LogFile,
    ) -> Installation {
        let old_version = match self.user {
            PackageUser::Daemon(_) => store.last_run(&request.package),
            PackageUser::Command => None,
        };
        self.publish(request, old_version.map(Arc::new));
        let installer = Installer {
            skill: &self.skill,
            request,
            settings: &self.config.get().settings.clone(),
            sandboxes: &self.sandboxes,
            log,
        };
        let mut failures = 0;
        loop {
            let error = match installer.install(store).await {
                Ok(installation) => return installation,
                Err(error) => format!("cannot install {}: {error:#}", request.package),
            };
            tracing::warn!(skill = &*self.skill, error, "the package is not installed");
            log.write(format!("nonnaclaw: {error}").as_bytes());
            self.state.send_modify(|state| state.error = Some(error));
            failures += 1;
            sleep(backoff::after(SKIPPED_PAUSES + failures, MAX_RETRY_PAUSE)).await;
        }
    }

    fn publish(&self, request: &Arc<InstallRequest>, installation: Option<Arc<Installation>>) {
        let directory = installation.as_ref().map(|new| new.record.files.clone());
        let before = self.state.send_replace(State {
            request: Some(request.clone()),
            installation,
            error: None,
        });
        let needs_restart = match before.installation {
            Some(old) => Some(&old.record.files) != directory.as_ref(),
            // Programs that failed for want of the package need not wait for their next try.
            None => before.error.is_some(),
        };
        if needs_restart && let PackageUser::Daemon(restarts) = &self.user {
            restarts.send_if_modified(|skills| skills.insert(self.skill.clone()));
        }
    }
}

/// Notes that the daemon runs `installation`, and removes the others once nothing uses them.
async fn keep_only(store: &PackageStore, installation: &Installation) -> Result<()> {
    store.note_run(installation)?;
    loop {
        sleep(PRUNE_INTERVAL).await;
        if store.remove_unused().await? <= 1 {
            return Ok(());
        }
    }
}
