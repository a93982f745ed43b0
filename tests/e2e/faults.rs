//! The daemon under seeded faults, and under load.
//!
//! `MESSAGES`, `FAULTS` and `SEED` size the fault test, and `ROUNDS` the soak. CI runs short ones.

use std::{
    collections::BTreeMap,
    fs,
    ops::Deref,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread::{self, sleep},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::*;

const ROOMS: [&str; 4] = ["a", "b", "c", "d"];

/// A rig whose state directory is a small file system of its own.
pub struct SmallDisk(Rig);

impl Deref for SmallDisk {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.0.wind_down();
        Command::new("umount")
            .arg("--lazy")
            .arg(self.path("state"))
            .status()
            .unwrap();
    }
}

pub fn on_small_disk(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> SmallDisk {
    assert!(is_root(), "mounting a small disk needs root");
    let rig = Rig::new(script);
    fs::create_dir(rig.path("state")).unwrap();
    assert!(
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=200m", "tmpfs"])
            .arg(rig.path("state"))
            .status()
            .unwrap()
            .success()
    );
    SmallDisk(rig)
}

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 16) % bound
    }
}

fn config(edition: u64) -> String {
    let group = |room| {
        format!(
            "[groups.{room}]\nchats = ['chat:{room}']\n[schedules.{room}]\ngroup = '{room}'\nevery = '4s'\nprompt = 'tick'\n"
        )
    };
    format!(
        "[sandbox]\nmax_running = 3\n[models.default]\ncontext_tokens = 30000
         [defaults]\ntrigger = false\nscopes = ['s']\ninstructions = '{edition}'\n[scopes.s]\nskill = 'tools'\ntools = ['issues']
         [skills.chat]\ntimeout = '3s'\nenv.EDITION = '{}'\ninbound.every = '300ms'\n{}",
        edition / 2,
        ROOMS.map(group).concat()
    )
}

/// It may have ended by itself meanwhile.
fn kill(pid: u64) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
}

fn for_a_while(rig: &Rig, file: &str, millis: u64) {
    rig.write(file, "");
    sleep(Duration::from_millis(millis));
    rig.remove(file);
}

/// Takes even the space that the store has set aside.
fn fill_disk(rig: &Rig) {
    signal(rig.pid(), Signal::STOP);
    sleep(Duration::from_millis(100));
    for file in ["state/nonnaclaw.db", "state/nonnaclaw.db-wal"].map(|name| {
        fs::File::options()
            .write(true)
            .open(rig.path(name))
            .unwrap()
    }) {
        file.set_len(file.metadata().unwrap().len()).unwrap();
    }
    let _ = std::io::copy(
        &mut std::io::repeat(1),
        &mut fs::File::create(rig.path("state/fill")).unwrap(),
    );
    signal(rig.pid(), Signal::CONT);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_shows_in_status_and_loses_nothing() {
    let rig = on_small_disk(script::obey);
    rig.configure(HOME);
    rig.run();
    fill_disk(&rig);
    rig.say("home", "pia", "hello");
    rig.await_status("the fault", |status| {
        status["store"]["error"].to_string().contains("full")
    });
    rig.remove("state/fill");
    assert_eq!(rig.await_sent("home", 1), ["re: hello"]);
    rig.await_status("its end", |status| status["store"]["error"].is_null());
}

const KINDS: [&str; 12] = [
    "kill daemon",
    "stop daemon",
    "kill servers",
    "kill sandbox",
    "kill podman",
    "hang",
    "fail sends",
    "429",
    "500",
    "cut",
    "full disk",
    "reload",
];

fn inflict(kind: &str, rig: &Rig, dice: &mut Dice, model_faults: &[AtomicU32; 3]) {
    let named = |part: &str| {
        rig.processes()
            .into_iter()
            .filter(|(_, command)| command.contains(part))
            .map(|(pid, _)| pid)
            .collect::<Vec<_>>()
    };
    match kind {
        "kill daemon" | "stop daemon" => {
            assert_eq!(
                rig.end(if kind == "kill daemon" {
                    Signal::KILL
                } else {
                    Signal::TERM
                }),
                kind == "stop daemon"
            );
            rig.run();
        }
        "kill servers" => named("/servers/").into_iter().for_each(kill),
        "kill podman" => named("system service").into_iter().for_each(kill),
        "kill sandbox" => drop(
            rig.status()["groups"][ROOMS[dice.below(4) as usize]]["container"]
                .as_str()
                .map(|name| podman(&["kill", name])),
        ),
        "hang" => for_a_while(rig, "chat/hang", 500 + dice.below(4000)),
        "fail sends" => for_a_while(rig, "chat/fail", 500 + dice.below(1500)),
        "full disk" => {
            fill_disk(rig);
            sleep(Duration::from_millis(500 + dice.below(1500)));
            rig.remove("state/fill");
        }
        "reload" => rig.configure(&config(dice.below(1000))),
        model => model_faults[["429", "500", "cut"]
            .iter()
            .position(|kind| *kind == model)
            .unwrap()]
        .store(1 + dice.below(8) as u32, Ordering::Relaxed),
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn no_message_is_lost_repeated_or_reordered_under_faults() {
    let messages = setting("MESSAGES", 600);
    let faults = setting("FAULTS", 12);
    let mut dice = Dice(setting("SEED", 1));
    let model_faults = Arc::<[AtomicU32; 3]>::default();
    let pending = model_faults.clone();
    let script = move |request: &Request| {
        let due = pending.iter().position(|left| {
            left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(1)
            })
            .is_ok()
        });
        let asked = script::asked(request);
        match due {
            Some(0) => Answer::retry_after(429, 1),
            Some(1) => Answer::error(500, "overloaded"),
            Some(_) => Answer::cut(),
            None if request.results().is_empty() && !request.tools().is_empty() => {
                Answer::tool("s__issues", json!({"state": asked.first()}))
            }
            None => Answer::text(asked.join(" ")),
        }
    };
    let rig = on_small_disk(script);
    rig.configure(&config(0));
    rig.run();

    let mut tally = BTreeMap::new();
    let file = rig.path("chat/messages.jsonl");
    let mut deck = Vec::new();
    for round in 0..faults {
        if deck.is_empty() {
            deck = KINDS.to_vec();
        }
        let kind = deck.swap_remove(dice.below(deck.len() as u64) as usize);
        thread::scope(|scope| {
            scope.spawn(|| {
                for n in messages * round / faults..messages * (round + 1) / faults {
                    append_messages(&file, &[json!({"room": ROOMS[n as usize % 4], "sender": format!("p{}", n % 7), "body": format!("m{n}")})]);
                    sleep(Duration::from_millis(25));
                }
            });
            sleep(Duration::from_millis(dice.below(600)));
            inflict(kind, &rig, &mut dice, &model_faults);
        });
        *tally.entry(kind).or_insert(0) += 1;
    }
    until("every message to be read", || {
        rig.count("SELECT count(*) FROM inbox WHERE task IS NULL") as u64 >= messages
    });
    ROOMS
        .iter()
        .for_each(|room| drop(rig.ok(&["tasks", "pause", room])));
    rig.settle();
    rig.stop();

    let mut ticks = 0;
    for (index, room) in ROOMS.into_iter().enumerate() {
        let said = rig.sent(room).join(" ");
        let is_message = |word: &&str| {
            word.strip_prefix('m')
                .is_some_and(|n| n.parse::<u64>().is_ok())
        };
        let wanted: Vec<_> = (index as u64..messages)
            .step_by(4)
            .map(|n| format!("m{n}"))
            .collect();
        let got: Vec<_> = said.split_whitespace().filter(is_message).collect();
        let differs = (0..got.len().max(wanted.len()))
            .find(|at| got.get(*at).copied() != wanted.get(*at).map(|m| &**m));
        assert_eq!(
            differs.map(|at| (got.get(at), wanted.get(at))),
            None,
            "in the chat {room}"
        );
        ticks += said.matches("tick").count() as i64;
    }
    assert_eq!(
        rig.count("SELECT count(*) FROM inbox WHERE outcome = 'set aside'"),
        0
    );
    assert_eq!(
        ticks,
        rig.count("SELECT count(DISTINCT task || time) FROM inbox WHERE task NOT NULL")
    );
    assert!(ticks > 0);
    assert_eq!(rig.leftovers(), [""; 0]);
    println!("{messages} messages and {ticks} scheduled runs, each answered once, under {tally:?}");
}

/// A round is a day at ten times a heavy user's load, with the waiting taken out.
#[test]
fn memory_and_descriptors_stay_flat_under_load() {
    let rounds = setting("ROUNDS", 4);
    let scale = if setting("ROUNDS", 0) > 0 { 10 } else { 1 };
    let rig = Rig::new(|_| Answer::text("noted"));
    let config = |round| {
        format!(
            "[daemon]\nretention = '20s'\n{}",
            config(round)
                .replace("'4s'", "'1h'")
                .replace("max_running = 3", "max_running = 4")
        )
    };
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
