//! Schedules and tasks on a running daemon.

use serde_json::{Value, json};

use crate::harness::{
    script::{WAIT, await_waiting, release},
    *,
};

fn schedule(name: &str, keys: &str) -> String {
    format!("[schedules.{name}]\ngroup = 'main'\n{keys}\n")
}

fn soon(seconds: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds)).to_string()
}

fn history(rig: &Rig, name: &str) -> Vec<Value> {
    rig.json(&["tasks", "history", name])
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn an_occurrence_runs_once_even_across_a_crash() {
    let rig = Rig::start(HOME);
    rig.reconfigure(&format!(
        "{HOME}{}",
        schedule("once", &format!("at = '{}'\nprompt = '{WAIT}'", soon(3)))
    ));
    await_waiting(&rig, "main");
    rig.kill();
    release(&rig, "main");
    rig.run();
    rig.await_sent("home", 1);
    rig.kill();
    rig.run();
    rig.settle();
    assert_eq!(
        (rig.sent("home"), history(&rig, "once").len()),
        (vec!["released".into()], 1)
    );
    assert!(rig.read("daemon.log").contains("in the past"));
    assert!(!rig.ok(&["status"]).contains("in the past"));
}

#[test]
fn a_run_is_shown_as_not_sent_until_its_chat_has_it() {
    let pills = schedule("pills", "cron = '0 9 1 1 *'\ntext = 'Time for your pills.'");
    let rig = Rig::start(&format!("{HOME}{pills}"));
    rig.write("chat/fail", "");
    rig.ok(&["tasks", "run", "pills"]);
    until("the send to fail", || {
        let history = rig.ok(&["tasks", "history", "pills"]);
        history.contains("the service is down")
    });
    assert!(rig.ok(&["tasks"]).contains("not sent"));
    assert_eq!(history(&rig, "pills")[0]["unsent"], true);

    std::fs::remove_file(rig.path("chat/fail")).unwrap();
    until("the run to be sent", || {
        rig.ok(&["tasks"]).contains("answered")
    });
    assert_eq!(rig.sent("home"), ["Time for your pills."]);
}

#[test]
fn a_schedule_does_not_overlap_itself() {
    let rig = Rig::start(&format!(
        "{HOME}{}",
        schedule("often", &format!("every = '1s'\nprompt = '{WAIT}'"))
    ));
    until("two skips", || {
        rig.audit("schedule")
            .iter()
            .filter(|entry| entry["detail"].to_string().contains("not finished"))
            .count()
            >= 2
    });
    assert_eq!(history(&rig, "often").len(), 1);
    release(&rig, "main");
    rig.await_sent("home", 2);
}

#[test]
fn after_downtime_a_schedule_catches_up_once_or_logs_its_skip() {
    let config = [
        schedule("eager", "every = '1h'\nprompt = 'eager'"),
        schedule("calm", "every = '1h'\nprompt = 'calm'\ncatch_up = false"),
    ];
    let rig = Rig::start(&format!("{HOME}{}", config.concat()));
    rig.stop();
    rig.sql("UPDATE tasks SET start = start - 86400000, next = next - 86400000");
    rig.run();
    rig.await_sent("home", 1);
    rig.settle();
    assert!(
        matches!(&rig.sent("home")[..], [late] if late.starts_with("(Late: ") && late.ends_with("\nre: eager"))
    );
    assert!(
        rig.audit("schedule")
            .iter()
            .any(|entry| entry["subject"] == "calm"
                && entry["detail"].to_string().contains("skipped"))
    );
}

#[test]
fn a_gate_that_finds_nothing_costs_no_model_call() {
    let rig = Rig::start(&format!(
        "{HOME}{}",
        schedule(
            "mail",
            "cron = '@yearly'\nprompt = 'read it'\ngate = 'test -e broken && exit 9; cat mail'"
        )
    ));
    let run = |count: usize| {
        rig.ok(&["tasks", "run", "mail"]);
        wait("the run", || {
            Some(history(&rig, "mail")).filter(|runs| runs.len() == count)?[0]["outcome"]
                .as_str()
                .map(String::from)
        })
    };
    assert_eq!((run(1), rig.model.requests().len()), ("passed".into(), 0));
    rig.write("state/groups/main/mail", "a <letter>");
    assert_eq!(run(2), "answered");
    assert!(
        rig.model.requests()[0]
            .prompt()
            .contains("<gate-output>a &lt;letter&gt;</gate-output>")
    );
    rig.write("state/groups/main/broken", "");
    assert_eq!([run(3), run(4)], ["set aside", "set aside"]);
    rig.settle();
    assert!(matches!(&rig.sent("home")[..], [_, notice] if notice.contains("exit status 9")));
}

#[test]
fn an_isolated_run_neither_sees_nor_joins_the_conversation() {
    let config = [
        schedule(
            "alone",
            "cron = '@yearly'\nprompt = 'in private'\ncontext = 'isolated'",
        ),
        schedule("along", "cron = '@yearly'\nprompt = 'along'"),
    ];
    let rig = Rig::start(&format!("{HOME}{}", config.concat()));
    rig.ask("main", "the milk");
    for (count, name) in ["alone", "along"].into_iter().enumerate() {
        rig.ok(&["tasks", "run", name]);
        rig.await_sent("home", count + 1);
    }
    let bodies: Vec<_> = rig
        .model
        .requests()
        .iter()
        .map(|request| request.body.to_string())
        .collect();
    assert!(
        !bodies[1].contains("the milk")
            && bodies[2].contains("the milk")
            && !bodies[2].contains("in private")
    );
}

#[test]
fn a_task_that_an_agent_made_answers_in_the_chat_that_asked_after_a_restart() {
    let rig = Rig::start("[groups.main]\nchats = ['chat:first', 'chat:second']\ntrigger = false");
    rig.say(
        "second",
        "pia",
        &format!(
            "call: schedule_task {}",
            json!({"prompt": "the oven", "at": soon(3600)})
        ),
    );
    rig.await_sent("second", 1);
    rig.stop();
    rig.sql("UPDATE tasks SET next = next - 3600000, plan = json_set(plan, '$.when', 'at 2020-01-01T00:00:00Z')");
    rig.run();
    assert_eq!(rig.await_sent("second", 2)[1], "re: the oven");
    let name = rig.json(&["tasks"])[0]["name"].as_str().unwrap().to_owned();
    rig.ok(&["tasks", "cancel", &name]);
    assert_eq!(rig.json(&["tasks"]), json!([]));
}

#[test]
fn an_operator_pauses_and_resumes_but_cannot_cancel_a_declared_schedule() {
    let config = |prompt| {
        format!(
            "{HOME}{}",
            schedule("often", &format!("every = '1s'\nprompt = '{prompt}'"))
        )
    };
    let rig = Rig::start(&config("tick"));
    rig.ok(&["tasks", "pause", "often"]);
    rig.reconfigure(&config("tock"));
    rig.settle();
    let before = rig.sent("home").len();
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert!(rig.sent("home").len() == before && rig.ok(&["tasks"]).contains("paused"));
    rig.ok(&["tasks", "resume", "often"]);
    assert_eq!(rig.await_sent("home", before + 1)[before], "re: tock");
    assert!(
        rig.fails(&["tasks", "cancel", "often"])
            .contains("declared in the config")
    );
}

#[test]
fn tasks_warns_while_the_daemon_refuses_the_config() {
    let config = |cron: &str| {
        let keys = format!("cron = '{cron}'\ntext = 'Pills.'");
        format!("{HOME}{}", schedule("pills", &keys))
    };
    let rig = Rig::start(&config("0 9 1 1 *"));
    let warns = |args: &[&str]| {
        let notes = String::from_utf8(rig.cli(args).stderr).unwrap();
        notes.contains("the last reload was refused")
    };
    assert!(!warns(&["tasks"]));

    rig.configure(&config("0 99 1 1 *"));
    rig.fails(&["reload"]);
    assert!(warns(&["tasks"]) && warns(&["tasks", "pause", "pills"]));
    assert_eq!(rig.json(&["tasks"])[0]["when"], "cron 0 9 1 1 *");

    rig.reconfigure(&config("0 10 1 1 *"));
    assert!(!warns(&["tasks"]));
}

#[test]
fn history_shows_times_in_the_zone_of_the_schedule() {
    let keys = "cron = '0 9 1 1 *'\ntext = 'Pills.'\ntimezone = 'Asia/Tokyo'";
    let rig = Rig::start(&format!("{HOME}{}", schedule("pills", keys)));
    let shown = || rig.ok(&["tasks", "history", "pills"]);
    assert_eq!(shown(), "No run of it is recorded.\n");
    rig.fails(&["tasks", "run", "pils"]);
    assert_eq!(rig.audit("schedule"), [Value::Null; 0]);

    rig.ok(&["tasks", "run", "pills"]);
    let run = wait("the run", || history(&rig, "pills").pop());
    let due: jiff::Timestamp = run["due"].as_str().unwrap().parse().unwrap();
    let tokyo = jiff::tz::TimeZone::get("Asia/Tokyo").unwrap();
    let local = tokyo.to_datetime(due);
    let expected = local.strftime("%Y-%m-%d %H:%M:%S").to_string();
    assert!(shown().contains(&expected), "{}", shown());
}

#[test]
fn cron_runs_in_its_zone_at_the_end_of_a_gap_and_once_in_a_repeated_hour() {
    let rig = Rig::new(script::obey);
    let config = [
        schedule("night", "cron = '30 2 * * *'\nprompt = 'x'"),
        schedule(
            "week",
            "cron = '0 8 13 * MON'\nprompt = 'x'\ntimezone = 'Asia/Tokyo'",
        ),
    ];
    rig.configure(&format!("[groups.main]\n{}", config.concat()));
    let next = |from, which: usize| {
        rig.json(&["tasks", "--from", from, "--next", "2"])[which]["next"].take()
    };
    assert_eq!(
        next("2027-03-27T12:00", 0),
        json!(["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"])
    );
    assert_eq!(
        next("2027-10-30T12:00", 0),
        json!(["2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"])
    );
    assert_eq!(
        next("2027-01-12T00:00:00Z", 1),
        json!(["2027-01-13T08:00:00+09:00", "2027-01-18T08:00:00+09:00"])
    );
    assert!(!rig.path("state").exists());
}

#[test]
fn a_schedule_follows_its_group_to_a_new_name() {
    let config = format!(
        "{HOME}{}",
        schedule("often", "every = '1s'\nprompt = 'tick'")
    );
    let rig = Rig::start(&config.replace("trigger", "image = 'localhost/no-such-image'\ntrigger"));
    until("a run that waits", || !history(&rig, "often").is_empty());
    rig.reconfigure(&config.replace("main", "renamed"));
    until("a run in the new group", || {
        rig.sent("home").contains(&"re: tick".into())
    });
}

#[test]
fn a_task_that_cannot_be_read_stops_no_other_and_is_named_until_it_is_cancelled() {
    let often = schedule("often", "every = '1s'\nprompt = 'tick'");
    let rig = Rig::start(HOME);
    rig.sql("INSERT INTO tasks VALUES ('task.bad', 'main', 0, '{', 0, 1, 0)");
    rig.reconfigure(&format!("{HOME}{often}"));
    rig.await_sent("home", 1);
    assert_eq!(rig.json(&["tasks"])[0]["name"], "often");
    assert!(rig.status()["stranded"].to_string().contains("task.bad"));
    rig.ok(&["tasks", "cancel", "task.bad"]);
    assert_eq!(rig.status()["stranded"], json!([]));
}

#[test]
fn a_start_with_the_clock_a_year_ahead_prunes_nothing() {
    let rig = Rig::start(HOME);
    let message =
        json!({"room": "home", "sender": "pia", "body": "hi", "files": [{"data": "eA=="}]});
    rig.post(&[message]);
    rig.await_sent("home", 1);
    rig.stop();
    // All that is stored goes a year back, which is how a clock that is a year ahead sees it.
    let year = std::time::Duration::from_secs(365 * 24 * 3600);
    for (table, column) in [
        ("inbox", "received"),
        ("turns", "started"),
        ("trusted_time", "time"),
    ] {
        rig.sql(&format!(
            "UPDATE {table} SET {column} = {column} - {}",
            year.as_millis()
        ));
    }
    let mut attachments = std::fs::read_dir(rig.path("state/groups/main/attachments")).unwrap();
    let attachment = attachments.next().unwrap().unwrap().path();
    let file = std::fs::File::open(&attachment).unwrap();
    file.set_modified(std::time::SystemTime::now() - year)
        .unwrap();
    rig.run();
    until("the pruning", || {
        rig.count("SELECT count(jumped_to) FROM trusted_time") == 1
    });
    rig.settle();
    assert_eq!(rig.count("SELECT count(*) FROM inbox, turns"), 1);
    assert!(attachment.exists());
}
