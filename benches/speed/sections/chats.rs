//! Many chats, each polled on its own.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{
    process::{children, command_line, cpu_seconds, rss},
    report::{cell, compare, median, note, size, time, timed},
    setup::{chat_groups, chat_skill, poll_to_model, prose, rig, start_up},
    sized,
};

pub fn run() {
    compare("Chats", [10, sized(200, 40)], |chats| {
        let rig = rig(&(chat_groups(10, chats) + &chat_skill("1s")));
        let old = |number| json!({"room": format!("c{}", number % chats), "sender": "pia", "body": prose(100)});
        rig.post(&(0..40 * chats).map(old).collect::<Vec<_>>());
        let start = start_up(&rig);

        // The second poll of a chat is the first of those that repeat.
        thread::sleep(Duration::from_millis(1200));
        let mut ours = children(rig.pid());
        ours.retain(|pid| command_line(*pid).ends_with(" jq "));
        ours.push(rig.pid());
        let look = || {
            (
                ours.iter().copied().map(cpu_seconds).sum::<f64>(),
                rig.lines("chat/reads.jsonl").len(),
            )
        };
        let before = look();
        let seconds = timed(|| thread::sleep(Duration::from_secs(3)));
        let after = look();
        assert!(rig.model.requests().is_empty(), "history reached the model");

        poll_to_model(&rig, "c0");
        let warm = median((0..sized(7, 1)).map(|_| poll_to_model(&rig, "c0")));
        vec![
            cell("Start-up (one run)", time(start)),
            cell(
                "Polls a second",
                format!("{:.0}", (after.1 - before.1) as f64 / seconds),
            ),
            cell(
                "Share of a core while all is quiet",
                format!("{:.1}%", 100.0 * (after.0 - before.0) / seconds),
            ),
            cell("RSS", size(ours.iter().copied().map(rss).sum())),
            cell("Poll result to model request, warm", time(warm)),
        ]
    });
    note(
        "Each chat holds 40 old messages and is polled each second. CPU and RSS are the daemon's and `nonnaclaw jq`'s.",
    );
}
