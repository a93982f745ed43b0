//! Beside other assistants, each with a scripted model.

use std::process::{Command, Stdio};

use clap::ValueEnum;

use crate::{
    OPTIONS,
    assistants::{Contender, Samples},
    report::{goal_within, median, note, size, table, time},
    setup::own_path,
};

/// Runs its arguments with no network but loopback.
const ISOLATED: [&str; 6] = [
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    "PATH=$PATH:/usr/sbin ip link set lo up && exec \"$@\"",
    "sh",
];

struct Row {
    what: &'static str,
    samples: fn(&Samples) -> &Vec<f64>,
    unit: fn(f64) -> String,
    has_goal: bool,
}

const ROWS: [Row; 5] = [
    Row {
        what: "Start to ready",
        samples: |all| &all.start,
        unit: time,
        has_goal: true,
    },
    Row {
        what: "The first message, sent the moment it is ready",
        samples: |all| &all.first_at_once,
        unit: time,
        has_goal: false,
    },
    Row {
        what: "The first message, sent two seconds later",
        samples: |all| &all.first,
        unit: time,
        has_goal: true,
    },
    Row {
        what: "A later message",
        samples: |all| &all.later,
        unit: time,
        has_goal: true,
    },
    Row {
        what: "Memory (PSS) of all processes, after ten messages",
        samples: |all| &all.memory,
        unit: size,
        has_goal: true,
    },
];

pub fn run() {
    let contenders = Contender::value_variants();
    let measured = Vec::from_iter(contenders.iter().map(measure));
    let rows = ROWS.map(|row| {
        let of_each = measured.iter().map(row.samples);
        let medians = Vec::from_iter(of_each.map(|samples| median(samples.clone())));
        let best_peer = medians[1..].iter().copied().reduce(f64::min).unwrap();
        let pair = (medians[0], best_peer);
        if row.has_goal {
            goal_within(row.what, 0.5, "the best assistant's", pair, row.unit);
        }
        let cells = medians.into_iter().map(row.unit);
        [row.what.into()].into_iter().chain(cells).collect()
    });
    let names = contenders.iter().map(|contender| contender.name());
    table(&Vec::from_iter(["What"].into_iter().chain(names)), rows);
    note(
        "A message is timed from its sending, through each assistant's API, to the model's request.",
    );
}

/// This program measures each in a process of its own, which for a peer has no outside network.
fn measure(contender: &Contender) -> Samples {
    let mut command = Command::new(own_path());
    if *contender != Contender::Nonnaclaw {
        command = Command::new("unshare");
        command.args(ISOLATED).arg(own_path());
    }
    command.arg("--binary").arg(&OPTIONS.binary);
    command.args(OPTIONS.quick.then_some("--quick"));
    let name = contender.to_possible_value().unwrap();
    command.args(["assistant", name.get_name()]);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{} failed", contender.name());
    serde_json::from_slice(&output.stdout).unwrap()
}
