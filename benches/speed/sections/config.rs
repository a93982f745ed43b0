//! Checking and changing a large config.

use crate::{
    harness::{Rig, now_ms},
    process::{await_quiet, rss},
    report::{cell, compare, goal, median, note, size, time, timed},
    setup::{chat_skill, command, command_once, echo_skill, rig, spin, start_up},
    sized,
};

/// So many groups, each with a chat, a scope of its own and five schedules. One poll serves all chats.
pub fn fleet(groups: usize) -> String {
    // No schedule falls due during the run.
    let hour = (now_ms() / 3_600_000 + 6) % 24;
    let mut text = String::from("assistant.timezone = 'UTC'\n");
    for group in 0..groups {
        text += &format!(
            "[groups.g{group}]\nchats = ['chat:c{group}']\nscopes = ['s{group}']\ninstructions = 'Edition 0.'\n\
             [scopes.s{group}]\nskill = 'tools'\ntools = ['echo']\npin.owner = 'owner-{group}'\n"
        );
        for day in 1..=5 {
            text += &format!(
                "[schedules.t{group}-{day}]\ngroup = 'g{group}'\ncron = '{} {hour} * * {day}'\nprompt = 'What is new?'\n",
                group % 60
            );
        }
    }
    let mapping = "args = '{}'\nmessages = '.events[] | {id, chat: .room, sender, text: .body}'\n";
    text + &echo_skill(1) + &chat_skill("3s") + mapping
}

/// The config with one line changed.
pub fn edition(config: &str, number: usize) -> String {
    config.replacen("Edition 0.", &format!("Edition {number}."), 1)
}

fn reloads(rig: &Rig) -> usize {
    rig.read("daemon.log").matches("reloaded").count()
}

pub fn run() {
    let sizes = sized([100, 1000], [10, 100]);
    let mut figures = Vec::new();
    compare("Groups", sizes, |groups| {
        let config = fleet(groups);
        let rig = rig(&config);
        let check = command(&rig, &["check"], "is valid");
        let start = start_up(&rig);
        let mut watched = Vec::new();
        let mut asked = Vec::new();
        let rounds = sized(5, 1);
        for round in 0..rounds {
            await_quiet(rig.pid());
            rig.write("test.toml", edition(&config, 2 * round + 1));
            watched.push(timed(|| {
                spin("the change to apply", || reloads(&rig) > 2 * round)
            }));
            await_quiet(rig.pid());
            rig.write("test.toml", edition(&config, 2 * round + 2));
            asked.push(command_once(&rig, &["reload"], "runs the current config"));
        }
        assert_eq!(rig.status()["config"]["reloads"], 2 * rounds);
        let timings = [
            ("`check`", check),
            ("A one-line change, saved and noticed", median(watched)),
            ("A one-line change, by `reload`", median(asked)),
        ];
        figures.push(timings);
        let rest = [
            cell("Start-up (one run)", time(start)),
            cell("The daemon's RSS afterwards", size(rss(rig.pid()))),
        ];
        timings
            .map(|(what, seconds)| cell(what, time(seconds)))
            .into_iter()
            .chain(rest)
            .collect()
    });
    note(
        "Each group has a chat, a scope and five schedules. A saved change includes the watcher's wait for quiet.",
    );
    for ((what, tenth), (_, whole)) in figures[0].into_iter().zip(figures[1]) {
        let what = format!("{what}, {} groups and {} schedules", sizes[1], 5 * sizes[1]);
        let measured = format!("{}, {:.1}x a tenth's", time(whole), whole / tenth);
        goal(
            &what,
            "under 0.3 s, and linear: at most 12x a tenth's",
            measured,
            whole < 0.3 && whole <= 12.0 * tenth,
        );
    }
}
