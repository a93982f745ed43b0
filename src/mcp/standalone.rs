//! Runs skills for a command, apart from any daemon.

use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::supervision::Supervision;
use crate::{
    config::{desired::Desired, live::LiveConfig},
    domain::{hints::Hints, state_dir::StateDir, tasks::Tasks},
    egress::EgressProxy,
    packages::PackageUser,
    platform::files::private_dir,
    sandbox::Runtime,
};

pub struct Standalone {
    pub supervision: Supervision,
    runtime: Arc<Runtime>,
    _runtime_dir: TempDir,
}

impl Standalone {
    pub fn new(desired: Arc<Desired>) -> Result<Self> {
        // A directory of its own keeps the runtime away from a daemon's service and containers.
        let temp_dir = tempfile::tempdir().context("cannot make a temporary directory")?;
        let runtime_dir = StateDir::new(temp_dir.path());
        private_dir(&runtime_dir.run())?;
        let runtime = Arc::new(Runtime::new(&desired.settings.sandbox, runtime_dir));
        let (_, config) = LiveConfig::new(desired);
        let tasks = Tasks::default();
        let egress = Arc::new(EgressProxy::new(
            None,
            Hints::new(StateDir::new(&config.get().settings.state_dir)),
            tasks.clone(),
        ));
        Ok(Self {
            supervision: Supervision::new(
                config,
                runtime.clone(),
                egress,
                PackageUser::Command,
                tasks,
            ),
            runtime,
            _runtime_dir: temp_dir,
        })
    }

    /// Stops all that was started, and removes its containers.
    pub async fn stop(self) {
        self.supervision.tasks.stop().await;
        self.runtime.stop().await;
    }
}
