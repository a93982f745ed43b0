//! State directories of earlier formats. Each fixture was written by that format's release, and is
//! never written again.

use std::process::Command;

use nonnaclaw::{domain::clock::Clock, store::Store};
use rusqlite::types::Value as SqlValue;
use serde_json::json;

use crate::harness::*;

/// The config and the model of `state-v1-journal`. Its daemon was killed during the last call.
const CONFIG: &str = "[daemon]\nretention = '100 years'
    [groups.main]\nchats = ['chat:home']\ntrigger = false\nscopes = ['s']
    [scopes.s]\nskill = 'tools'\ntools = ['comment', 'raw', 'slow']";

fn model(request: &Request) -> Answer {
    let failure = json!({"content": [{"type": "text", "text": "no such issue"}], "isError": true});
    match request.results().len() {
        0 => Answer::tool("s__comment", json!({"body": "paid ".repeat(100)})),
        1 => Answer::tool("s__raw", json!({"json": failure.to_string()})),
        2 => Answer::tool("save_state", json!({"key": "paid", "value": true})),
        3 => Answer::tool("bash", json!({"command": "echo listed"})),
        4 => Answer::tool("s__slow", json!({"seconds": 600})),
        _ => Answer::text("done"),
    }
}

pub fn rig_with_state(fixture: &str, model: fn(&Request) -> Answer) -> Rig {
    let rig = Rig::new(model);
    let source = format!("{}/tests/fixtures/{fixture}", env!("CARGO_MANIFEST_DIR"));
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(source)
            .arg(rig.path("state"))
            .status()
            .unwrap()
            .success()
    );
    rig.configure(CONFIG);
    rig
}

fn all_rows(rig: &Rig, table: &str) -> Vec<Vec<SqlValue>> {
    let database = rig.database();
    let mut statement = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
    let columns = statement.column_count();
    let rows = statement.query_map([], |row| {
        (0..columns).map(|column| row.get(column)).collect()
    });
    rows.unwrap().map(Result::unwrap).collect()
}

#[test]
fn the_move_to_format_2_changes_no_row_outside_the_journal_and_usage() {
    let tables = [
        "chats",
        "feeds",
        "seen",
        "inbox",
        "outbox",
        "conversations",
        "tasks",
        "state",
        "audit",
    ];
    for fixture in ["state-v1", "state-v1-journal"] {
        let rig = rig_with_state(fixture, model);
        assert_eq!(rig.count("PRAGMA user_version"), 1);
        let before = tables.map(|table| all_rows(&rig, table));
        let journalled = rig.count("SELECT count(*) FROM journal");
        Store::open(&rig.path("state/nonnaclaw.db"), Clock::System).unwrap();
        assert_eq!(rig.count("PRAGMA user_version"), 2);
        for (table, old_rows) in tables.iter().zip(before) {
            let mut rows = all_rows(&rig, table);
            // Columns that format 2 adds come last.
            for (row, old_row) in rows.iter_mut().zip(&old_rows) {
                row.truncate(old_row.len());
            }
            assert_eq!(rows, old_rows, "{fixture}: {table}");
        }
        assert_eq!(
            rig.count("SELECT count(*) FROM events WHERE body ->> 'type' = 'call'"),
            journalled
        );
    }
}

#[test]
fn the_usage_of_format_1_is_kept_with_an_unknown_model_and_cost() {
    let rig = rig_with_state("state-v1-journal", model);
    rig.sql("INSERT INTO usage VALUES ('2027-01-01', 'main', 7, 3, 1, 1)");
    let stored = all_rows(&rig, "usage");
    let expected = json!([{
        "key": null, "calls": 6, "input": 507, "cached": 0, "cache_write": 0, "output": 53,
        "cost": null, "known_cost": 0.0, "unpriced_calls": 6,
    }]);
    assert_eq!(rig.json(&["usage", "--by", "model"])["rows"], expected);
    assert_eq!(rig.json(&["turns"])[0].get("cost"), Some(&json!(null)));

    Store::open(&rig.path("state/nonnaclaw.db"), Clock::System).unwrap();
    let in_format_1 = "(SELECT day, grp, input, output, calls, budget_notices.day NOT NULL
                        FROM usage LEFT JOIN budget_notices USING (day, grp) ORDER BY day)";
    assert_eq!(all_rows(&rig, in_format_1), stored);
}

#[test]
fn commands_that_only_read_leave_format_1_as_it_is() {
    let rig = rig_with_state("state-v1-journal", model);
    assert_eq!(rig.json(&["turns"])[0]["outcome"], "interrupted");
    assert!(rig.ok(&["turns", "show", "0"]).contains("echo listed"));
    assert!(rig.ok(&["log"]).contains("s__comment"));
    rig.ok(&["tasks"]);
    assert_eq!(rig.count("PRAGMA user_version"), 1);
}

#[test]
fn a_turn_that_was_cut_short_in_format_1_repeats_none_of_its_calls() {
    let rig = rig_with_state("state-v1-journal", model);
    rig.run();
    assert_eq!(rig.await_sent("home", 1), ["done"]);
    assert_eq!(rig.read("tools/calls.jsonl"), "");
    let request = rig.model.requests().pop().unwrap();
    assert!(
        request
            .prompt()
            .contains(r#"<call tool="bash">echo listed</call>"#)
    );
    let results = request.results();
    assert_eq!(
        results[0],
        format!(r#"{{"body": "{}"}}"#, "paid ".repeat(100))
    );
    assert!(
        results[1].contains("no such issue") && results[4].contains("Not repeated"),
        "{results:?}"
    );

    let turns = rig.json(&["turns"]);
    let story = rig.ok(&["turns", "show", turns[1]["id"].as_str().unwrap()]);
    for part in [
        "│ pay Ugo",
        "(s__comment) returned",
        "(s__raw) FAILED",
        "s__slow, through the host; no result",
        "ended: interrupted",
    ] {
        assert!(story.contains(part), "{part}: {story}");
    }
}
