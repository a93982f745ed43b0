//! Finds in a confined server's errors the loopback ports that it could not connect to.
//!
//! The sandbox's own kernel refuses such a connection, so the proxy never hears of it.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, LazyLock},
};

use regex::Regex;

use super::{hint, ports::named_ports};
use crate::{
    config::{container::SkillContainer, live::LiveConfig},
    domain::{hints::Hints, redact},
    wire::paths::GATEWAY,
};

/// How programs say that nothing listens on a port.
const REFUSAL_PHRASES: [&str; 4] = [
    "connection refused",
    "econnrefused",
    "failed to connect",
    "cannot connect",
];

/// A loopback host and its port, as Node, Go, curl and Python write them.
static LOOPBACK_PORT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"(?:^|[ /\[('"])(?:localhost|127\.0\.0\.1|::1\]?)(?::| port |', port=)([0-9]+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

const DNS_PORT: u16 = 53;

pub struct LoopbackHints {
    pub container: Arc<SkillContainer>,
    pub config: LiveConfig,
    pub hints: Hints,
}

impl LoopbackHints {
    /// Adds a hint if `text` tells of a refusal at a loopback port that `network` does not list.
    pub fn inspect(&self, text: &str) {
        let Some(port) = refused_port(text) else {
            return;
        };
        if self.is_listed(port) || self.has_services() {
            return;
        }
        let hint = hint::loopback_port(&self.container, port);
        self.hints
            .add(&self.container.skill, redact::text(&hint).into());
    }

    fn is_listed(&self, port: u16) -> bool {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let ports = named_ports(&self.container.network);
        ports.loopback.contains_key(&address)
    }

    /// In a skill with services, the port is most likely that of a service that is not up yet.
    fn has_services(&self) -> bool {
        let desired = self.config.get();
        let skill: &str = &self.container.skill;
        desired.services.keys().any(|id| id.skill() == skill)
    }
}

/// The sandbox's resolver and its gateway are left out, because no line in `network` is about them.
fn refused_port(text: &str) -> Option<u16> {
    let port: u16 = LOOPBACK_PORT.captures(text)?[1].parse().ok()?;
    let lowercase = text.to_lowercase();
    let was_refused = REFUSAL_PHRASES
        .iter()
        .any(|phrase| lowercase.contains(phrase));
    let belongs_to_sandbox = port == DNS_PORT || GATEWAY.ends_with(&format!(":{port}"));
    (was_refused && !belongs_to_sandbox).then_some(port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_read_from_the_errors_of_common_clients() {
        for error in [
            "Error: connect ECONNREFUSED 127.0.0.1:8123",
            "Error: connect ECONNREFUSED ::1:8123",
            "dial tcp [::1]:8123: connect: connection refused",
            "curl: (7) Failed to connect to localhost port 8123 after 0 ms",
            "HTTPConnectionPool(host='localhost', port=8123): [Errno 111] Connection refused",
            "Cannot connect to host localhost:8123 ssl:default",
        ] {
            assert_eq!(refused_port(error), Some(8123), "{error}");
        }
    }

    #[test]
    fn other_mentions_of_a_port_are_no_refusal_on_loopback() {
        for text in [
            "listening on localhost:8123",
            "connect ECONNREFUSED 192.0.2.1:8123",
            "connect ECONNREFUSED 2001:db8::1:8123",
            "connect ECONNREFUSED notlocalhost:8123",
            "connect ECONNREFUSED localhost:81234",
            "lookup a.test on 127.0.0.1:53: read: connection refused",
            &format!("proxyconnect tcp: dial tcp {GATEWAY}: connect: connection refused"),
        ] {
            assert_eq!(refused_port(text), None, "{text}");
        }
    }
}
