//! What is on disk: its versions, its backups, its bounds and its privacy.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use serde_json::json;

use crate::harness::*;

#[test]
fn a_database_from_a_newer_version_is_refused() {
    let rig = Rig::start("[groups.a]");
    rig.stop();
    rig.sql("PRAGMA user_version = 99");
    assert!(rig.fails(&["run"]).contains("a newer nonnaclaw wrote it"));
    assert_eq!(rig.count("PRAGMA user_version"), 99);
}

#[test]
fn a_damaged_database_is_left_as_it_is() {
    let rig = Rig::start("[groups.a]");
    rig.stop();
    rig.sql("PRAGMA wal_checkpoint(TRUNCATE)");
    let sound = fs::read(rig.path("state/nonnaclaw.db")).unwrap();
    for from in [0, 4096] {
        let mut damaged = sound.clone();
        damaged[from..].fill(b'x');
        fs::write(rig.path("state/nonnaclaw.db"), &damaged).unwrap();
        assert!(rig.fails(&["run"]).contains("damaged"), "{from}");
        assert!(fs::read(rig.path("state/nonnaclaw.db")).unwrap() == damaged);
    }
}

#[test]
fn a_daemon_starts_from_a_backup_of_a_running_one() {
    let rig = Rig::start(HOME);
    rig.say(
        "home",
        "pia",
        "run: echo kept > note; ln -s /etc/hostname link; mkfifo pipe; echo done",
    );
    rig.await_sent("home", 1);
    rig.settle();
    rig.mcp("main")
        .call("save_state", json!({"key": "k", "value": 1}))
        .unwrap();
    rig.ok(&["backup", "copy"]);
    assert!(
        rig.fails(&["backup", "copy"])
            .contains("not an empty directory")
    );
    rig.stop();
    fs::remove_dir_all(rig.path("state")).unwrap();
    fs::rename(rig.path("copy"), rig.path("state")).unwrap();
    assert!(rig.path("state/groups/main/link").is_symlink());
    rig.run();
    assert_eq!(
        rig.shell("main", "echo more >> note; cat note"),
        "kept\nmore"
    );
    assert!(
        rig.model
            .requests()
            .last()
            .unwrap()
            .body
            .to_string()
            .contains("echo kept")
    );
    assert_eq!(
        rig.mcp("main")
            .call("get_state", json!({"key": "k"}))
            .unwrap(),
        "1"
    );
    rig.settle();
    assert_eq!(rig.sent("home"), ["done"]);
}

#[test]
fn after_a_restore_what_was_answered_since_the_backup_does_not_act_again() {
    let rig = Rig::start(&format!(
        "{HOME}scopes = ['s']\n[scopes.s]\nskill = 'tools'\ntools = ['comment']"
    ));
    rig.ok(&["backup", "copy"]);
    rig.say("home", "pia", r#"call: s__comment {"body": "pay"}"#);
    rig.await_sent("home", 1);
    rig.stop();
    fs::remove_dir_all(rig.path("state")).unwrap();
    fs::rename(rig.path("copy"), rig.path("state")).unwrap();
    rig.run();
    assert!(rig.await_sent("home", 2)[1].contains("restored from a backup"));
    rig.say("home", "pia", "hello");
    assert_eq!(rig.await_sent("home", 3)[2], "re: hello");
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);

    assert_eq!(rig.json(&["queue"])[0]["state"], "set aside");
    rig.ok(&["queue", "retry", "--all"]);
    rig.await_sent("home", 4);
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 2);
}

#[test]
fn after_a_restore_a_chat_hears_of_the_reminder_that_was_held_back() {
    let rig = Rig::start(&format!(
        "assistant.alerts = 'chat:boss'\n{HOME}\n[schedules.pills]\n\
         group = 'main'\ntext = 'Pills.'\nevery = '1h'"
    ));
    rig.ok(&["backup", "copy"]);
    rig.stop();
    fs::remove_dir_all(rig.path("state")).unwrap();
    fs::rename(rig.path("copy"), rig.path("state")).unwrap();
    rig.sql("UPDATE tasks SET next = next - 7200000, start = start - 7200000");
    rig.run();
    assert!(rig.await_sent("home", 1)[0].contains("and reminders"));
    assert!(rig.await_sent("boss", 1)[0].contains("before a backup was restored"));
    rig.say("home", "pia", "/retry");
    until("the reminder", || {
        rig.sent("home").iter().any(|text| text.ends_with("Pills."))
    });
}

#[test]
fn a_message_that_cannot_be_decoded_is_set_aside_and_the_owner_is_told() {
    let rig = Rig::start(&format!("assistant.alerts = 'chat:boss'\n{HOME}"));
    rig.say("home", "pia", "one");
    rig.await_sent("home", 1);
    rig.stop();
    rig.sql("UPDATE inbox SET body = '{', handled = NULL, outcome = NULL");
    rig.run();
    rig.say("home", "pia", "two");
    assert_eq!(rig.await_sent("home", 2)[1], "re: two");
    assert!(
        rig.await_sent("boss", 1)[0].contains("A message or reminder in chat:home was set aside")
    );
    rig.ok(&["queue", "drop", "--all"]);
    assert_eq!(
        rig.await_sent("boss", 2)[1],
        "No message or reminder is set aside any more."
    );
}

#[test]
fn a_backup_is_whole_while_files_come_and_go_and_only_the_copy_is_marked() {
    let rig = Rig::start("[groups.a]");
    let churn = "while :; do mkdir -p d/e; touch d/e/{1..30} f; rm -r d f; ln -s x d; rm d; done";
    rig.shell(
        "a",
        &format!("echo kept > note; truncate -s 1G sparse; ({churn}) >/dev/null 2>&1 &"),
    );
    fs::create_dir(rig.path("copy-0")).unwrap();
    let started_at = now_ms() as i64;
    for number in 0..30 {
        let copy = format!("copy-{number}");
        rig.ok(&["backup", &copy]);
        assert_eq!(rig.read(&format!("{copy}/groups/a/note")), "kept\n");
        let sparse = fs::metadata(rig.path(&format!("{copy}/groups/a/sparse"))).unwrap();
        assert_eq!((sparse.len(), sparse.blocks()), (1 << 30, 0));
    }
    let copy = rusqlite::Connection::open(rig.path("copy-0/nonnaclaw.db")).unwrap();
    let made = copy.query_row("SELECT made FROM backup_mark", [], |row| row.get(0));
    assert!((started_at..=now_ms() as i64).contains(&made.unwrap()));
    assert!(!rig.path("copy-0/incomplete-backup").exists());
    assert!(
        !rig.database()
            .prepare("SELECT 1 FROM backup_mark")
            .is_ok_and(|mut marks| marks.exists([]).unwrap())
    );
}

#[test]
fn a_backup_that_is_killed_or_fails_leaves_none() {
    let rig = Rig::start("[groups.a]");
    rig.stop();
    for number in 0..5000 {
        rig.write(&format!("state/groups/a/{number}"), "");
    }
    let mut backup = rig.command(&["backup", "copy"]).spawn().unwrap();
    while !rig.path("copy.incomplete-backup/groups").exists() {
        assert!(backup.try_wait().unwrap().is_none(), "it ended too soon");
    }
    backup.kill().unwrap();
    backup.wait().unwrap();
    assert!(!rig.path("copy").exists());
    rig.ok(&["backup", "copy"]);
    assert_eq!(
        fs::read_dir(rig.path("copy/groups/a")).unwrap().count(),
        5000
    );
    assert!(!rig.path("copy.incomplete-backup").exists());

    rig.write("state/nonnaclaw.db", "not a database");
    assert!(
        rig.fails(&["backup", "other"])
            .contains("no backup was made")
    );
    assert!(!rig.path("other").exists() && !rig.path("other.incomplete-backup").exists());
}

/// The directory was left by a daemon of format 1 that was killed, with a reply unsent and a message
/// unanswered. Never write it anew: each later format adds a directory of its own.
#[test]
fn a_version_1_state_directory_opens_whole() {
    let rig = Rig::new(script::obey);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state-v1");
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(fixture)
            .arg(rig.path("state"))
            .status()
            .unwrap()
            .success()
    );
    rig.write(
        "chat/messages.jsonl",
        include_str!("../fixtures/state-v1.messages.jsonl"),
    );
    rig.configure(&format!("[daemon]\nretention = '100 years'\n{HOME}"));
    rig.run();
    assert_eq!(rig.await_sent("home", 2), ["re: unsent", "re: unanswered"]);
    let request = rig.model.requests().remove(0);
    assert!(
        request.body.to_string().contains("re: answered")
            && request.system().contains("Pia bakes on Sundays.")
    );
    assert_eq!(
        rig.mcp("main")
            .call("get_state", json!({"key": "oven"}))
            .unwrap(),
        r#"{"degrees":220}"#
    );
    let tasks = rig.json(&["tasks"]);
    assert_eq!(
        (&tasks[0]["when"], &tasks[0]["paused"], &tasks[0]["prompt"]),
        (&json!("cron 0 8 * * 0"), &json!(true), &json!("bake"))
    );
    assert_eq!(
        rig.status()["groups"]["club"]["chats"],
        json!(["chat:club"])
    );
    assert!(rig.audit("message").len() >= 3);
    rig.settle();
    assert_eq!(rig.sent("home").len(), 2);
}

#[test]
fn retention_prunes_every_table_and_download_and_revives_no_message() {
    let rig = Rig::start("[groups.main]\nchats = ['chat:home']");
    rig.post(&[json!({"room": "home", "sender": "pia", "body": "@Nonna first", "files": [{"data": "eA=="}]})]);
    rig.await_sent("home", 1);
    rig.post(&vec![
        json!({"room": "home", "sender": "pia", "body": "chatter"});
        100
    ]);
    rig.settle();
    rig.post(&vec![
        json!({"room": "home", "sender": "pia", "body": "chatter"});
        2100
    ]);
    until("all of them", || {
        rig.count("SELECT count(*) FROM inbox") == 2201
    });
    rig.stop();
    rig.sql("UPDATE outbox SET created = created - 3600000");
    rig.configure("[daemon]\nretention = '1ms'\n[groups.main]\nchats = ['chat:home']\n[skills.chat.inbound]\nargs = '{room: $chat, limit: 5000}'");
    rig.run();
    let downloads = || {
        fs::read_dir(rig.path("state/groups/main/attachments"))
            .unwrap()
            .count()
    };
    until("the pruning", || downloads() == 0);
    rig.settle();
    let left = ["inbox", "outbox", "audit WHERE kind = 'message'"];
    assert_eq!(
        left.map(|table| rig.count(&format!("SELECT count(*) FROM {table}"))),
        [0; 3]
    );
    assert!(rig.count("SELECT pruned_to FROM chats") > 0);
    assert_eq!(rig.sent("home").len(), 1);
}

#[test]
fn a_planted_secret_appears_nowhere_even_when_servers_and_people_repeat_it() {
    const SECRET: &str = "planted/sécret\"0123456789";
    let mut rig = Rig::new(|request| match script::asked(request).pop() {
        Some(text) if text == "quote the key" => Answer::error(
            401,
            format!("bad key {}", request.header("x-api-key").unwrap()),
        ),
        _ => script::obey(request),
    });
    rig.env.extend([
        ("PLANTED".into(), SECRET.into()),
        ("NONNACLAW_LOG".into(), "trace".into()),
    ]);
    rig.configure(&format!(
        "{HOME}scopes = ['s']\n[scopes.s]\nskill = 'tools'\ntools = ['*']\n[skills.tools]\nenv.API_SECRET.env = 'PLANTED'"
    ));
    rig.run();
    for (count, text) in ["call: s__environment", &format!("my password is {SECRET}")]
        .into_iter()
        .enumerate()
    {
        rig.say("home", "pia", text);
        assert!(
            rig.await_sent("home", count + 1)[count].contains("[redacted]"),
            "{text}"
        );
    }
    rig.ask("main", &format!("and here too: {KEY}"));
    assert!(
        rig.fails(&["chat", "-m", "quote the key"])
            .contains("[redacted]")
    );
    rig.mcp("main/s")
        .call("issues", json!({"state": SECRET}))
        .unwrap();
    rig.mcp("main/s").call("crash", json!({})).unwrap_err();
    let mut places: Vec<_> = ["status", "log", "doctor"]
        .map(|command| String::from_utf8(rig.cli(&[command]).stdout).unwrap())
        .into();
    places.extend(rig.processes().into_iter().map(|(_, command)| command));
    places.extend(
        rig.model
            .requests()
            .iter()
            .map(|request| request.body.to_string()),
    );
    places.push(podman(&["inspect", &rig.containers()[0]]));
    rig.stop();
    assert!(rig.read("state/logs/tools.log").contains("[redacted]"));
    let found = Command::new("grep")
        .args(["-rl", "0123456789"])
        .args([rig.path("state"), rig.path("daemon.log")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(found.stdout).unwrap(), "");
    assert_eq!(
        places.iter().find(|place| place.contains("0123456789")),
        None
    );
}

#[test]
fn state_files_and_sockets_are_private() {
    let rig = Rig::start(&format!(
        "{HOME}scopes = ['s']\n[scopes.s]\nskill = 'tools'\ntools = ['*']"
    ));
    rig.ask("main", "call: s__environment");
    // The global memory is shared among sandboxes, behind the state directory's own mode.
    let open = Command::new("find")
        .arg(rig.path("state"))
        .args(["-perm", "/077", "!", "-type", "l", "!", "-name", "global"])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(open.stdout).unwrap(), "");
}
