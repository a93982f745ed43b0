//! Tells the operator which line would allow what a skill was refused.

use url::Host;

use super::destination::Destination;
use crate::{config::container::SkillContainer, domain::names::BridgeId, policy::address::Network};

pub fn refused(container: &SkillContainer, destination: &Destination) -> String {
    let advice = advice(container, &destination.to_string());
    format!("it was refused {destination}. If it should connect there, {advice}")
}

pub fn closed_port(container: &SkillContainer, host: &Host) -> String {
    let advice = advice(container, &format!("{host}:PORT"));
    format!(
        "it seems to have tried {host} on a port that `network` does not name. If it should \
         connect there, {advice}"
    )
}

pub fn loopback_port(container: &SkillContainer, port: u16) -> String {
    let entry = format!("localhost:{port}");
    let advice = advice(container, &entry);
    format!(
        "it could not connect to {entry}, which is its container's own. If it should connect to \
         that port of the host, {advice}"
    )
}

fn advice(container: &SkillContainer, entry: &str) -> String {
    if container.id == BridgeId::of_installer(&container.skill) {
        return format!("as it installs its package, add {entry:?} to `network` in [packages]");
    }
    let mut advice = format!("in [skills.{}]", container.skill);
    if let Some(group) = container.run_by.first() {
        advice = format!(
            "allow that for the group {group} too, which can write its files, and {advice}"
        );
    }
    format!("{advice} set {}", line_with(&container.network, entry))
}

/// A line that allows `entry`, and all that `network` allows already.
fn line_with(network: &Network, entry: &str) -> String {
    let mut entries: Vec<_> = network.patterns().iter().map(ToString::to_string).collect();
    if *network == Network::Public {
        entries.push("*".into());
    }
    entries.push(entry.into());
    format!("network = {entries:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_keeps_what_is_allowed_already() {
        let listed = Network::Hosts(vec!["*.a.test".parse().unwrap()]);
        for (network, line) in [
            (Network::None, r#"network = ["nas:81"]"#),
            (Network::Public, r#"network = ["*", "nas:81"]"#),
            (listed, r#"network = ["*.a.test", "nas:81"]"#),
        ] {
            assert_eq!(line_with(&network, "nas:81"), line);
        }
    }
}
