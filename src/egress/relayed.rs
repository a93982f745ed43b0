//! Knows the connections that this process has open for sandboxes, so that the daemon's own port can
//! tell them from those of the host's programs.

use std::{collections::BTreeSet, io, net::SocketAddr, sync::Mutex};

use tokio::net::TcpStream;

use crate::domain::sync::lock;

/// The local and the remote address of each.
static OPEN: Mutex<BTreeSet<(SocketAddr, SocketAddr)>> = Mutex::new(BTreeSet::new());

/// A connection is known for as long as this lives.
pub struct Relayed((SocketAddr, SocketAddr));

impl Relayed {
    pub fn note(stream: &TcpStream) -> io::Result<Self> {
        let ends = (stream.local_addr()?, stream.peer_addr()?);
        lock(&OPEN).insert(ends);
        Ok(Self(ends))
    }
}

impl Drop for Relayed {
    fn drop(&mut self) {
        lock(&OPEN).remove(&self.0);
    }
}

/// Whether the connection from `client` to our `port` comes from a sandbox.
pub fn is_from_sandbox(client: SocketAddr, port: u16) -> bool {
    let plain = |address: &SocketAddr| (address.ip().to_canonical(), address.port());
    let open = lock(&OPEN);
    let mut all = open.iter();
    all.any(|(local, remote)| plain(local) == plain(&client) && remote.port() == port)
}
