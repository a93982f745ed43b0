//! Listeners that pass their connections to the host.

use std::{
    collections::BTreeMap,
    mem,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use rustix::net::sockopt::set_socket_linger;
use tokio::{
    io::copy_bidirectional_with_sizes,
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};
use tokio_util::task::AbortOnDropHandle;

use super::host;
use crate::agent::gateway::accept;

const COPY_BUFFER_SIZE: usize = 32 << 10;

/// Further connections wait. The host takes a few more, which leaves room for calls to the model.
static CONNECTIONS: Semaphore = Semaphore::const_new(200);

/// The ports are closed when this is dropped. Connections that are open go on.
#[derive(Default)]
pub struct Listeners {
    open: BTreeMap<SocketAddr, Listener>,
    /// Whether any of them has had a connection.
    pub was_used: Arc<AtomicBool>,
}

struct Listener {
    host: String,
    task: AbortOnDropHandle<()>,
}

impl Listeners {
    /// Listens on just these addresses, each for its host. A port that one of the sandbox's own
    /// programs holds is left to it.
    pub async fn set(&mut self, wanted: &BTreeMap<SocketAddr, String>) {
        for (address, listener) in mem::take(&mut self.open) {
            if wanted.get(&address) == Some(&listener.host) {
                self.open.insert(address, listener);
            } else {
                // The port is free only when the task has ended.
                listener.task.abort();
                let _ = listener.task.await;
            }
        }
        for (&address, host) in wanted {
            if !self.open.contains_key(&address)
                && let Ok(socket) = TcpListener::bind(address).await
            {
                let serving = serve(socket, host.clone(), address.port(), self.was_used.clone());
                let listener = Listener {
                    host: host.clone(),
                    task: AbortOnDropHandle::new(tokio::spawn(serving)),
                };
                self.open.insert(address, listener);
            }
        }
    }
}

async fn serve(socket: TcpListener, host: String, port: u16, was_used: Arc<AtomicBool>) {
    loop {
        let mut inside = accept(&socket).await;
        was_used.store(true, Ordering::Relaxed);
        let permit = CONNECTIONS.acquire().await;
        let host = host.clone();
        tokio::spawn(async move {
            if relay(&mut inside, &host, port).await.is_err() {
                // This resets the connection, so that a failure does not pass for an empty answer.
                let _ = set_socket_linger(&inside, Some(Duration::ZERO));
            }
            drop(permit);
        });
    }
}

async fn relay(inside: &mut TcpStream, host: &str, port: u16) -> Result<()> {
    inside.set_nodelay(true)?;
    let mut outside = host::connect(host, port).await?;
    copy_bidirectional_with_sizes(inside, &mut outside, COPY_BUFFER_SIZE, COPY_BUFFER_SIZE).await?;
    Ok(())
}
