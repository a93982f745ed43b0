//! How soon a chat sees that its message has been taken.

use crate::{
    report::{goal, median, note, table, time},
    setup::{chat_groups, chat_skill, poll_to_model, running},
    sized,
};

const GOAL_SECONDS: f64 = 0.05;

const SEEN: &str = "[skills.chat.outbound.seen]\ntool = 'seen'\nargs = '{room: $chat}'\n";

pub fn run() {
    let config = chat_groups(1, 1) + &chat_skill("100ms") + SEEN;
    let samples = |sandbox_keys: &str| {
        let rig = running(&format!("{sandbox_keys}\n{config}"));
        let to_sign = |round: usize| {
            poll_to_model(&rig, "c0");
            // The removal of a sandbox is not to be timed with the next message.
            rig.settle();
            rig.lines("chat/signs.jsonl")[round].as_f64().unwrap() / 1e6
        };
        Vec::from_iter((0..sized(9, 2)).map(to_sign))
    };
    let cold = samples("sandbox.idle = '0s'");
    let warm = samples("");
    let slowest = |samples: &[f64]| samples.iter().copied().fold(0.0, f64::max);
    let row = |name: &str, samples: &[f64]| {
        vec![
            name.into(),
            time(median(samples.iter().copied())),
            time(slowest(samples)),
        ]
    };
    table(
        &["Poll result to `outbound.seen`", "Median", "Slowest"],
        [
            row("The sandbox is cold", &cold),
            row("The sandbox is warm", &warm),
        ],
    );
    note(
        "Both times are taken in the chat server. The message is on disk before the call is made.",
    );
    goal(
        "First sign of life, with a cold sandbox",
        "at most 50 ms",
        format!("{} at the slowest", time(slowest(&cold))),
        slowest(&cold) <= GOAL_SECONDS,
    );
}
