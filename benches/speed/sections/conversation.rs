//! One conversation, as it grows.

use crate::{
    process::rss,
    report::{median, note, size, table, time},
    setup::{command_once, prose, running},
    sized,
};

pub fn run() {
    let rig = running("[groups.main]");
    rig.ask("main", "Warm the sandbox.");
    let turns = sized(300, 40);
    let turn = |number| {
        let text = format!("Turn {number}. {}", prose(1000).replace(':', ","));
        command_once(
            &rig,
            &["chat", "-g", "main", "-m", &text],
            &format!("re: Turn {number}."),
        )
    };
    let times: Vec<_> = (0..turns).map(turn).collect();
    let requests = rig.model.requests();
    let row = |end: usize| {
        let request = requests
            .iter()
            .find(|request| request.prompt().contains(&format!("Turn {}.", end - 1)))
            .unwrap();
        let sent = format!("{} kB", request.body.to_string().len() / 1000);
        vec![
            format!("{} to {end}", end - 9),
            time(median(times[end - 10..end].to_vec())),
            sent,
        ]
    };
    table(
        &["Turns", "`chat -m`", "The model's request"],
        [10, turns / 3, 2 * turns / 3, turns].map(row),
    );
    note(&format!(
        "Each message and each reply has 1 kB. The slowest turn took {}, the number of summaries was {}, \
         and the daemon's RSS ended at {}. Times include the scripted model's reading of the request.",
        time(times.iter().copied().fold(0.0, f64::max)),
        requests.len() - turns - 1,
        size(rss(rig.pid())),
    ));
}
