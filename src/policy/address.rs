//! Which destinations a group's web proxy may connect to.

use std::{fmt, net::IpAddr, str::FromStr, sync::LazyLock};

use ipnet::IpNet;
use url::Host;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Network {
    #[default]
    None,
    Public,
    Hosts(Vec<HostPattern>),
}

/// `example.org`, `*.example.org` (its subdomains) or `*`, each with an optional `:port`.
#[derive(Debug, Clone, PartialEq)]
pub struct HostPattern {
    /// Absent for `*`.
    host: Option<Host>,
    subdomains: bool,
    port: Option<u16>,
}

/// What a group may do with a host and port, before the name is resolved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Refused,
    /// Only at an address for which [`is_public`] holds.
    PublicAddress,
    /// The list names this host and port exactly.
    AnyAddress,
}

/// Reads a host in any spelling that a URL allows (`0x7f.1`, `[::1]`, upper case, a final dot).
pub fn parse_host(text: &str) -> Result<Host, String> {
    match Host::parse(text.strip_suffix('.').unwrap_or(text)) {
        // Decoding can bring out either, and then the host would be shown as another.
        Ok(Host::Domain(name)) if name.contains('*') || name.split('.').any(str::is_empty) => Err(
            format!("{text:?} is not a host: it has a `*` or an empty label"),
        ),
        host => host.map_err(|error| format!("{text:?} is not a host: {error}")),
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || {
            format!(
                "{text:?} is not a host pattern such as \"example.org\", \"*.example.org\" or \"nas:8080\""
            )
        };
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| bad())?)),
            None => (text, None),
        };
        if host == "*" {
            return Ok(Self {
                host: None,
                subdomains: true,
                port,
            });
        }
        let bare = host.strip_prefix("*.").unwrap_or(host);
        let parsed = parse_host(bare).map_err(|_| bad())?;
        Ok(Self {
            host: Some(parsed),
            subdomains: bare != host,
            port,
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            None => f.write_str("*")?,
            Some(host) => write!(f, "{}{host}", if self.subdomains { "*." } else { "" })?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl HostPattern {
    fn reach(&self, host: &Host, port: u16) -> Reach {
        let fits = match (&self.host, host) {
            (None, _) => true,
            (Some(Host::Domain(parent)), Host::Domain(name)) if self.subdomains => name
                .strip_suffix(parent.as_str())
                .is_some_and(|front| front.ends_with('.')),
            (Some(named), _) => !self.subdomains && named == host,
        };
        match self.port {
            _ if !fits => Reach::Refused,
            Some(named) if named != port => Reach::Refused,
            Some(_) if !self.subdomains => Reach::AnyAddress,
            _ => Reach::PublicAddress,
        }
    }
}

impl Network {
    pub fn reach(&self, host: &Host, port: u16) -> Reach {
        match self {
            Self::None => Reach::Refused,
            Self::Public => Reach::PublicAddress,
            Self::Hosts(list) => list
                .iter()
                .map(|pattern| pattern.reach(host, port))
                .max()
                .unwrap_or(Reach::Refused),
        }
    }
}

/// IANA's special-purpose ranges, with multicast and the IPv6 ranges that tunnel to IPv4.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
     192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
     ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .filter_map(|range| range.parse().ok())
        .collect()
});

/// Whether `address` is on the internet at large. `own` are the networks of the host's interfaces:
/// with IPv6, a home's devices have global addresses too.
pub fn is_public(address: IpAddr, own: &[IpNet]) -> bool {
    let address = match address.to_canonical() {
        // NAT64 reaches the IPv4 address in the last four bytes.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            IpAddr::V4((v6.to_bits() as u32).into())
        }
        address => address,
    };
    !SPECIAL
        .iter()
        .chain(own)
        .any(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn public(host: &str) -> bool {
        let own = [
            "93.184.216.34/32".parse().unwrap(),
            "2a01:4f8:1:2::5/64".parse().unwrap(),
        ];
        match parse_host(host).unwrap() {
            Host::Ipv4(ip) => is_public(ip.into(), &own),
            Host::Ipv6(ip) => is_public(ip.into(), &own),
            Host::Domain(name) => panic!("{name} was not read as an address"),
        }
    }

    #[test]
    fn inner_addresses_are_not_public_in_any_spelling() {
        let inner = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. 0 0.0.0.0 10.1.2.3 172.31.0.1
            192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 255.255.255.255 [::] [::1] [::ffff:127.0.0.1]
            [::ffff:a00:1] [::127.0.0.1] [fe80::1] [fd00:ec2::254] [ff02::1] [64:ff9b::7f00:1] [64:ff9b:1::1]
            [2002:7f00:1::] [2001::1] 93.184.216.34 [::ffff:93.184.216.34] [2a01:4f8:1:2::99]";
        for host in inner.split_whitespace() {
            assert!(!public(host), "{host}");
        }
        for host in [
            "1.1.1.1",
            "172.32.0.1",
            "[2606:4700::1111]",
            "[64:ff9b::101:101]",
            "[::ffff:8.8.8.8]",
        ] {
            assert!(public(host), "{host}");
        }
    }

    #[test]
    fn only_an_exact_host_and_port_opens_an_inner_address() {
        let list = [
            "example.org",
            "*.docs.test",
            "nas:8080",
            "[::1]:81",
            "*.lan:80",
        ];
        let network = Network::Hosts(list.map(|pattern| pattern.parse().unwrap()).into());
        let reach = |host, port| network.reach(&parse_host(host).unwrap(), port);
        assert_eq!(reach("EXAMPLE.org.", 443), Reach::PublicAddress);
        assert_eq!(reach("a.b.docs.test", 443), Reach::PublicAddress);
        assert_eq!(reach("tv.lan", 80), Reach::PublicAddress);
        assert_eq!(reach("nas", 8080), Reach::AnyAddress);
        assert_eq!(reach("[0::1]", 81), Reach::AnyAddress);
        for (host, port) in [
            ("nas", 22),
            ("docs.test", 443),
            ("evildocs.test", 443),
            ("www.example.org", 443),
        ] {
            assert_eq!(reach(host, port), Reach::Refused, "{host}");
        }
        assert_eq!(
            Network::None.reach(&parse_host("example.org").unwrap(), 443),
            Reach::Refused
        );
    }
}
