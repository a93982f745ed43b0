//! What all supervised servers and helper processes share.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{
    config::live::LiveConfig,
    domain::{state_dir::StateDir, tasks::Tasks},
    egress::EgressProxy,
    sandbox::{Runtime, skill::SkillSandboxes},
};

#[derive(Clone)]
pub struct Supervision {
    pub state_dir: StateDir,
    pub tasks: Tasks,
    pub sandboxes: Arc<SkillSandboxes>,
    /// Signals whenever the state of a bridge changes, or a list that its server offers.
    pub changed: watch::Sender<()>,
}

impl Supervision {
    pub fn new(
        config: LiveConfig,
        runtime: Arc<Runtime>,
        egress: Arc<EgressProxy>,
        tasks: Tasks,
    ) -> Self {
        Self {
            state_dir: StateDir::new(&config.get().settings.state_dir),
            sandboxes: Arc::new(SkillSandboxes::new(runtime, config, egress, tasks.clone())),
            tasks,
            changed: watch::Sender::default(),
        }
    }
}
