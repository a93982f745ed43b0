//! Which destinations a group's web proxy may connect to.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
    sync::LazyLock,
};

use ipnet::{IpNet, Ipv4Net};
use url::Host;

/// IANA's special-purpose ranges, with multicast and the IPv6 ranges that tunnel to IPv4.
const SPECIAL_RANGES: &[&str] = &[
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "::/3",
    "4000::/2",
    "8000::/1",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "3fff::/20",
];

/// An IPv6 address with these first segments reaches the IPv4 address in its last four bytes.
const NAT64_PREFIX: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Network {
    #[default]
    None,
    Public,
    Hosts(Vec<HostPattern>),
}

/// `example.org`, `*.example.org` (its subdomains), `192.0.2.0/24` (those addresses) or `*`, each
/// with an optional `:port`.
#[derive(Debug, Clone, PartialEq)]
pub struct HostPattern {
    hosts: HostSet,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq)]
enum HostSet {
    Any,
    SubdomainsOf(Host),
    Exactly(Host),
    /// It holds no name, whatever that resolves to.
    Range(Ipv4Net),
}

/// What a group may do with a host and port, before the name is resolved. Each variant allows more
/// than the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostAccess {
    Refused,
    /// It may connect only to an address for which [`is_public`] holds.
    PublicAddress,
    /// It may connect to any address, because its list names exactly this host and port.
    AnyAddress,
}

impl Network {
    /// Whether an entry other than `*` allows this host and port.
    pub fn lists(&self, host: &Host, port: u16) -> bool {
        self.patterns().iter().any(|pattern| {
            pattern.hosts != HostSet::Any && pattern.access(host, port) != HostAccess::Refused
        })
    }

    /// The entries of its list, if it is one.
    pub fn patterns(&self) -> &[HostPattern] {
        match self {
            Self::Hosts(patterns) => patterns,
            Self::None | Self::Public => &[],
        }
    }

    /// Whether it allows all that `pattern` does.
    pub fn covers(&self, pattern: &HostPattern) -> bool {
        match self {
            Self::None => false,
            Self::Public => HostPattern::ANY.covers(pattern),
            Self::Hosts(patterns) => patterns.iter().any(|listed| listed.covers(pattern)),
        }
    }

    pub fn access(&self, host: &Host, port: u16) -> HostAccess {
        match self {
            Self::None => HostAccess::Refused,
            Self::Public => HostAccess::PublicAddress,
            Self::Hosts(patterns) => patterns
                .iter()
                .map(|pattern| pattern.access(host, port))
                .max()
                .unwrap_or(HostAccess::Refused),
        }
    }
}

impl HostPattern {
    /// `*`, which allows what "public" does.
    pub const ANY: Self = Self {
        hosts: HostSet::Any,
        port: None,
    };

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// The host, unless the pattern stands for several.
    pub fn exact_host(&self) -> Option<&Host> {
        match &self.hosts {
            HostSet::Exactly(host) => Some(host),
            HostSet::Any | HostSet::SubdomainsOf(_) | HostSet::Range(_) => None,
        }
    }

    /// Whether it allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let covers_hosts = match &other.hosts {
            // An exact host and port may be an inner address, which no wider pattern allows.
            HostSet::Exactly(_) if other.port.is_some() => self == other,
            HostSet::Exactly(host) => self.hosts.contains(host),
            HostSet::SubdomainsOf(parent) => {
                let is_wildcard = self.exact_host().is_none();
                self.hosts == other.hosts || (is_wildcard && self.hosts.contains(parent))
            }
            HostSet::Range(range) => match &self.hosts {
                HostSet::Range(own) => own.contains(range),
                own => *own == HostSet::Any,
            },
            HostSet::Any => self.hosts == HostSet::Any,
        };
        covers_hosts && (self.port.is_none() || self.port == other.port)
    }

    /// Whether it names the machine that it is used on.
    pub fn is_loopback(&self) -> bool {
        match &self.hosts {
            HostSet::Exactly(Host::Domain(name)) => name == "localhost",
            HostSet::Exactly(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
            HostSet::Exactly(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unspecified(),
            HostSet::Any | HostSet::SubdomainsOf(_) | HostSet::Range(_) => false,
        }
    }

    fn access(&self, host: &Host, port: u16) -> HostAccess {
        let port_matches = self.port.is_none_or(|listed| listed == port);
        if !port_matches || !self.hosts.contains(host) {
            return HostAccess::Refused;
        }
        if self.port.is_some() && matches!(self.hosts, HostSet::Exactly(_)) {
            HostAccess::AnyAddress
        } else {
            HostAccess::PublicAddress
        }
    }

    fn parse(text: &str) -> Option<Self> {
        // The colons of an IPv6 address in brackets do not start a port.
        let (hosts, port) = match text.rsplit_once(':') {
            Some((hosts, port)) if !text.ends_with(']') => (hosts, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let hosts = if hosts == "*" {
            HostSet::Any
        } else if let Some(parent) = hosts.strip_prefix("*.") {
            HostSet::SubdomainsOf(parse_host(parent).ok()?)
        } else if let Ok(range) = hosts.parse() {
            HostSet::Range(range)
        } else {
            HostSet::Exactly(parse_host(hosts).ok()?)
        };
        Some(Self { hosts, port })
    }
}

impl HostSet {
    fn contains(&self, host: &Host) -> bool {
        match self {
            Self::Any => true,
            Self::SubdomainsOf(parent) => is_subdomain(host, parent),
            Self::Exactly(listed) => listed == host,
            Self::Range(range) => matches!(host, Host::Ipv4(address) if range.contains(address)),
        }
    }
}

fn is_subdomain(host: &Host, parent: &Host) -> bool {
    let (Host::Domain(name), Host::Domain(parent)) = (host, parent) else {
        return false;
    };
    name.strip_suffix(parent.as_str())
        .is_some_and(|start| start.ends_with('.'))
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            format!(
                "{text:?} is not a host pattern such as \"example.org\", \"*.example.org\" or \
                 \"nas:8080\""
            )
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            HostSet::Any => formatter.write_str("*")?,
            HostSet::SubdomainsOf(parent) => write!(formatter, "*.{parent}")?,
            HostSet::Exactly(host) => write!(formatter, "{host}")?,
            HostSet::Range(range) => write!(formatter, "{range}")?,
        }
        if let Some(port) = self.port {
            write!(formatter, ":{port}")?;
        }
        Ok(())
    }
}

/// Reads a host in any spelling that a URL allows (`0x7f.1`, `[::1]`, upper case, a final dot).
pub fn parse_host(text: &str) -> Result<Host, String> {
    let host = Host::parse(text.strip_suffix('.').unwrap_or(text))
        .map_err(|error| format!("{text:?} is not a host: {error}"))?;
    // Decoding the text can produce a `*` or an empty label. Such a host would be printed as if it
    // were another.
    if let Host::Domain(name) = &host
        && (name.contains('*') || name.split('.').any(str::is_empty))
    {
        return Err(format!(
            "{text:?} is not a host: it has a `*` or an empty label"
        ));
    }
    Ok(host)
}

/// Whether `address` is on the public internet. `own_networks` are those of the host's interfaces.
/// They are not public either: with IPv6, the devices in a home have global addresses too.
pub fn is_public(address: IpAddr, own_networks: &[IpNet]) -> bool {
    static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
        let ranges = SPECIAL_RANGES.iter();
        ranges.filter_map(|range| range.parse().ok()).collect()
    });
    let address = final_destination(address);
    let mut not_public = SPECIAL.iter().chain(own_networks);
    !not_public.any(|range| range.contains(&address))
}

/// Whether `address` is link-local, which is where a cloud machine finds its credentials.
pub fn is_link_local(address: IpAddr) -> bool {
    match final_destination(address) {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// The IPv4 address that an IPv4-mapped or NAT64 address stands for, or else the address itself.
fn final_destination(address: IpAddr) -> IpAddr {
    if let IpAddr::V6(address) = address
        && address.segments().starts_with(&NAT64_PREFIX)
    {
        let last_four_bytes = address.to_bits() as u32;
        return Ipv4Addr::from_bits(last_four_bytes).into();
    }
    address.to_canonical()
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
    fn a_range_holds_its_addresses_and_opens_no_inner_one() {
        let network = Network::Hosts(vec!["10.1.0.0/16:443".parse().unwrap()]);
        assert_eq!(network.patterns()[0].to_string(), "10.1.0.0/16:443");
        for (host, port, access) in [
            ("10.1.255.1", 443, HostAccess::PublicAddress),
            ("10.1.255.1", 80, HostAccess::Refused),
            ("10.2.0.1", 443, HostAccess::Refused),
            ("example.org", 443, HostAccess::Refused),
        ] {
            assert_eq!(network.access(&parse_host(host).unwrap(), port), access);
        }
    }

    #[test]
    fn inner_addresses_are_not_public_in_any_spelling() {
        let inner = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. 0 0.0.0.0 \
                     10.1.2.3 172.31.0.1
            192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 255.255.255.255 [::] [::1] \
                     [::ffff:127.0.0.1]
            [::ffff:a00:1] [::127.0.0.1] [fe80::1] [fd00:ec2::254] [ff02::1] [64:ff9b::7f00:1] \
                     [64:ff9b:1::1]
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
        let access = |host, port| network.access(&parse_host(host).unwrap(), port);
        assert_eq!(access("EXAMPLE.org.", 443), HostAccess::PublicAddress);
        assert_eq!(access("a.b.docs.test", 443), HostAccess::PublicAddress);
        assert_eq!(access("tv.lan", 80), HostAccess::PublicAddress);
        let host = parse_host("a.docs.test").unwrap();
        assert!(network.lists(&host, 443));
        assert!(!Network::Hosts(vec!["*".parse().unwrap()]).lists(&host, 443));
        assert_eq!(access("nas", 8080), HostAccess::AnyAddress);
        assert_eq!(access("[0::1]", 81), HostAccess::AnyAddress);
        for (host, port) in [
            ("nas", 22),
            ("docs.test", 443),
            ("evildocs.test", 443),
            ("www.example.org", 443),
        ] {
            assert_eq!(access(host, port), HostAccess::Refused, "{host}");
        }
        assert_eq!(
            Network::None.access(&parse_host("example.org").unwrap(), 443),
            HostAccess::Refused
        );
    }
}
