//! The hosts that a skill's container may reach.

use super::members::{Members, Variable};
use crate::{
    config::{
        container::NamedHost,
        key::Key,
        network_entry::{NAMED_HOSTS, expand_variables},
        types::{self, NetworkLevel},
    },
    policy::address::{HostPattern, Network},
};

const DEFAULT_PORTS: &[(&str, u16)] = &[
    ("amqp", 5672),
    ("amqps", 5671),
    ("bolt", 7687),
    ("ftp", 21),
    ("git", 9418),
    ("http", 80),
    ("https", 443),
    ("imap", 143),
    ("imaps", 993),
    ("irc", 6667),
    ("ircs", 6697),
    ("ldap", 389),
    ("ldaps", 636),
    ("mariadb", 3306),
    ("mongodb", 27017),
    ("mqtt", 1883),
    ("mqtts", 8883),
    ("mssql", 1433),
    ("mysql", 3306),
    ("nats", 4222),
    ("neo4j", 7687),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
    ("rediss", 6379),
    ("rtsp", 554),
    ("sftp", 22),
    ("smb", 445),
    ("smtp", 25),
    ("smtps", 465),
    ("socks5", 1080),
    ("socks5h", 1080),
    ("sqlserver", 1433),
    ("ssh", 22),
    ("ws", 80),
    ("wss", 443),
];

/// Each host that `network` or its default allows, once.
pub fn allowed_hosts(members: &Members) -> Vec<NamedHost> {
    let key = members.key(&["network"]);
    let keys = &members.skill.keys;
    let mut hosts = match &keys.network {
        Some(types::Network::Level(NetworkLevel::None)) => Vec::new(),
        Some(types::Network::Hosts(entries)) => listed_hosts(members, entries),
        Some(types::Network::Level(NetworkLevel::Public)) | None => {
            vec![named(HostPattern::ANY, &key)]
        }
    };
    if !keys.has_exact_network() {
        hosts.extend(mentioned_hosts(members));
        if !members.skill.services.is_empty() {
            // Such an address is most likely that of a service, which is inside the container.
            hosts.retain(|host| !host.pattern.is_loopback());
        }
    }
    let mut unique: Vec<NamedHost> = Vec::new();
    for host in hosts {
        if !unique.iter().any(|earlier| earlier.pattern == host.pattern) {
            unique.push(host);
        }
    }
    unique
}

pub fn network_of(hosts: &[NamedHost]) -> Network {
    match hosts {
        [] => Network::None,
        [only] if only.pattern == HostPattern::ANY => Network::Public,
        _ => Network::Hosts(hosts.iter().map(|host| host.pattern.clone()).collect()),
    }
}

/// An entry with a variable is read once for each program, since each may have its own value.
fn listed_hosts(members: &Members, entries: &[String]) -> Vec<NamedHost> {
    let mut hosts = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        if entry == NAMED_HOSTS {
            continue;
        }
        let key = members.key(&["network", &index.to_string()]);
        for program in &members.programs {
            let value_of = |name: &str| match program.process.env.get(name) {
                Some(value) => value.expose().ok(),
                None => Some(""),
            };
            if let Some(text) = expand_variables(entry, value_of) {
                let patterns = patterns_of_entry(&text).into_iter();
                hosts.extend(patterns.map(|pattern| named(connectable(pattern), &key)));
            }
        }
    }
    hosts
}

/// A variable may have put a URL where the entry has a host.
fn patterns_of_entry(text: &str) -> Vec<HostPattern> {
    let hosts = hosts_in_urls(text);
    if hosts.is_empty() {
        return Vec::from_iter(text.parse().ok());
    }
    let wildcard = if text.starts_with("*.") { "*." } else { "" };
    let patterns = hosts.iter().map(|host| format!("{wildcard}{host}").parse());
    patterns.flatten().collect()
}

/// The hosts in URLs, and those that variables give with a port.
fn mentioned_hosts(members: &Members) -> Vec<NamedHost> {
    let mut hosts = Vec::new();
    let mut add = |patterns: Vec<HostPattern>, key: &Key| {
        hosts.extend(patterns.into_iter().map(|pattern| named(pattern, key)));
    };
    let args = members.programs.iter().flat_map(|program| program.args());
    for written in args.chain(members.vars()).chain(members.pins()) {
        add(hosts_in_urls(written.text), &written.key);
    }
    for program in &members.programs {
        for variable in &program.variables {
            let value = variable.value.expose().unwrap_or_default();
            add(hosts_in_urls(value), &variable.key);
            let with_port = host_with_port(variable, &program.variables);
            add(Vec::from_iter(with_port), &variable.key);
        }
    }
    hosts
}

/// Reads `DB_HOST = "nas:5432"`, or `DB_HOST = "nas"` beside `DB_PORT = "5432"`.
fn host_with_port(variable: &Variable, all: &[Variable]) -> Option<HostPattern> {
    let prefix = variable.name.strip_suffix("HOST")?;
    let host = variable.value.expose().ok()?;
    let port_name = format!("{prefix}PORT");
    let port = all.iter().find(|other| other.name == port_name);
    let port = port.and_then(|port| port.value.expose().ok()?.parse().ok());
    // A bare HOST and PORT are where a server listens.
    exact_host(host, port).filter(|_| !prefix.is_empty())
}

/// The host and port of each URL anywhere in `text`, without the user and password.
fn hosts_in_urls(text: &str) -> Vec<HostPattern> {
    let mut hosts = Vec::new();
    for (at, separator) in text.match_indices("://") {
        let is_scheme = |letter: char| letter.is_ascii_alphanumeric() || letter == '+';
        let scheme = text[..at].rsplit(|letter| !is_scheme(letter)).next();
        let port = scheme.and_then(default_port);
        let rest = &text[at + separator.len()..];
        let authority = rest.split(['/', '?', '#', '"', ' ', '\n']).next();
        let addresses = authority.and_then(|authority| authority.rsplit('@').next());
        let addresses = addresses.and_then(|addresses| addresses.split([';', '\'']).next());
        // A database's URL may list several servers.
        let addresses = addresses.unwrap_or_default().split(',');
        hosts.extend(addresses.filter_map(|address| exact_host(address, port)));
    }
    hosts
}

/// A scheme may have several parts, as `git+ssh` and `postgresql+psycopg` do.
fn default_port(scheme: &str) -> Option<u16> {
    scheme.rsplit('+').find_map(|part| {
        let mut known = DEFAULT_PORTS.iter();
        let (_, port) = known.find(|(name, _)| name.eq_ignore_ascii_case(part))?;
        Some(*port)
    })
}

/// Reads `host:port`, or `host` if there is a default port. It never gives a wildcard.
fn exact_host(address: &str, default_port: Option<u16>) -> Option<HostPattern> {
    if address.contains(['*', '{', '$']) {
        return None;
    }
    let pattern: HostPattern = address.parse().ok()?;
    match pattern.port() {
        Some(_) => Some(pattern),
        None => format!("{pattern}:{}", default_port?).parse().ok(),
    }
}

/// A variable may also tell a server where to listen. Its client reads "every address" as this
/// machine.
fn connectable(pattern: HostPattern) -> HostPattern {
    let text = pattern.to_string();
    let port = text.strip_prefix("0.0.0.0:");
    let loopback = port.and_then(|port| format!("127.0.0.1:{port}").parse().ok());
    loopback.unwrap_or(pattern)
}

fn named(pattern: HostPattern, key: &Key) -> NamedHost {
    NamedHost {
        pattern,
        key: key.clone(),
    }
}
