//! Messages that arrived while the daemon was down.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use serde_json::json;

use crate::{
    harness::{Answer, script::asked},
    process::peak_rss,
    report::{cell, compare, note, size, time},
    setup::{chat_groups, chat_skill, prose, rig_with, spin},
    sized,
};

pub fn run() {
    compare("Messages", [100, sized(10_000, 1000)], |count| {
        let first_request = Arc::<Mutex<Option<Instant>>>::default();
        let noted = first_request.clone();
        // It answers with the numbers of the messages that it was given.
        let rig = rig_with(move |request| {
            noted.lock().unwrap().get_or_insert_with(Instant::now);
            let numbers: Vec<_> = asked(request)
                .iter()
                .filter_map(|text| Some(text.split_once(' ')?.0.to_owned()))
                .collect();
            Answer::text(format!("Seen: {}", numbers.join(" ")))
        });
        rig.configure(&(chat_groups(1, 1) + &chat_skill("3s")));
        rig.run();
        rig.stop();
        let message = |number| json!({"room": "c0", "sender": format!("p{}", number % 7), "body": format!("{number} {}", prose(100))});
        rig.post(&(0..count).map(message).collect::<Vec<_>>());

        let began = Instant::now();
        rig.spawn();
        spin("the last reply", || {
            rig.read("chat/sent.jsonl")
                .contains(&format!(" {}\"", count - 1))
        });
        let all = began.elapsed();
        let replies = rig.sent("c0");
        let answered = replies
            .iter()
            .flat_map(|reply| reply.split(' ').skip(1))
            .map(|number| number.parse().ok());
        assert!(
            answered.eq((0..count).map(Some)),
            "not every message was answered once and in order"
        );
        let first = first_request.lock().unwrap().unwrap() - began;
        vec![
            cell(
                "From the start to the first model request",
                time(first.as_secs_f64()),
            ),
            cell("From the start to the last reply", time(all.as_secs_f64())),
            cell("Turns", replies.len()),
            cell("The daemon's peak RSS", size(peak_rss(rig.pid()))),
        ]
    });
    note(
        "One run each. The server gives 50 messages a page, and every message asks for an answer.",
    );
}
