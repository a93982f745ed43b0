//! The sandboxes of skills. One lives as long as a program runs in it, so they are in no pool and
//! take no group's place.

mod path_hints;
mod process;
mod running;

use std::{
    collections::HashMap,
    os::fd::OwnedFd,
    sync::{Arc, Mutex, Weak},
};

use anyhow::{Context, Result};
use tokio::sync::Mutex as AsyncMutex;

pub use self::process::ConfinedProcess;
use self::running::SkillSandbox;
use super::runtime::Runtime;
use crate::{
    config::{container::SkillContainer, live::LiveConfig},
    domain::{hints::Hints, names::BridgeId, sync::lock, tasks::Tasks},
    egress::EgressProxy,
    wire::launch::Launch,
};

/// The newest sandbox with one id. It is locked while that starts, so that programs share it.
type Slot = Arc<AsyncMutex<Weak<SkillSandbox>>>;

pub struct SkillSandboxes {
    runtime: Arc<Runtime>,
    config: LiveConfig,
    egress: Arc<EgressProxy>,
    pub hints: Hints,
    tasks: Tasks,
    slots: Mutex<HashMap<BridgeId, Slot>>,
}

impl SkillSandboxes {
    pub fn new(
        runtime: Arc<Runtime>,
        config: LiveConfig,
        egress: Arc<EgressProxy>,
        tasks: Tasks,
    ) -> Self {
        Self {
            runtime,
            config,
            hints: egress.hints.clone(),
            egress,
            tasks,
            slots: Mutex::default(),
        }
    }

    /// Starts a program in the container, and the container first if it does not run. `stdio` is
    /// the program's input, output and error output.
    pub async fn launch(
        &self,
        container: &Arc<SkillContainer>,
        mut launch: Launch,
        stdio: [OwnedFd; 3],
    ) -> Result<ConfinedProcess> {
        let sandbox = self.sandbox(container).await?;
        if let Some(image) = &container.image {
            self.fill_in_from_image(image, &mut launch).await?;
        }
        ConfinedProcess::start(sandbox, launch, stdio).await
    }

    async fn fill_in_from_image(&self, image: &str, launch: &mut Launch) -> Result<()> {
        let config = self.runtime.image_config(image).await?;
        launch.cwd = config.working_dir().join(&launch.cwd);
        if launch.command.is_empty() {
            let mut words = config.words();
            launch.command = words.next().with_context(|| {
                format!("the image `{image}` has no entrypoint and no cmd; set `command`")
            })?;
            launch.args.splice(..0, words);
        }
        Ok(())
    }

    async fn sandbox(&self, container: &Arc<SkillContainer>) -> Result<Arc<SkillSandbox>> {
        let id = container.id.clone();
        let slot = lock(&self.slots).entry(id).or_default().clone();
        let mut newest = slot.lock().await;
        if let Some(sandbox) = newest.upgrade()
            && sandbox.can_be_reused_for(container)
        {
            // A change of the config clears the hints, also when the container stays.
            sandbox.path_hints.add_hints_of_view();
            return Ok(sandbox);
        }
        let starting = SkillSandbox::start(
            container.clone(),
            self.config.get(),
            &self.runtime,
            &self.egress,
            &self.tasks,
        );
        let sandbox = Arc::new(starting.await?);
        *newest = Arc::downgrade(&sandbox);
        Ok(sandbox)
    }
}
