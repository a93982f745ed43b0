//! Lets programs that know no proxy reach the hosts that `network` allows.
//!
//! A resolver gives each name a loopback address of its own. Listeners on that address pass each
//! connection to the host as a `CONNECT` for the name. Nothing is decided here.

mod closed_port;
pub mod dns;
mod host;
mod listeners;
mod names;

use std::{env, net::SocketAddr};

use anyhow::{Context, Result};
use tokio::net::UdpSocket;

use self::{dns::Query, host::PortUpdates, listeners::Listeners, names::Names};
use super::activity::note_activity;
use crate::wire::network::{EGRESS_VARIABLE, NamedPorts, RESOLVER};

const DNS_PORT: u16 = 53;
const MAX_QUERY_BYTES: usize = 1232;

struct Egress {
    resolver: UdpSocket,
    loopback: Listeners,
    names: Names,
}

/// Returns when programs can connect. It does nothing in a sandbox that has no `network`.
pub async fn start() -> Result<()> {
    if env::var_os(EGRESS_VARIABLE).is_none() {
        return Ok(());
    }
    let resolver = UdpSocket::bind((RESOLVER, DNS_PORT)).await;
    let mut egress = Egress {
        resolver: resolver.context("cannot open the resolver's port")?,
        loopback: Listeners::default(),
        names: Names::default(),
    };
    let mut updates = PortUpdates::open().await?;
    let ports = updates.next().await.context("the host named no ports")?;
    egress.set_ports(ports).await;
    tokio::spawn(egress.run(updates));
    Ok(())
}

impl Egress {
    async fn run(mut self, mut updates: PortUpdates) {
        let mut packet = [0; MAX_QUERY_BYTES];
        loop {
            tokio::select! {
                biased;
                ports = updates.next() => match ports {
                    Some(ports) => self.set_ports(ports).await,
                    None => return,
                },
                () = self.names.wait_for_expiry() => self.names.update_listeners().await,
                received = self.resolver.recv_from(&mut packet) => {
                    if let Ok((length, client)) = received {
                        self.answer(&packet[..length], client).await;
                    }
                }
            }
            note_activity();
        }
    }

    async fn set_ports(&mut self, ports: NamedPorts) {
        self.loopback.set(&ports.loopback).await;
        self.names.set_ports(ports).await;
    }

    async fn answer(&mut self, packet: &[u8], client: SocketAddr) {
        let Some(query) = Query::parse(packet) else {
            return;
        };
        let address = match query.name_to_resolve() {
            Some(name) => Some(self.names.look_up(name).await),
            None => None,
        };
        if let Some(reply) = query.reply(address) {
            // A client that gets no reply asks again.
            let _ = self.resolver.send_to(&reply, client).await;
        }
    }
}
