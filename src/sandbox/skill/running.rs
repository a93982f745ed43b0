//! A skill's sandbox that is running, and the host's end of its sockets.

use std::{io, os::fd::OwnedFd, path::Path, sync::Arc};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::{
    io::AsyncReadExt,
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::path_hints::PathHints;
use crate::{
    config::{container::SkillContainer, desired::Desired},
    domain::{owner::Owner, state_dir::StateDir, tasks::Tasks},
    egress::{Client, EgressProxy},
    http::server::{self, Limits, ListenerHandle},
    platform::{files::private_dir, process_table::Process, socket},
    sandbox::{container::ContainerTask, runtime::Runtime, spec::Spec, view::view_of},
    wire::{launch::DESCRIPTORS, paths},
};

const EGRESS_LIMITS: Limits = Limits {
    connections: 256,
    idle: None,
};

const SOCKET_MODE: u32 = 0o600;

/// The descriptors for one program.
pub type Descriptors = [OwnedFd; DESCRIPTORS];

/// The container is removed when this is dropped, or when its first process exits.
pub struct SkillSandbox {
    container: Arc<SkillContainer>,
    /// The words that run this program inside.
    pub own_command: Vec<String>,
    /// The container's first process. It is unknown if the daemon runs in a container itself.
    pub first_process: Option<Process>,
    pub path_hints: Arc<PathHints>,
    launches: mpsc::Sender<Descriptors>,
    ended: DropGuard,
    _egress: ListenerHandle,
    _socket_dir: TempDir,
}

impl SkillSandbox {
    /// Starts a container, and waits until its first process has called.
    pub async fn start(
        container: Arc<SkillContainer>,
        desired: Arc<Desired>,
        runtime: &Arc<Runtime>,
        egress: &Arc<EgressProxy>,
        tasks: &Tasks,
    ) -> Result<Self> {
        let socket_dir = new_socket_dir(&desired, &container).context("cannot make its sockets")?;
        let directory = socket_dir.path().to_owned();
        let control = socket::listen(&directory.join(paths::CONTROL_SOCKET), SOCKET_MODE)?;
        let hints = egress.hints.clone();
        let egress_listener =
            serve_egress(&directory, egress.clone(), Client::Skill(container.clone()))?;
        let configured = container.clone();
        let prepare = move || {
            let view = view_of(&desired, &configured)?;
            let spec = Spec::for_skill(&desired, &configured, &view, &directory);
            let path_hints = PathHints::new(&configured, view, &desired.settings, hints);
            // The owner gets these hints even if there is no spec.
            path_hints.add_hints_of_view();
            anyhow::Ok((spec?, Arc::new(path_hints)))
        };
        let (spec, path_hints) = tokio::task::spawn_blocking(prepare).await??;

        // A shutdown does not cancel this, so that the programs can first stop in good order.
        let ended = CancellationToken::new();
        let ended_guard = ended.clone().drop_guard();
        // The last word of the command is the subcommand.
        let mut own_command = spec.command.clone();
        own_command.pop();
        let task = ContainerTask {
            runtime: runtime.clone(),
            name: runtime.new_container_name(&spec.owner),
            spec,
            ended,
            daemon_shutdown: tasks.shutdown().clone(),
        };
        let (launches, launch_receiver) = mpsc::channel(1);
        let (linked_sender, linked) = oneshot::channel();
        tasks.spawn(task.run(accept(control), linked_sender, move |control| {
            carry(control, launch_receiver)
        }));
        let first_process = linked.await.context("its container was stopped")??;
        Ok(Self {
            container,
            own_command,
            first_process,
            path_hints,
            launches,
            ended: ended_guard,
            _egress: egress_listener,
            _socket_dir: socket_dir,
        })
    }

    pub fn can_be_reused_for(&self, container: &SkillContainer) -> bool {
        *self.container == *container && !self.ended.token().is_cancelled()
    }

    pub async fn send(&self, descriptors: Descriptors) -> Result<()> {
        let sent = self.launches.send(descriptors).await;
        sent.ok().context("its container has ended")
    }
}

/// Each container has a directory of its own, since an old one may still run beside its successor.
fn new_socket_dir(desired: &Desired, container: &SkillContainer) -> io::Result<TempDir> {
    let owner = Owner::Skill(container.skill.clone());
    let parent = StateDir::new(&desired.settings.state_dir).socket_dir(&owner);
    private_dir(&parent)?;
    tempfile::tempdir_in(parent)
}

fn serve_egress(
    directory: &Path,
    egress: Arc<EgressProxy>,
    client: Client,
) -> io::Result<ListenerHandle> {
    let listener = socket::listen(&directory.join(paths::SOCKET), SOCKET_MODE)?;
    let handle = move |request, permit| {
        let egress = egress.clone();
        let client = client.clone();
        async move { egress.serve(&client, request, permit).await }
    };
    Ok(server::serve(listener, EGRESS_LIMITS, handle))
}

/// Takes only the first connection, which is made before any of the skill's own programs runs.
async fn accept(listener: UnixListener) -> Result<(UnixStream, Option<Process>)> {
    let (control, _) = listener.accept().await?;
    let first_process = control.peer_cred()?.pid().and_then(Process::with_id);
    Ok((control, first_process))
}

/// Passes descriptors on, until the first process has exited.
async fn carry(mut control: UnixStream, mut launches: mpsc::Receiver<Descriptors>) -> Result<()> {
    loop {
        tokio::select! {
            Some(launch) = launches.recv() => socket::send_descriptors(&control, &launch).await?,
            _ = control.read_u8() => return Ok(()),
        }
    }
}
