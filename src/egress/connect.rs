//! Resolves a name, judges the address, and connects to that same address.

use std::net::{IpAddr, SocketAddr};

use anyhow::Context;
use ipnet::IpNet;
use tokio::net::lookup_host;

use super::{
    destination::{Destination, Protocol},
    stream::{Stream, connect_to_first, start_tls},
    upstream::UpstreamProxy,
};
use crate::policy::address::{HostAccess, Network, is_public};

/// The devices of one home share this many leading bits of their IPv6 addresses.
const IPV6_SUBNET_BITS: u8 = 64;

pub enum ConnectError {
    /// An entry of `network` with this host and port would allow it.
    Refused(&'static str),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for ConnectError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Connection {
    pub stream: Stream,
    /// Set if the stream ends at a proxy, which expects requests for whole URLs.
    pub proxy: Option<UpstreamProxy>,
}

pub async fn connect(
    destination: &Destination,
    network: &Network,
    proxy: Option<UpstreamProxy>,
) -> Result<Connection, ConnectError> {
    let access = network.access(&destination.host, destination.port);
    // Even a lookup would carry data out, so this comes first.
    if access == HostAccess::Refused {
        return Err(ConnectError::Refused("`network` does not allow it"));
    }
    let mut connection = match proxy {
        Some(proxy) => connect_through(proxy, destination, network, access).await?,
        None => Connection {
            stream: connect_to_first(allowed_addresses(destination, access).await?).await?,
            proxy: None,
        },
    };
    if destination.protocol == Protocol::Https {
        connection.stream = start_tls(connection.stream, &destination.host.to_string()).await?;
    }
    Ok(connection)
}

/// A proxy looks a name up again, and may get an inner address. So it is given a name only if
/// `network` lists that name. For any other, it is given the address that was judged.
async fn connect_through(
    proxy: UpstreamProxy,
    destination: &Destination,
    network: &Network,
    access: HostAccess,
) -> Result<Connection, ConnectError> {
    let is_listed = network.lists(&destination.host, destination.port);
    let mut judged_address = None;
    if access != HostAccess::AnyAddress {
        match allowed_addresses(destination, access).await {
            Ok(addresses) => judged_address = addresses.first().copied().filter(|_| !is_listed),
            // Behind a proxy, it is common that only the proxy can look up outside names.
            Err(ConnectError::Failed(_)) if is_listed => {}
            Err(ConnectError::Failed(_)) => {
                return Err(ConnectError::Refused(
                    "its address cannot be looked up here, and `network` does not name it",
                ));
            }
            Err(refusal) => return Err(refusal),
        }
    }
    let stream = match judged_address {
        Some(address) => proxy
            .tunnel(&address.to_string())
            .await
            .context("the proxy was given its address, since `network` does not name this host")?,
        // Many proxies allow no tunnel to the port of plain HTTP.
        None if destination.protocol == Protocol::Http => {
            return Ok(Connection {
                stream: proxy.open().await?,
                proxy: Some(proxy),
            });
        }
        None => proxy.tunnel(&destination.to_string()).await?,
    };
    Ok(Connection {
        stream,
        proxy: None,
    })
}

async fn allowed_addresses(
    destination: &Destination,
    access: HostAccess,
) -> Result<Vec<SocketAddr>, ConnectError> {
    let mut addresses: Vec<_> = lookup_host(destination.to_string()).await?.collect();
    if access != HostAccess::AnyAddress {
        let own = own_networks()?;
        addresses.retain(|address| is_public(address.ip(), &own));
    }
    if addresses.is_empty() {
        return Err(ConnectError::Refused(
            "it is not a public address, and `network` does not name this host and port",
        ));
    }
    Ok(addresses)
}

/// The host's own IPv4 addresses, and its IPv6 subnets.
pub fn own_networks() -> std::io::Result<Vec<IpNet>> {
    let network = |address: IpAddr| match address {
        IpAddr::V4(_) => Some(IpNet::from(address)),
        IpAddr::V6(_) => IpNet::new(address, IPV6_SUBNET_BITS).ok(),
    };
    Ok(if_addrs::get_if_addrs()?
        .iter()
        .filter_map(|interface| network(interface.ip()))
        .collect())
}
