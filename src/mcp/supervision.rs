//! What all supervised servers and helper processes share.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{
    config::{desired::Process, live::LiveConfig},
    domain::{state_dir::StateDir, tasks::Tasks},
    egress::{EgressProxy, LoopbackHints},
    packages::{PackageUser, Packages},
    sandbox::{Runtime, skill::SkillSandboxes},
};

#[derive(Clone)]
pub struct Supervision {
    pub state_dir: StateDir,
    pub tasks: Tasks,
    pub sandboxes: Arc<SkillSandboxes>,
    pub packages: Arc<Packages>,
    /// Signals whenever the state of a bridge changes, or a list that its server offers.
    pub changed: watch::Sender<()>,
    config: LiveConfig,
}

impl Supervision {
    pub fn new(
        config: LiveConfig,
        runtime: Arc<Runtime>,
        egress: Arc<EgressProxy>,
        package_user: PackageUser,
        tasks: Tasks,
    ) -> Self {
        let sandboxes = Arc::new(SkillSandboxes::new(
            runtime,
            config.clone(),
            egress,
            tasks.clone(),
        ));
        Self {
            state_dir: StateDir::new(&config.get().settings.state_dir),
            packages: Arc::new(Packages::new(
                package_user,
                config.clone(),
                sandboxes.clone(),
                tasks.clone(),
            )),
            sandboxes,
            tasks,
            changed: watch::Sender::default(),
            config,
        }
    }

    /// `None` for a server that runs on the host.
    pub(super) fn loopback_hints(&self, server: &Process) -> Option<LoopbackHints> {
        Some(LoopbackHints {
            container: server.container.clone()?,
            config: self.config.clone(),
            hints: self.sandboxes.hints.clone(),
        })
    }
}
