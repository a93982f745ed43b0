//! The daemon under load. `ROUNDS` makes the test longer.

use serde_json::json;

use crate::harness::*;

const ROOMS: [&str; 4] = ["a", "b", "c", "d"];

fn config(edition: u64) -> String {
    let group = |room| {
        format!(
            "[groups.{room}]\nchats = ['chat:{room}']\n[schedules.{room}]\ngroup = '{room}'\nevery = '1h'\nprompt = 'tick'\n"
        )
    };
    format!(
        "[daemon]\nretention = '20s'\n[sandbox]\nmax_running = 4\n[models.default]\ncontext_tokens = 30000
         [defaults]\ntrigger = false\nscopes = ['s']\ninstructions = '{edition}'\n[scopes.s]\nskill = 'tools'\ntools = ['issues']
         [skills.chat]\ntimeout = '3s'\nenv.EDITION = '{}'\ninbound.every = '300ms'\n{}",
        edition / 2,
        ROOMS.map(group).concat()
    )
}

/// A round is a day at ten times a heavy user's load, with the waiting taken out.
#[test]
fn memory_and_descriptors_stay_flat_under_load() {
    let rounds = setting("ROUNDS", 4);
    let scale = if setting("ROUNDS", 0) > 0 { 10 } else { 1 };
    let rig = Rig::new(|_| Answer::text("noted"));
    rig.configure(&config(0));
    rig.run();
    let mut samples = Vec::new();
    for round in 0..rounds {
        for _ in 0..scale {
            rig.post(&(0..500).map(|n| json!({"room": ROOMS[n % 4], "sender": "pia", "body": "some words ".repeat(10)})).collect::<Vec<_>>());
            (0..200).for_each(|n| {
                drop(
                    rig.mcp(ROOMS[n % 4])
                        .call("s__issues", json!({"state": n}))
                        .unwrap(),
                )
            });
            rig.settle();
        }
        rig.reconfigure(&config(2 * round + 2));
        rig.settle();
        // Podman's service comes and goes, and is no part of this.
        until("a quiet moment", || {
            !rig.processes()
                .iter()
                .any(|(_, command)| command.contains("system service"))
        });
        samples.push((rig.memory("RssAnon"), rig.descriptors()));
    }
    println!("own memory in KiB, and descriptors, after each round: {samples:?}");
    let early = samples[samples.len() / 2 - 1];
    let last = samples[samples.len() - 1];
    assert!(last.0 < early.0 + 4096 && last.1 <= early.1 + 4);
}
