//! The names that were looked up, each with its address and its listeners.
//!
//! While a port is open on any address, no program can listen on it at `0.0.0.0`. So a name's ports
//! are opened only by a lookup, and those that a program may want are closed again soon.

use std::{
    future::pending,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use indexmap::IndexMap;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{closed_port, listeners::Listeners};
use crate::wire::network::NamedPorts;

/// Beyond this, the name that was looked up longest ago is forgotten.
const MAX_NAMES: usize = 64;

/// SSH, SMTP, HTTP, POP, IMAP, LDAP, HTTPS and rsync.
const USUAL_LOW_PORTS: &[u16] = &[22, 25, 80, 110, 143, 389, 443, 465, 587, 636, 873, 993, 995];

/// SQL Server, MQTT, MySQL, XMPP, PostgreSQL, AMQP, Redis, IRC, git and MongoDB. The ports
/// of development servers, such as 3000 and 8080, are left out on purpose.
const USUAL_HIGH_PORTS: &[u16] = &[
    1433, 1883, 3306, 5222, 5223, 5432, 5671, 5672, 6379, 6667, 6697, 8883, 9418, 27017,
];

/// How long [`USUAL_HIGH_PORTS`] stay open after a lookup. curl keeps an address for a minute.
const HIGH_PORTS_TIME: Duration = Duration::from_secs(70);

#[derive(Default)]
pub struct Names {
    ports: NamedPorts,
    /// In the order of their last lookups.
    known: IndexMap<String, KnownName>,
    /// Addresses are given out in turn, so that a forgotten name's does not soon lead to another.
    last_number: u16,
}

struct KnownName {
    address: Ipv4Addr,
    listeners: Listeners,
    high_ports_until: Option<Instant>,
    _closed_port_watch: AbortOnDropHandle<()>,
}

impl Names {
    /// The name's ports are open when this returns.
    pub async fn look_up(&mut self, name: String) -> Ipv4Addr {
        let mut known = match self.known.shift_remove(&name) {
            Some(known) => known,
            None => KnownName::new(&name, self.next_address()),
        };
        if self.known.len() == MAX_NAMES {
            self.known.shift_remove_index(0);
        }
        known.high_ports_until = Some(Instant::now() + HIGH_PORTS_TIME);
        known.update_listeners(&name, &self.ports).await;
        let address = known.address;
        self.known.insert(name, known);
        address
    }

    pub async fn set_ports(&mut self, ports: NamedPorts) {
        self.ports = ports;
        self.update_listeners().await;
    }

    /// Waits until [`Self::update_listeners`] has ports to close.
    pub async fn wait_for_expiry(&self) {
        match self.known.values().find_map(|known| known.high_ports_until) {
            Some(time) => sleep_until(time).await,
            None => pending().await,
        }
    }

    pub async fn update_listeners(&mut self) {
        for (name, known) in &mut self.known {
            known.update_listeners(name, &self.ports).await;
        }
    }

    fn next_address(&mut self) -> Ipv4Addr {
        loop {
            self.last_number = self.last_number.wrapping_add(1);
            let [high, low] = self.last_number.to_be_bytes();
            let address = Ipv4Addr::new(127, 77, high, low);
            if self.known.values().all(|known| known.address != address) {
                return address;
            }
        }
    }
}

impl KnownName {
    fn new(name: &str, address: Ipv4Addr) -> Self {
        let listeners = Listeners::default();
        let watch = closed_port::watch(name.into(), listeners.was_used.clone());
        Self {
            address,
            listeners,
            high_ports_until: None,
            _closed_port_watch: watch,
        }
    }

    async fn update_listeners(&mut self, name: &str, named: &NamedPorts) {
        self.high_ports_until
            .take_if(|time| *time <= Instant::now());
        let mut ports = [USUAL_LOW_PORTS, &named.of_any_name].concat();
        ports.extend(named.by_name.get(name).into_iter().flatten());
        if self.high_ports_until.is_some() {
            ports.extend(USUAL_HIGH_PORTS);
        }
        let with_name = |port| (SocketAddr::from((self.address, port)), name.to_owned());
        let wanted = ports.into_iter().map(with_name).collect();
        self.listeners.set(&wanted).await;
    }
}
