//! A group's running sandbox, and the link to the agent in it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::{
    io::AsyncWriteExt,
    sync::{mpsc, oneshot},
    time::{Instant, sleep},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    sync::{CancellationToken, DropGuard},
};

use super::Groups;
use crate::{
    config::desired::{Desired, Group, Server, Transport},
    domain::{names::BridgeId, owner::Owner, sync::lock},
    mcp::{Bridge, Stream},
    policy::{address::Network, backoff},
    sandbox::spec::Spec,
    wire::{
        Order, Report, {self},
    },
};

/// The container is removed when this is dropped, or when its agent ends.
pub struct Warm {
    pub container: String,
    pub orders: mpsc::Sender<Order>,
    pub reports: tokio::sync::Mutex<mpsc::Receiver<Report>>,
    pub servers: HashMap<BridgeId, Arc<Bridge>>,
    pub last_used: Mutex<Instant>,
    made_for: (Arc<Desired>, Arc<Group>),
    end: DropGuard,
}

fn inner_servers(group: &Group) -> BTreeMap<&BridgeId, &Arc<Server>> {
    let inside = group
        .scopes
        .values()
        .filter(|scope| scope.runs_in_sandbox());
    inside.map(|scope| (&scope.bridge, &scope.server)).collect()
}

/// All of the config that is built into a container.
fn blueprint<'a>(desired: &'a Desired, group: &'a Group) -> impl PartialEq + 'a {
    let (
        settings,
        Group {
            admin,
            mounts,
            image,
            limits,
            ..
        },
    ) = (&desired.settings, group);
    let system = (
        &settings.zone,
        &settings.sandbox.system_paths,
        &settings.sandbox.path,
    );
    let hidden = (!mounts.is_empty()).then_some(&settings.private_paths);
    (
        admin,
        mounts,
        image,
        limits,
        group.network == Network::None,
        inner_servers(group),
        system,
        hidden,
    )
}

impl Warm {
    pub fn is_alive(&self) -> bool {
        !self.end.token().is_cancelled()
    }

    pub fn suits(&self, desired: &Desired) -> bool {
        let (then, was) = &self.made_for;
        self.is_alive()
            && desired
                .groups
                .get(&was.name)
                .is_some_and(|group| blueprint(desired, group) == blueprint(then, was))
    }

    pub fn end(&self) {
        self.end.token().cancel();
    }
}

impl Groups {
    /// The group's warm sandbox if it still suits the config, else a new one.
    pub(super) async fn sandbox(
        self: &Arc<Self>,
        desired: &Arc<Desired>,
        group: &Arc<Group>,
    ) -> Result<Arc<Warm>> {
        if let Some(warm) = lock(&self.warm)
            .get(&group.name)
            .filter(|warm| warm.suits(desired))
        {
            return Ok(warm.clone());
        }
        if let Some(stale) = lock(&self.warm).remove(&group.name) {
            stale.end();
        }
        let made_for = (desired.clone(), group.clone());
        let (for_spec, name) = (made_for.clone(), &group.name);
        let spec =
            tokio::task::spawn_blocking(move || Spec::prepare(&for_spec.0, &for_spec.1)).await??;

        let (container, ended) = (
            self.runtime.name_for(&Owner::Group(name.clone())),
            self.with.tasks.shutdown().child_token(),
        );
        let end = ended.clone().drop_guard();
        let (orders, to_send) = mpsc::channel(16);
        let (received, reports) = mpsc::channel(1);
        let (give, given) = oneshot::channel();
        let (started, outcome) = oneshot::channel();
        self.expect_link(name, wire::AGENT_LINK, give);
        let life = Life {
            groups: self.clone(),
            container: container.clone(),
            ended: ended.clone(),
        };
        self.with
            .tasks
            .spawn(life.run(spec, given, started, to_send, received));
        outcome.await.context("the daemon is stopping")??;

        let mut with = self.with.clone();
        with.tasks = with.tasks.ending_with(ended);
        let start = |(id, server): (&BridgeId, &Arc<Server>)| {
            let (tunnel, wanted) = mpsc::channel(1);
            with.tasks.spawn(self.clone().serve_tunnels(
                group.clone(),
                id.clone(),
                server.clone(),
                wanted,
                orders.clone(),
            ));
            (
                id.clone(),
                Bridge::start(
                    &id.in_sandbox_of(name),
                    server.clone(),
                    &with,
                    None,
                    Some(tunnel),
                ),
            )
        };
        let servers = inner_servers(group).into_iter().map(start).collect();
        let warm = Arc::new(Warm {
            container,
            orders,
            reports: reports.into(),
            servers,
            last_used: Instant::now().into(),
            made_for,
            end,
        });
        lock(&self.warm).insert(name.clone(), warm.clone());
        Ok(warm)
    }

    /// Has the agent start a server each time that its bridge wants one.
    async fn serve_tunnels(
        self: Arc<Self>,
        group: Arc<Group>,
        id: BridgeId,
        server: Arc<Server>,
        mut wanted: mpsc::Receiver<oneshot::Sender<Stream>>,
        orders: mpsc::Sender<Order>,
    ) {
        let Transport::Sandbox { command, args, env } = server.transport.clone() else {
            return;
        };
        let server = wire::Server {
            link: format!("server-{id}"),
            command,
            args,
            env,
        };
        while let Some(give) = wanted.recv().await {
            self.expect_link(&group.name, &server.link, give);
            let _ = orders.send(Order::Serve(server.clone())).await;
        }
    }
}

/// Owns one container from its creation to its removal, whatever becomes of the turn that asked.
struct Life {
    groups: Arc<Groups>,
    container: String,
    ended: CancellationToken,
}

impl Life {
    async fn run(
        self,
        spec: Spec,
        link: oneshot::Receiver<Stream>,
        started: oneshot::Sender<Result<()>>,
        orders: mpsc::Receiver<Order>,
        reports: mpsc::Sender<Report>,
    ) {
        // The agent may call before the runtime has answered, and need not wait for it.
        let (failed, failure) = oneshot::channel();
        let starting = async {
            let outcome = self.groups.runtime.run(&self.container, &spec).await;
            let started = outcome.is_ok();
            let _ = failed.send(outcome);
            started
        };
        let living = async {
            let linked = tokio::select! {
                link = link => link.context("another sandbox took its place"),
                Err(error) = self.watch_start(failure) => Err(error),
            };
            match linked {
                Err(error) => drop(started.send(Err(error))),
                Ok(link) => {
                    let _ = started.send(Ok(()));
                    if let Err(error) = carry(link, orders, reports).await {
                        tracing::warn!(owner = %spec.owner, error = format!("{error:#}"), "the link to the sandbox broke");
                    }
                }
            }
        };
        let (started, ()) = tokio::join!(starting, async {
            self.ended.run_until_cancelled(living).await;
            self.ended.cancel();
        });
        // What is left after these tries is reaped when the daemon next starts.
        for failures in 1..=10 {
            if !self.groups.runtime.has_started()
                || self
                    .groups
                    .runtime
                    .remove(&self.container, started)
                    .await
                    .is_ok()
            {
                break;
            }
            let pause = sleep(backoff::after(failures, Duration::from_secs(60)));
            if self
                .groups
                .with
                .tasks
                .shutdown()
                .run_until_cancelled(pause)
                .await
                .is_none()
                && failures > 1
            {
                break;
            }
        }
    }

    /// Fails when the container does, or if its agent never calls.
    async fn watch_start(
        &self,
        started: oneshot::Receiver<Result<()>>,
    ) -> Result<std::convert::Infallible> {
        started.await??;
        for _ in 0..60 {
            sleep(Duration::from_millis(500)).await;
            if let Some(words) = self.groups.runtime.last_words(&self.container).await? {
                bail!("the sandbox exited at once: {words}");
            }
        }
        bail!("the agent in the sandbox did not call within 30 seconds")
    }
}

async fn carry(
    link: Stream,
    mut orders: mpsc::Receiver<Order>,
    reports: mpsc::Sender<Report>,
) -> Result<()> {
    let (input, mut output) = tokio::io::split(link);
    let reading = async {
        let mut lines = FramedRead::new(input, LinesCodec::new_with_max_length(wire::MAX_LINE));
        while let Some(line) = lines.next().await {
            reports
                .send(
                    serde_json::from_str(&line?)
                        .ok()
                        .context("the agent sent a malformed report")?,
                )
                .await?;
        }
        Ok(())
    };
    let writing = async {
        while let Some(order) = orders.recv().await {
            output
                .write_all((serde_json::to_string(&order)? + "\n").as_bytes())
                .await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = reading => ended,
        ended = writing => ended,
    }
}
