//! What runs inside a sandbox, as its first process. It imports only [`crate::wire`].

mod archive;
mod builtin;
mod claude;
mod file;
mod gateway;
mod image;
mod ipc;
mod link;
mod mcp;
mod process;
mod prompt;
mod serve;
mod shell;

use std::time::Duration;

use anyhow::Context;
use serde_json::value::RawValue;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use self::{claude::Claude, gateway::Gateway, link::Reporter};
use crate::wire::{AGENT_LINK, Engine, Order, Report, Turn, paths};

const GATE_TIME: Duration = Duration::from_secs(60);
const GATE_OUTPUT: usize = 16 << 10;

const OUT_OF_TIME: &str =
    "I ran out of time without finishing (turn_timeout). Ask me to go on if you want more.";

/// What an engine makes of a turn that it finished or stopped at a cap.
struct Done {
    reply: String,
    notices: Vec<String>,
    conversation: Box<RawValue>,
}

/// Why a turn has no outcome.
struct Failed {
    reason: String,
    retry: bool,
}

impl From<anyhow::Error> for Failed {
    fn from(error: anyhow::Error) -> Self {
        Self {
            reason: format!("{error:#}"),
            retry: true,
        }
    }
}

/// Serves the host's orders until it closes the link. The sandbox, with every task and process in
/// it, ends when this returns.
pub async fn run() -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::spawn(process::reap(signal(SignalKind::child())?));
    let gateway = Gateway::new()?;
    let port = TcpListener::bind(paths::GATEWAY)
        .await
        .context("cannot open the gateway's loopback port")?;
    tokio::spawn(gateway::forward(port));
    // A host that has run out of file watches can still chat.
    if let Err(error) = ipc::start(gateway.clone()) {
        eprintln!("file IPC is off: {error:#}");
    }

    let (mut orders, reporter) = link::split(gateway.link(AGENT_LINK).await?);
    let (queue, queued) = mpsc::channel(16);
    let listen = async {
        while let Some(order) = orders.next().await? {
            match order {
                Order::Serve(server) => drop(tokio::spawn(serve::run(gateway.clone(), server))),
                order => queue.send(order).await?,
            }
        }
        Ok(())
    };
    tokio::select! {
        closed = listen => closed,
        broken = work(queued, &gateway, &reporter) => broken,
        _ = terminate.recv() => Ok(()),
    }
}

/// Runs turns and gates, one at a time.
async fn work(
    mut orders: mpsc::Receiver<Order>,
    gateway: &Gateway,
    reporter: &Reporter,
) -> anyhow::Result<()> {
    let mut claude = Claude::default();
    while let Some(order) = orders.recv().await {
        let report = match order {
            Order::Start(turn) => report(match turn.engine {
                Engine::Builtin => builtin::run(&turn, gateway, reporter).await,
                Engine::ClaudeCode => claude.run(&turn, gateway, reporter).await,
            }),
            Order::Gate { command } => match shell::run(&command, GATE_TIME, GATE_OUTPUT).await {
                Ok(ran) if ran.status().is_some() => Report::End(crate::wire::End::Gate {
                    status: ran.status(),
                    output: ran.output,
                }),
                Ok(ran) => Report::End(crate::wire::End::Gate {
                    status: None,
                    output: format!("[{}] {}", ran.end, ran.output),
                }),
                Err(error) => Report::End(crate::wire::End::Gate {
                    status: None,
                    output: format!("{error:#}"),
                }),
            },
            Order::Serve(_) | Order::Steer { .. } | Order::Cancel => continue,
        };
        reporter.send(&report).await?;
    }
    Ok(())
}

fn report(outcome: Result<Done, Failed>) -> Report {
    match outcome {
        Ok(Done {
            reply,
            notices,
            conversation,
        }) => Report::End(crate::wire::End::Done {
            reply,
            notices,
            conversation,
        }),
        Err(Failed { reason, retry }) => Report::End(crate::wire::End::Failed { reason, retry }),
    }
}

fn out_of_steps(turn: &Turn) -> String {
    format!(
        "I stopped after {} steps without finishing (max_steps). Ask me to go on if you want more.",
        turn.max_steps
    )
}
