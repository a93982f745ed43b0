//! What all supervised servers and helper processes share.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{
    config::live::LiveConfig,
    domain::{state_dir::StateDir, tasks::Tasks},
    egress::EgressProxy,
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
                config,
                sandboxes.clone(),
                tasks.clone(),
            )),
            sandboxes,
            tasks,
            changed: watch::Sender::default(),
        }
    }
}
