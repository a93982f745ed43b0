//! The container runtime: Podman or Docker.

mod api;
mod docker;
mod endpoint;
mod podman;

use std::{sync::Mutex, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use tokio::sync::{Notify, OnceCell};

use self::{api::Api, endpoint::Endpoint};
use super::spec::{Image, Spec};
use crate::{
    config::{desired::Limits, types},
    domain::{owner::Owner, state_dir::StateDir, sync::lock},
    platform::strays,
};

const INSTANCE_LABEL: &str = "nonnaclaw.instance";
const GROUP_LABEL: &str = "nonnaclaw.group";

const DEADLINE: Duration = Duration::from_secs(60);

/// What a runtime says of itself, and which limits it can enforce.
#[derive(Debug, Clone, Serialize)]
pub struct Facts {
    pub version: String,
    pub rootless: bool,
    memory: bool,
    cpus: bool,
    pids: bool,
}

impl Facts {
    pub fn unenforced(&self) -> Vec<&'static str> {
        let limits = [
            ("memory", self.memory),
            ("cpus", self.cpus),
            ("pids", self.pids || self.rootless),
        ];
        limits
            .into_iter()
            .filter_map(|(name, enforced)| (!enforced).then_some(name))
            .collect()
    }
}

pub struct Runtime {
    pub kind: types::Runtime,
    endpoint: Endpoint,
    /// Marks our containers, so that another install's are never touched.
    instance: String,
    facts: OnceCell<Facts>,
    images: tokio::sync::Mutex<std::collections::HashSet<String>>,
    error: Mutex<Option<String>>,
    used: Notify,
}

/// Calls the function of this name in the module of the runtime in use.
macro_rules! on_runtime {
    ($self:ident.$function:ident($($argument:expr),*)) => {
        match $self.kind {
            types::Runtime::Podman => podman::$function($($argument),*).await,
            types::Runtime::Docker => docker::$function($($argument),*).await,
        }
    };
}

impl Runtime {
    pub fn new(settings: &types::Sandbox, layout: StateDir) -> Self {
        let state_dir = layout
            .path()
            .canonicalize()
            .unwrap_or_else(|_| layout.path().to_owned());
        Self {
            kind: settings.runtime,
            instance: crate::domain::ids::digest(state_dir.as_os_str().as_encoded_bytes()),
            endpoint: Endpoint::new(settings, layout),
            facts: OnceCell::new(),
            images: Default::default(),
            error: Mutex::default(),
            used: Notify::new(),
        }
    }

    /// What is known so far, and why the runtime last failed if it has not worked since.
    pub fn health(&self) -> (Option<&Facts>, Option<String>) {
        (self.facts.get(), lock(&self.error).clone())
    }

    /// Asks the runtime about itself, and removes what an earlier daemon left. It does so once.
    pub async fn prepare(&self) -> Result<&Facts> {
        self.facts
            .get_or_try_init(|| {
                self.with_api(async |api| {
                    let (facts, ()) = tokio::try_join!(
                        async { on_runtime!(self.facts(api)) },
                        self.remove_all(api)
                    )?;
                    Ok(facts)
                })
            })
            .await
    }

    /// Whether the runtime has ever answered. If not, we have no container.
    pub fn has_started(&self) -> bool {
        self.facts.initialized()
    }

    /// A name for a new container.
    pub fn name_for(&self, owner: &Owner) -> String {
        let group = owner.name();
        format!(
            "nonnaclaw-{group}-{}{}",
            self.mark(),
            &crate::domain::ids::random_id()[..8]
        )
    }

    /// What the names of all our containers have in them.
    fn mark(&self) -> String {
        format!("{}.", &self.instance[..10])
    }

    pub async fn run(&self, name: &str, spec: &Spec) -> Result<()> {
        let facts = self.prepare().await?;
        self.with_api(async |api| {
            self.provide(api, &spec.image).await?;
            let outcome = on_runtime!(self.run(api, name, &self.instance, spec, facts));
            if outcome.is_err() {
                // Someone may have pruned the image.
                self.images.lock().await.clear();
            }
            outcome
        })
        .await
    }

    async fn provide(&self, api: &Api, image: &Image) -> Result<()> {
        let mut known = self.images.lock().await;
        if !known.contains(image.name()) && !on_runtime!(self.has_image(api, image.name()))? {
            match image {
                Image::HostTools(image) => {
                    on_runtime!(self.import(api, image)).context("cannot import the empty image")?
                }
                Image::Named(name) => {
                    bail!("the image `{name}` is not there; pull or build it as the daemon's user")
                }
            }
        }
        known.insert(image.name().into());
        Ok(())
    }

    pub async fn has_image(&self, name: &str) -> Result<bool> {
        self.with_api(async |api| on_runtime!(self.has_image(api, name)))
            .await
    }

    /// If the container has stopped, what it printed last.
    pub async fn last_words(&self, name: &str) -> Result<Option<String>> {
        self.with_api(async |api| {
            if api.is_running(name).await? {
                Ok(None)
            } else {
                api.output(name).await.map(Some)
            }
        })
        .await
    }

    /// `started` is whether [`Self::run`] saw its start through.
    pub async fn remove(&self, name: &str, started: bool) -> Result<()> {
        self.with_api(async |api| on_runtime!(self.remove(api, name)))
            .await?;
        if !started {
            strays::kill(name);
        }
        Ok(())
    }

    async fn remove_all(&self, api: &Api) -> Result<()> {
        for id in on_runtime!(self.list(api, &self.instance))? {
            tracing::info!(container = id, "removing an orphaned sandbox");
            on_runtime!(self.remove(api, &id))?;
        }
        strays::kill(&self.mark());
        Ok(())
    }

    /// Reaps our own Podman service each time that it has left.
    pub async fn tend(&self) {
        loop {
            self.used.notified().await;
            self.endpoint.reap().await;
        }
    }

    pub async fn stop(&self) {
        self.endpoint.stop().await;
    }

    async fn with_api<T>(&self, work: impl AsyncFnOnce(&Api) -> Result<T>) -> Result<T> {
        let outcome = tokio::time::timeout(DEADLINE, async {
            work(&self.endpoint.connect().await?).await
        })
        .await;
        let outcome = outcome.unwrap_or_else(|_| {
            Err(anyhow!(
                "the container runtime did not answer within a minute"
            ))
        });
        *lock(&self.error) = outcome.as_ref().err().map(|error| format!("{error:#}"));
        self.used.notify_one();
        outcome
    }
}

/// A runtime's default limits fail where the hard limit is lower, so ours are within it. Rootless,
/// a sandbox's processes are counted apart from the user's others, so this can stand in for cgroups.
fn rlimits(limits: &Limits, facts: &Facts) -> [(&'static str, u64); 3] {
    let within =
        |resource, wanted: u64| wanted.min(getrlimit(resource).maximum.unwrap_or(u64::MAX));
    let processes = if facts.rootless {
        limits.pids.into()
    } else {
        32_768
    };
    [
        ("nofile", within(Resource::Nofile, 8192)),
        ("nproc", within(Resource::Nproc, processes)),
        ("core", 0),
    ]
}
