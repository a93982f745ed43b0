//! How fast each screen of the web page answers, with a large store.

use std::fmt::Write;

use serde_json::json;

use super::{store, turns};
use crate::{
    harness::{Rig, http::Endpoint},
    report::{cell, compare, goal, note, time, timed, typical},
    setup::{chat_groups, chat_skill, rig},
    sized,
};

const GROUPS: usize = 10;
const MAX_SECONDS: f64 = 0.1;

/// Each screen's label, its path, and a text that it must show.
const SCREENS: [(&str, &str, &str); 16] = [
    ("Overview", "/", "Latest turns"),
    ("Chat", "/chat?group=g0", "re: hello"),
    ("Turns", "/turns", "Older turns"),
    (
        "Turns, with a filter that none passes",
        "/turns?outcome=failed",
        "No turn fits",
    ),
    (
        "Turns, with a word that all have",
        "/turns?search=people",
        "most that people",
    ),
    (
        "Turns, with a rare word",
        "/turns?search=hello",
        "hello</a>",
    ),
    ("One turn", "/turns/a00000000001", "notes.md"),
    ("The longest turn", "/turns/a00000000000", "notes.md"),
    ("Approvals", "/approvals", "No call waits"),
    ("Queue", "/queue", "Nothing waits"),
    ("Schedules", "/schedules", "The week ahead"),
    ("Access", "/access", "test.toml"),
    ("Usage", "/usage?days=90", "Money by day"),
    ("Memory", "/memory", "Playbooks"),
    (
        "Memory, with a search",
        "/memory?search=long+message",
        "most that people",
    ),
    ("A skill's log", "/skills/chat", "Log of chat"),
];

pub fn run() {
    let largest = sized(1_000_000, 20_000);
    compare("Messages", [1000, largest], |count| {
        let rig = filled(count);
        let cookie = sign_in(&rig);
        let seconds = SCREENS.map(|(_, path, expected)| {
            let screen = Endpoint::tcp(rig.port, &format!("/web{path}")).header("cookie", &cookie);
            typical(20, || {
                timed(|| assert!(screen.get().body.contains(expected), "{path}"))
            })
        });
        if count == largest {
            let slowest = seconds.into_iter().fold(0.0, f64::max);
            let what = "The slowest screen of the page, with a million messages and 100,000 turns";
            goal(what, "under 100 ms", time(slowest), slowest < MAX_SECONDS);
        }
        let labels = SCREENS.map(|(label, ..)| label);
        labels
            .into_iter()
            .zip(seconds)
            .map(|(label, seconds)| cell(label, time(seconds)))
            .collect()
    });
    note(
        "Each is the time to the last byte of the HTML, on a new connection. There is a turn for every ten messages, \
         in ten groups with five schedules each, and a year of usage.",
    );
}

fn filled(messages: usize) -> Rig {
    let mut config = format!(
        "daemon.listen = '127.0.0.1:{{port}}'\n{}",
        chat_groups(GROUPS, GROUPS)
    );
    for number in 0..5 * GROUPS {
        let group = number % GROUPS;
        let keys =
            format!("group = 'g{group}'\ncron = '{number} 4 * * 0'\ntext = 'Water the plants.'");
        writeln!(config, "[schedules.s{number}]\n{keys}").unwrap();
    }
    let rig = rig(&(config + &chat_skill("1s")));
    rig.run();
    rig.stop();
    store::fill(&rig, messages);
    turns::fill(&rig, messages / 10);
    rig.sql(&format!(
        "PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN;
        INSERT INTO turn_messages (message, turn) SELECT 10 * number, number FROM turns;
        INSERT INTO passages (id, chat, sender, time, text, continues, message)
            SELECT (number << 32) + row_number() OVER (PARTITION BY grp ORDER BY id),
                   chat, sender, time, body ->> 'text', 0, id
            FROM inbox JOIN recall_groups USING (grp) ORDER BY 1;
        INSERT INTO passage_index (rowid, terms)
            SELECT id, message || ' messag message long most peopl people writ write' FROM passages;
        WITH RECURSIVE days(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days LIMIT 365)
        INSERT INTO usage SELECT date('now', -n || ' days'), grp, 'scripted', '', 9, 9000, 6000, 0, 900, 0.1, 0
            FROM days, recall_groups WHERE number <= {GROUPS};
        COMMIT; PRAGMA wal_checkpoint(TRUNCATE);"
    ));
    rig.run();
    let chat = Endpoint::unix(rig.path("state/run/control.sock"), "/v1/groups/g0/chat");
    for _ in 0..20 {
        chat.post(json!({"text": "hello"}));
        rig.settle();
    }
    rig
}

fn sign_in(rig: &Rig) -> String {
    let link = rig.ok(&["web"]);
    let (_, code) = link.trim().split_once('#').unwrap();
    let origin = rig.fill("http://127.0.0.1:{port}");
    let endpoint = Endpoint::tcp(rig.port, "/web/sign-in").header("origin", &origin);
    let reply = endpoint.post(json!({"secret": code}));
    let cookie = reply.headers["set-cookie"].to_str().unwrap();
    cookie.split(';').next().unwrap().into()
}
