//! Tells a sandbox which ports to listen on.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::Result;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Host;

use super::client::Client;
use crate::{policy::address::Network, wire::network::NamedPorts};

/// A program may try either of these for `localhost`.
const LOCALHOST: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// Writes the client's ports at once and after each change, until the sandbox ends.
pub async fn send_updates(client: Client, upgrade: OnUpgrade) -> Result<()> {
    let mut sandbox = TokioIo::new(upgrade.await?);
    loop {
        let network = client.network();
        let line = serde_json::to_string(&named_ports(&network))? + "\n";
        sandbox.write_all(line.as_bytes()).await?;
        tokio::select! {
            () = client.wait_until(|newer| *newer != network) => {}
            _ = sandbox.read_u8() => return Ok(()),
        }
    }
}

pub fn named_ports(network: &Network) -> NamedPorts {
    let mut ports = NamedPorts::default();
    for pattern in network.patterns() {
        let Some(port) = pattern.port() else {
            continue;
        };
        let Some(host) = pattern.exact_host() else {
            ports.of_any_name.push(port);
            continue;
        };
        if let Host::Domain(name) = host {
            ports.by_name.entry(name.clone()).or_default().push(port);
        }
        for address in loopback_addresses(host) {
            let address = (address, port).into();
            ports.loopback.insert(address, host.to_string());
        }
    }
    ports
}

/// The addresses at which a program in the sandbox looks for `host`, if it is on loopback.
pub fn loopback_addresses(host: &Host) -> Vec<IpAddr> {
    match host {
        Host::Domain(name) if name == "localhost" || name.ends_with(".localhost") => {
            LOCALHOST.into()
        }
        Host::Ipv4(Ipv4Addr::LOCALHOST) | Host::Ipv6(Ipv6Addr::LOCALHOST) => LOCALHOST.into(),
        Host::Ipv4(address) if address.is_loopback() => vec![IpAddr::V4(*address)],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_port_is_opened_for_the_names_that_its_entry_covers() {
        let list = "a.test nas:81 *:82 *.lan:83 localhost:84 127.0.0.2:85 10.0.0.1:86";
        let patterns = list.split(' ').map(|pattern| pattern.parse().unwrap());
        let ports = named_ports(&Network::Hosts(patterns.collect()));
        let expected = json!({
            "of_any_name": [82, 83],
            "by_name": {"localhost": [84], "nas": [81]},
            "loopback": {
                "127.0.0.1:84": "localhost",
                "[::1]:84": "localhost",
                "127.0.0.2:85": "127.0.0.2",
            },
        });
        assert_eq!(json!(ports), expected);
    }
}
