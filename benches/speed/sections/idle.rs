//! What a daemon costs while nothing happens.

use std::{thread, time::Duration};

use crate::{
    harness::Rig,
    process::{anonymous, children, command_line, has_podman_service, rss, switches},
    relays::{PEER, Relay},
    report::{goal, goal_within, note, size, table},
    setup::{SCOPED, chat_groups, chat_skill, echo_skill, running},
    sized,
};

/// By then the Podman service of the start-up (5 s) and spare threads (10 s) have had time to leave.
const SETTLING: Duration = Duration::from_secs(12);
const STEP: Duration = Duration::from_millis(20);

/// While any timer is set, tokio wakes this often, in seconds, to move it down its wheel.
const WHEEL_TURN: f64 = 4.096;

struct Activity {
    switches: u64,
    polls: usize,
    /// Steps in which a thread ran, with no poll in the 40 ms before or the 100 ms after.
    stray: usize,
}

pub fn run() {
    let plain = running(&format!("{SCOPED}{}", echo_skill(1)));
    let polled = running(&(chat_groups(1, 1) + &chat_skill("1s")));
    let mut relays = [Relay::listen("nonnaclaw", &plain), Relay::rust_peer()];
    for relay in &mut relays {
        relay.load(1, 100, Duration::ZERO).unwrap();
    }
    let peer = relays[1].pid.unwrap();
    thread::sleep(SETTLING);

    let seconds = sized(6, 2);
    let [quiet, polling] = thread::scope(|scope| {
        let watchers = [&plain, &polled].map(|rig| (rig.pid(), rig.path("chat/reads.jsonl")));
        watchers
            .map(|(pid, reads)| scope.spawn(move || watch(pid, &reads, seconds)))
            .map(|done| done.join().unwrap())
    });
    let row = |name: &str, pid| vec![name.into(), size(rss(pid)), size(anonymous(pid))];
    let rows = |name: &str, rig: &Rig| {
        let helpers = helpers(rig)
            .into_iter()
            .map(|(name, pid)| row(&format!("… and {name}"), pid));
        [row(name, rig.pid())]
            .into_iter()
            .chain(helpers)
            .collect::<Vec<_>>()
    };
    let rows = [
        rows("nonnaclaw, one skill", &plain),
        rows("nonnaclaw, one polled chat", &polled),
        vec![row(PEER, peer)],
    ];
    table(&["Process", "RSS", "Anonymous memory"], rows.concat());
    note("Each relay has served one call. No MCP server or sandbox is counted.");

    goal_within(
        "Daemon's idle RSS with one skill",
        1.0,
        "that peer's",
        (rss(plain.pid()), rss(peer)),
        size,
    );
    let left = [&plain, &polled]
        .into_iter()
        .filter(|rig| has_podman_service(rig.pid()))
        .count();
    goal(
        "Podman services while idle",
        "none",
        left.to_string(),
        left == 0,
    );
    let measured = format!("{} context switches in {seconds} s", quiet.switches);
    goal(
        "Idle CPU, nothing polled",
        "no wake-ups",
        measured,
        quiet.stray == 0,
    );
    let Activity {
        switches,
        polls,
        stray,
    } = polling;
    assert!(polls > 0, "the chat was not polled");
    let measured = format!("{stray} between polls; {switches} context switches for {polls} polls");
    let met = stray <= (f64::from(seconds) / WHEEL_TURN).ceil() as usize;
    goal(
        "Idle CPU, one chat polled each second",
        "no wake-ups but the polls and their timer's",
        measured,
        met,
    );
    note(
        "The timer of a poll wakes the daemon up to 64 ms early, and once in 4 s. Both count as the poll's.",
    );
}

/// The daemon's children, less the MCP servers.
fn helpers(rig: &Rig) -> Vec<(String, u64)> {
    let named = |pid| {
        let line = command_line(pid);
        let name = match line.trim_end() {
            line if line.starts_with(&crate::setup::own_path()) => return None,
            line if line.starts_with("/bin/sh") => "a `/bin/sh` guard".into(),
            line if line.ends_with(" jq") => "`nonnaclaw jq`".into(),
            line => format!("`{line:.60}`"),
        };
        Some((name, pid))
    };
    children(rig.pid()).into_iter().filter_map(named).collect()
}

fn watch(pid: u64, reads: &std::path::Path, seconds: u32) -> Activity {
    let look = |_| {
        thread::sleep(STEP);
        (
            switches(pid),
            std::fs::read_to_string(reads)
                .unwrap_or_default()
                .lines()
                .count(),
        )
    };
    let looks: Vec<_> = (0..seconds * 50).map(look).collect();
    let first = &looks[0];
    let last = &looks[looks.len() - 1];
    Activity {
        switches: last
            .0
            .iter()
            .map(|(thread, count)| count - first.0.get(thread).unwrap_or(&0))
            .sum(),
        polls: last.1 - first.1,
        stray: looks
            .windows(9)
            .filter(|near| near[2].0 != near[3].0 && near[0].1 == near[8].1)
            .count(),
    }
}
