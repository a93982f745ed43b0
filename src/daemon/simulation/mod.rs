//! The real queue, outbox, feeds and scheduler, through seeded histories of faults on paused time.
//!
//! | Part | Job |
//! |---|---|
//! | `history`, `layout` | Turn a seed into steps, and into the configs that those steps load. |
//! | `player`, `process` | Plays the steps against one daemon after another, on the same database. |
//! | `engine`, `service` | Stand in for the sandbox with its model, and for the chat service. |
//! | `world`, `checks` | Keep what happened outside the daemon, and judge it. |
//!
//! `HISTORIES=n` sets how many are run. `SEED=n` replays one.

mod checks;
mod engine;
mod history;
mod layout;
mod player;
mod process;
mod service;
mod world;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use self::history::Step;
use crate::{channel::Jq, domain::sync::lock};

const HISTORIES: u64 = 2000;

/// A seed fixes every step and delay, but not which of two ready tasks tokio runs first. So a
/// replay is repeated.
const REPLAYS: usize = 20;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// Plays one history. An error says what went wrong, and tells the whole story.
fn play(seed: u64, jq: &Arc<Jq>) -> Result<(), String> {
    let steps: Vec<Step> = history::generate(seed);
    let world = Arc::default();
    let played = catch_unwind(AssertUnwindSafe(|| player::play(&steps, &world, jq)));
    let world = lock(&world);
    let violations = match played {
        Ok(()) => checks::violations(&world, &steps),
        Err(_) => vec!["it panicked".into()],
    };
    if violations.is_empty() {
        return Ok(());
    }
    let violations = violations.join("\n");
    let story = world.story.join("\n");
    Err(format!("SEED={seed} fails:\n{violations}\n\n{story}"))
}

#[test]
fn every_history_ends_with_nothing_lost_repeated_or_misdelivered() {
    let seeds: Vec<u64> = match setting("SEED") {
        Some(seed) => vec![seed; REPLAYS],
        None => (0..setting("HISTORIES").unwrap_or(HISTORIES)).collect(),
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let play_all = |seeds: &[u64]| -> Vec<String> {
        // Sharing this saves compiling the mapping's filters for each history.
        let jq = Arc::new(Jq::in_process());
        let outcomes = seeds.iter().map(|seed| play(*seed, &jq));
        outcomes.filter_map(Result::err).collect()
    };
    let failures: Vec<String> = thread::scope(|scope| {
        let shares = seeds.chunks(seeds.len().div_ceil(cores));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| play_all(share)))
            .collect();
        let results = threads.into_iter().map(|thread| thread.join().unwrap());
        results.flatten().collect()
    });
    let Some(shortest) = failures.iter().min_by_key(|failure| failure.len()) else {
        return;
    };
    for failure in &failures {
        println!("{}", failure.lines().take(2).collect::<Vec<_>>().join(" "));
    }
    panic!(
        "{} of {} histories fail. The shortest follows.\n{shortest}",
        failures.len(),
        seeds.len()
    );
}
