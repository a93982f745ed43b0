//! Scoped tool calls, beside the peers and the plain pipe.

use serde_json::Value;

use crate::{
    process::rss,
    relays::{PEER, Relay, Speed, race},
    report::{goal, goal_within, note, range, size, table, time},
    setup::{SCOPED, echo_skill, running},
};

pub fn run() {
    let rig = running(&format!("{SCOPED}{}", echo_skill(1)));
    let mut relays = [
        Relay::listen("nonnaclaw", &rig),
        Relay::rust_peer(),
        Relay::supergateway(),
        Relay::python_peer(),
        Relay::pipe(),
    ];
    let memory = |relay: &Relay| relay.pid.map(rss).map(size).unwrap_or_default();
    let before = relays.each_ref().map(memory);
    let speeds = race(&mut relays, 9);

    let newest: Value =
        serde_json::from_str(&rig.ok(&["log", "--json", "--kind", "tool", "-n", "1"])).unwrap();
    assert!(
        newest["id"].as_u64().unwrap() >= relays[0].calls as u64,
        "calls are missing from the audit trail"
    );

    let row = |((relay, speed), before): ((&Relay, &Speed), String)| {
        [speed.row(relay.name), vec![before, memory(relay)]].concat()
    };
    table(
        &[&Speed::HEAD[..], &["RSS before", "RSS after"]].concat(),
        relays.iter().zip(&speeds).zip(before).map(row),
    );
    note(
        "nonnaclaw checks a token, an allowlist and the arguments, pins one, and audits each call. The Rust mcp-proxy \
         has the allowlist and the pin. The others only relay, and supergateway starts a server for each client.",
    );

    let [ours, peer, ..] = speeds;
    let ratio = ours.per_second / peer.per_second;
    let measured = format!(
        "{ratio:.2}x ({:.0} against {:.0})",
        ours.per_second, peer.per_second
    );
    goal(
        "Scoped tool calls per second, 16 clients",
        &format!("at least 2x {PEER}"),
        measured,
        ratio >= 2.0,
    );
    let pairs = ours.rounds.iter().zip(&peer.rounds);
    let (least_ratio, greatest_ratio) = range(pairs.map(|(ours, peer)| ours / peer));
    goal(
        "The same, in every round",
        "at least 2x that peer's in the same round",
        format!("{least_ratio:.2}x to {greatest_ratio:.2}x"),
        least_ratio >= 2.0,
    );
    goal_within(
        "Median call, 100 bytes",
        0.7,
        "that peer's",
        (ours.small, peer.small),
        time,
    );
    goal_within(
        "Median call, 1 MB",
        0.6,
        "that peer's",
        (ours.large.unwrap(), peer.large.unwrap()),
        time,
    );
}
