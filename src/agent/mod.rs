//! What runs inside a sandbox, as its first process. It imports only [`crate::wire`].

mod activity;
mod archive;
mod attachment_text;
mod attachments;
mod briefing;
mod builtin;
mod claude;
pub mod decoder;
mod disk;
mod egress;
mod engine;
mod exact;
mod file;
mod gateway;
mod image;
mod ipc;
mod job;
mod json;
mod link;
mod mcp;
mod media;
mod output;
mod playbooks;
mod process;
mod prompt;
mod replace;
mod reporter;
mod saving;
mod schema;
mod serve;
mod shell;
pub mod skill;
mod tool_notes;
mod worker;

use std::time::Duration;

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

pub use self::{
    builtin::{erase, stored_transcript, streams},
    egress::dns,
    schema::PortableSchema,
};
use self::{
    gateway::Gateway,
    job::{Job, JobControl},
    link::OrderReader,
    worker::Worker,
};
use crate::wire::{AGENT_LINK, Order};

/// A turn that was waiting for the sandbox has asked its model by then.
const START_UP_TIME: Duration = Duration::from_millis(200);

const MAX_QUEUED_JOBS: usize = 16;

/// Serves the host's orders until it closes the link. The sandbox, with every task and process in
/// it, ends when this returns. `release_memory` is called once, when the start is over.
pub async fn run(release_memory: fn()) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(process::reap_children(signal(SignalKind::child())?));

    let gateway = Gateway::new()?;
    gateway::open_loopback_port().await?;
    egress::start().await?;

    // A host that has run out of file watches can still chat.
    if let Err(error) = ipc::start(gateway.clone()) {
        eprintln!("file IPC is off: {error:#}");
    }

    let (orders, reports) = link::split(gateway.open_link(AGENT_LINK).await?);
    tokio::spawn(async move {
        tokio::time::sleep(START_UP_TIME).await;
        release_memory();
    });
    let (job_sender, job_receiver) = mpsc::channel(MAX_QUEUED_JOBS);
    let worker = Worker::new(gateway.clone(), reports);
    tokio::select! {
        result = dispatch_orders(orders, job_sender, &gateway) => result,
        result = worker.run(job_receiver) => result,
        _ = terminate.recv() => Ok(()),
    }
}

/// Reads orders until the host closes the link.
///
/// `Cancel` and `Steer` go to the newest job, through a control that belongs to that job alone. So
/// they reach a job that has not begun yet, and they can never reach a later one.
async fn dispatch_orders(
    mut orders: OrderReader,
    jobs: mpsc::Sender<Job>,
    gateway: &Gateway,
) -> anyhow::Result<()> {
    let mut control = JobControl::default();
    while let Some(order) = orders.next().await? {
        match order {
            Order::Start(turn) => jobs.send(control.new_turn(turn)).await?,
            Order::Gate { command } => jobs.send(control.new_gate(command)).await?,
            Order::Steer(steer) => control.steer(steer),
            Order::Cancel => control.cancel(),
            Order::WatchDisk => {
                tokio::spawn(disk::report_changes(gateway.clone()));
            }
            Order::LimitDisk(limits) => disk::set_limits(limits),
            Order::StopWriters => disk::stop_writers(),
            Order::Serve(server) => {
                tokio::spawn(serve::run(gateway.clone(), server));
            }
        }
    }
    Ok(())
}
