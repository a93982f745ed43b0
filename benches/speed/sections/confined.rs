//! What a skill's container costs, beside the same skill on the host.

use crate::{
    harness::Rig,
    process::{command_line, parent, proportional},
    relays::{Relay, Speed, race},
    report::{goal, median, note, size, table, time},
    setup::{SCOPED, echo_skill, rig_in, start_up},
    sized,
};

const MIN_SHARE_OF_CALLS: f64 = 0.9;
const MAX_EXTRA_SECONDS: f64 = 0.5;
const MAX_EXTRA_BYTES: f64 = 5e6;

pub fn run() {
    let config = format!("{SCOPED}{}", echo_skill(1));
    let rigs = ["container", "host"].map(|place| rig_in(place, &config));
    let mut starts = [Vec::new(), Vec::new()];
    for _ in 0..sized(7, 1) {
        for (rig, starts) in rigs.iter().zip(&mut starts) {
            starts.push(start_up(rig));
            rig.stop();
        }
    }
    let starts = starts.map(median);

    rigs.iter().for_each(Rig::run);
    let mut relays = [
        Relay::listen("in its container", &rigs[0]),
        Relay::listen("on the host", &rigs[1]),
    ];
    let speeds = race(&mut relays, 15);
    let rows = (0..relays.len())
        .map(|at| [speeds[at].row(relays[at].name), vec![time(starts[at])]].concat());
    table(&[&Speed::HEAD[..], &["Start to ready"]].concat(), rows);

    let share = speeds[0].per_second / speeds[1].per_second;
    goal(
        "A confined skill's calls per second",
        &format!("at least {MIN_SHARE_OF_CALLS}x those on the host"),
        format!("{share:.2}x"),
        share >= MIN_SHARE_OF_CALLS,
    );
    let extra_seconds = starts[0] - starts[1];
    goal(
        "A confined skill's start",
        &format!("under {} more than on the host", time(MAX_EXTRA_SECONDS)),
        format!("{} more", time(extra_seconds)),
        extra_seconds < MAX_EXTRA_SECONDS,
    );
    let extra_bytes = container_memory(&rigs[0]);
    goal(
        "A confined skill's extra memory",
        &format!("under {}", size(MAX_EXTRA_BYTES)),
        size(extra_bytes),
        extra_bytes < MAX_EXTRA_BYTES,
    );
    note(
        "The start includes that of Podman's service. The memory is the PSS of the container's first process and of its conmon.",
    );
}

fn container_memory(rig: &Rig) -> f64 {
    let server = rig.status()["skills"]["tools"]["pid"].as_u64().unwrap();
    let first_process = parent(server);
    let monitor = parent(first_process);
    assert!(
        command_line(monitor).contains("conmon"),
        "it is not confined"
    );
    proportional(first_process) + proportional(monitor)
}
