//! What model calls cost: on turns, in `usage` and `status`, and against `daily_cost`.

use serde_json::{Value, json};

use crate::harness::*;

/// A scripted call reads 100 tokens and writes 10, so it costs $0.0003.
const PRICE: &str =
    "models.default.price = { input = 2, cached = 0.2, cache_write = 2.5, output = 10 }";

const HOME: &str = "[groups.main]\nchats = ['chat:home']\ntrigger = false";

/// The key, the number of calls and the cost of each row of `usage`.
fn usage_by(rig: &Rig, by: &str) -> Value {
    let report = rig.json(&["usage", "--by", by]);
    let rows = report["rows"].as_array().unwrap().iter();
    rows.map(|row| json!([row["key"], row["calls"], row["cost"]]))
        .collect()
}

/// The words of the line that starts with `first`, with one space between them.
fn row(table: &str, first: &str) -> String {
    let line = table.lines().find(|line| line.starts_with(first));
    let words: Vec<_> = line.expect(table).split_whitespace().collect();
    words.join(" ")
}

#[test]
fn a_turn_keeps_the_cost_of_its_calls_at_the_price_of_that_time() {
    let rig = Rig::start(&format!("{PRICE}\n[groups.a]"));
    rig.ask("a", "run: true");
    rig.reconfigure("models.default.price = { input = 1000, output = 0 }\n[groups.a]");
    rig.ask("a", "hello");

    let turns = rig.json(&["turns"]);
    assert_eq!([&turns[0]["cost"], &turns[1]["cost"]], [0.1, 0.0006]);
    let id = turns[1]["id"].as_str().unwrap();
    assert!(row(&rig.ok(&["turns"]), id).ends_with("scripted 220 $0.0006"));
    let story = rig.ok(&["turns", "show", id]);
    assert_eq!(row(&story, "Cost"), "Cost $0.0006");
    assert!(story.contains("100 in, 10 out; cost: $0.0003"), "{story}");
    assert_eq!(usage_by(&rig, "model"), json!([["scripted", 3, 0.1006]]));
}

#[test]
fn tokens_that_are_read_from_a_cache_or_written_to_it_are_counted_and_priced_apart() {
    let rig = Rig::scripted(&format!("{PRICE}\n[groups.a]"), |_| {
        let usage = json!({
            "input_tokens": 1000, "cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 10_000,
            "output_tokens": 500,
        });
        Answer::raw(
            200,
            json!({"type": "message", "content": [], "usage": usage}),
        )
    });
    let request = json!({"model": "scripted", "messages": [{"role": "user", "content": "x"}]});
    assert_eq!(
        rig.socket("a", "/model/v1/messages").post(request).status,
        200
    );
    let table = rig.ok(&["usage"]);
    assert_eq!(
        row(&table, "Total"),
        "Total 1 111000 100000 10000 500 $0.052"
    );
}

#[test]
fn usage_is_summed_by_day_group_and_schedule_and_outlives_its_turns_and_the_daemon() {
    let rig = Rig::start(&format!(
        "{PRICE}\n{HOME}\n[groups.other]
         [schedules.night]\ngroup = 'main'\nevery = '100h'\nprompt = 'Tidy up.'"
    ));
    assert_eq!(rig.ok(&["usage"]).trim(), "No model call matches.");
    rig.ask("other", "hello");
    rig.stop();
    rig.sql("UPDATE usage SET day = date(day, '-10 days')");
    rig.run();
    rig.ask("main", "run: true");
    rig.ok(&["tasks", "run", "night"]);
    rig.await_sent("home", 1);
    rig.stop();
    rig.sql("DELETE FROM turns");

    assert_eq!(
        usage_by(&rig, "group"),
        json!([["main", 3, 0.0009], ["other", 1, 0.0003]])
    );
    assert_eq!(
        usage_by(&rig, "schedule"),
        json!([[null, 3, 0.0009], ["night", 1, 0.0003]])
    );
    let by_day = rig.json(&["usage"]);
    assert_eq!(by_day["rows"][0]["calls"], 1);
    assert_eq!(by_day["total"]["cost"], 0.0012);
    let first_day = by_day["rows"][0]["key"].as_str().unwrap();
    for (since, calls) in [(first_day, 4), ("7d", 3), ("2999-01-01", 0)] {
        let report = rig.json(&["usage", "--since", since]);
        assert_eq!(report["total"]["calls"], calls, "{since}");
    }
    let wrong = rig.cli(&["usage", "--by", "week"]);
    assert_eq!(wrong.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&wrong.stderr).contains("day, group, model, schedule"));
}

#[test]
fn an_unknown_price_is_never_shown_as_zero() {
    let config = "daemon.listen = '127.0.0.1:{port}'\n[groups.a]";
    let rig = Rig::start(config);
    rig.ask("a", "hello");
    assert_eq!(
        row(&rig.ok(&["usage"]), "Total"),
        "Total 1 100 0 0 10 unknown"
    );
    assert_eq!(rig.json(&["turns"])[0].get("cost"), Some(&Value::Null));

    rig.reconfigure(&format!("{PRICE}\n{config}\ndaily_cost = 5"));
    rig.ask("a", "hello");
    assert!(row(&rig.ok(&["usage"]), "Total").ends_with("at least $0.0003"));
    assert_eq!(
        rig.status()["groups"]["a"]["cost_today"],
        json!({"cost": null, "known_cost": 0.0003, "unpriced_calls": 1})
    );
    let status = rig.ok(&["status"]);
    assert!(status.contains("at least $0.0003 of $5.00"), "{status}");
    assert!(status.contains("`daily_cost` does not count"), "{status}");
    let metrics = rig.outside("/metrics").get().body;
    for line in [
        "nonnaclaw_cost_today_dollars 0.0003\n",
        "nonnaclaw_unpriced_calls_today 1\n",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[test]
fn a_spent_daily_cost_holds_messages_and_refuses_calls_until_it_is_raised() {
    let config = |limit| format!("{PRICE}\n{HOME}\ndaily_cost = {limit}");
    let rig = Rig::start(&config(0.0006));
    rig.ask("main", "run: true");
    rig.say("home", "pia", "hello");
    assert!(rig.await_sent("home", 1)[0].contains("budget"));
    assert_eq!(rig.json(&["turns"])[0]["cost"], 0.0, "it made no call");
    assert!(rig.fails(&["chat", "-m", "hello"]).contains("`daily_cost`"));
    let request = json!({"model": "scripted", "messages": []});
    assert_eq!(
        rig.socket("main", "/model/v1/messages")
            .post(request)
            .status,
        403
    );
    assert_eq!(rig.model.requests().len(), 2);

    rig.say("home", "pia", "/status");
    let status = rig.await_sent("home", 2).remove(1);
    assert!(
        status.contains("Cost today: $0.0006 of $0.0006."),
        "{status}"
    );
    assert!(status.contains("raise `daily_cost`,"), "{status}");

    rig.reconfigure(&config(1.0));
    assert_eq!(rig.await_sent("home", 3)[2], "re: hello");
}
