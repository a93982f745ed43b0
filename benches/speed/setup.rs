//! Daemons to measure, and the steps that several sections time.

use std::{thread, time::Duration};

use serde_json::Value;

use crate::{
    OPTIONS,
    harness::{Answer, Request, Rig, script},
    report::{timed, typical},
    servers::chat::{STAMP, now_micros},
};

/// A group `main` that may call `echo`, with `owner` pinned, from inside and from outside.
pub const SCOPED: &str = "
daemon.listen = '127.0.0.1:{port}'
groups.main = { scopes = ['site'], token.env = 'TOKEN' }
scopes.site = { skill = 'tools', tools = ['echo'], pin.owner = 'acme' }
";

pub fn own_path() -> String {
    std::env::current_exe().unwrap().to_str().unwrap().into()
}

/// Puts the echo server, with so many tools, in the place of the harness's slower one.
pub fn echo_skill(tools: usize) -> String {
    format!(
        "\n[skills.tools]\ncommand = {:?}\nargs = ['echo-server', '{tools}']\n",
        own_path()
    )
}

/// The same for the chat server. Keys of `inbound` may follow.
pub fn chat_skill(every: &str) -> String {
    let skill = format!(
        "\n[skills.chat]\ncommand = {:?}\nargs = ['chat-server']\n",
        own_path()
    );
    format!("{skill}[skills.chat.inbound]\nevery = '{every}'\n")
}

/// Groups `g0` and up, which share out the chats `c0` and up. Every message starts a turn.
pub fn chat_groups(groups: usize, chats: usize) -> String {
    let group = |group| {
        let own: Vec<_> = (group..chats)
            .step_by(groups)
            .map(|chat| format!("chat:c{chat}"))
            .collect();
        format!("[groups.g{group}]\nchats = {own:?}\ntrigger = false\n")
    };
    (0..groups).map(group).collect()
}

/// With no config and no daemon yet.
pub fn rig_with(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Rig {
    let mut rig = Rig::new(script);
    rig.binary = std::path::absolute(&OPTIONS.binary).unwrap();
    rig.place = OPTIONS.place.clone();
    rig
}

/// Its model obeys, but answers a stamped message with the microseconds since the stamp.
pub fn rig(config: &str) -> Rig {
    rig_in(&OPTIONS.place, config)
}

/// As [`rig`], with its skills in this place.
pub fn rig_in(place: &str, config: &str) -> Rig {
    let mut rig = rig_with(|request| {
        let arrived = now_micros();
        let stamp = script::asked(request)
            .pop()
            .and_then(|text| text.strip_prefix(STAMP)?.parse::<u64>().ok());
        stamp.map_or_else(
            || script::obey(request),
            |stamp| Answer::text((arrived - stamp).to_string()),
        )
    });
    rig.place = place.into();
    rig.configure(config);
    rig
}

pub fn running(config: &str) -> Rig {
    let rig = rig(config);
    rig.run();
    rig
}

/// As `harness::until`, but it looks often enough to be timed.
pub fn spin(what: &str, mut check: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !check() {
        assert!(
            began.elapsed() < Duration::from_secs(120),
            "timed out waiting for {what}"
        );
        thread::sleep((began.elapsed() / 100).max(Duration::from_millis(1)));
    }
}

/// Starts the daemon, and returns the time until `status` says that it is ready.
pub fn start_up(rig: &Rig) -> f64 {
    let status = || {
        serde_json::from_slice::<Value>(&rig.cli(&["status", "--json"]).stdout).unwrap_or_default()
    };
    timed(|| {
        rig.spawn();
        spin("the daemon to be ready", || {
            rig.path("state/run/control.sock").exists() && status()["ready"] == true
        });
    })
}

/// Writes in a chat. Returns the time from the poll result that holds the message to the model's request.
pub fn poll_to_model(rig: &Rig, room: &str) -> f64 {
    let before = rig.sent(room).len();
    // One sender who always answered at once would be taken for a bot.
    rig.say(room, &format!("p{before}"), STAMP);
    let reply = &rig.await_sent(room, before + 1)[before];
    reply
        .parse::<f64>()
        .unwrap_or_else(|_| panic!("the reply is not the model's: {reply}"))
        / 1e6
}

/// One run of a command, which must succeed and print `expected`.
pub fn command_once(rig: &Rig, args: &[&str], expected: &str) -> f64 {
    let mut printed = String::new();
    let seconds = timed(|| printed = rig.ok(args));
    assert!(
        printed.contains(expected),
        "{args:?} did not print {expected:?}, but {printed:.500}"
    );
    seconds
}

pub fn command(rig: &Rig, args: &[&str], expected: &str) -> f64 {
    typical(9, || command_once(rig, args, expected))
}

/// Prose of this many bytes, with the quotes, line breaks and accents that JSON has to deal with.
pub fn prose(bytes: usize) -> String {
    let sentence =
        "She wrote \"see you at the café\", then listed what to bring: bread, olives and a map.\n";
    let mut text = sentence.repeat(bytes / sentence.len());
    text.extend(std::iter::repeat_n('.', bytes - text.len()));
    text
}
