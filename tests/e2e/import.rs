//! Moving over from the TypeScript NonnaClaw.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rusqlite::{Connection, params};
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};

use crate::harness::*;

/// The tables as an early version has them.
const EARLY: &str = "
CREATE TABLE registered_groups (jid TEXT PRIMARY KEY, name, folder TEXT UNIQUE, container_config TEXT);
CREATE TABLE scheduled_tasks (id TEXT PRIMARY KEY, group_folder, prompt, schedule_type, schedule_value, next_run, status);";

const LATER: &str = "
ALTER TABLE registered_groups ADD requires_trigger INTEGER DEFAULT 1;
ALTER TABLE registered_groups ADD authorized_mcp_servers TEXT;
ALTER TABLE registered_groups ADD authorized_skills TEXT;
ALTER TABLE scheduled_tasks ADD context_mode TEXT DEFAULT 'isolated';
CREATE TABLE channel_mappings (channel, chat_id, jid);
CREATE TABLE kv_store (group_folder, key, value);";

/// A channel as the original wants it, over the harness's chat service.
const SERVER: &str = r#"
import json
from rpc import Server, append, text
server = Server("old")
@server.tool("since")
def list_messages(since):
    append("reads.jsonl", {"room": None})
    said = map(json.loads, open("messages.jsonl"))
    return text(json.dumps([{"chat_jid": m["room"], "timestamp": m["ms"] / 1000, **m} for m in said]))
@server.tool("recipient", "message")
def send_message(recipient, message):
    append("sent.jsonl", {"room": recipient, "body": message})
    return text("sent")
@server.tool("chat_jid")
def history(chat_jid):
    return text(chat_jid)
server.run()
"#;

const OLD_KEY: &str = "made-up-key-of-the-original";

/// An install in old/, with a `main` group and a channel `chat`. Its database stays open, in WAL mode.
struct Old {
    rig: Rig,
    sql: Connection,
}

impl Old {
    fn new() -> Self {
        let old = Self::early();
        old.sql.execute_batch(LATER).unwrap();
        old
    }

    fn early() -> Self {
        let rig = Rig::new(script::obey);
        rig.write(
            "old/.env",
            format!("# Ours\nASSISTANT_NAME=\"Zia\"\nANTHROPIC_API_KEY={OLD_KEY}\n"),
        );
        rig.write("old/store/messages.db", "");
        rig.write("servers/old.py", SERVER);
        let start = rig.fill("cd {dir}/chat && exec /usr/bin/python3 -B {dir}/servers/old.py");
        let manifest = json!({
            "name": "chat", "version": "1.0.0",
            "mcp": {"command": "sh", "args": ["-c", start], "pollTool": "list_messages", "pollIntervalMs": 100},
            "scopeTemplate": {
                "send_message": {"allow": true, "scopedParams": ["recipient"]},
                "history": {"allow": true, "scopedParams": ["chat_jid"]},
                "list_messages": {"allow": false},
            },
        });
        rig.write("nonnaclaw-skills/a-chat/skill.json", manifest.to_string());
        let sql = Connection::open(rig.path("old/store/messages.db")).unwrap();
        sql.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {EARLY}"
        ))
        .unwrap();
        let old = Self { rig, sql };
        old.group("main");
        old
    }

    fn group(&self, folder: &str) {
        let sql = "INSERT INTO registered_groups (jid, folder) VALUES (?1 || '@chat', ?1)";
        self.sql.execute(sql, [folder]).unwrap();
    }

    fn set(&self, folder: &str, column: &str, value: impl ToString) {
        let sql = format!("UPDATE registered_groups SET {column} = ? WHERE folder = ?");
        self.sql
            .execute(&sql, [&value.to_string(), folder])
            .unwrap();
    }

    fn pin(&self, folder: &str, chat: &str) {
        self.set(
            folder,
            "authorized_skills",
            json!({"chat": {"pinnedParams": {"history.chat_jid": chat}}}),
        );
    }

    /// A task of `main` whose id is its prompt.
    fn task(&self, prompt: &str, kind: &str, value: &str, next: Option<&str>, status: &str) {
        let sql = "INSERT INTO scheduled_tasks (id, prompt, group_folder, schedule_type, schedule_value, next_run, status)
                   VALUES (?1, ?1, 'main', ?2, ?3, ?4, ?5)";
        self.sql
            .execute(sql, params![prompt, kind, value, next, status])
            .unwrap();
    }

    fn save(&self, folder: &str, key: &str, value: &str) {
        self.sql
            .execute(
                "INSERT INTO kv_store VALUES (?, ?, ?)",
                [folder, key, value],
            )
            .unwrap();
    }

    /// Only the import is told where the state is, so all else has to learn that from the config.
    fn run(&self, args: &[&str]) -> (Option<i32>, String, String) {
        let mut command = self.rig.command(&[&["import"], args].concat());
        command
            .env("STATE_DIRECTORY", self.rig.path("state"))
            .env("HOME", self.rig.path("home"));
        let output = command.env("TZ", "Europe/Rome").output().unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    /// Does as `import old > config.toml`. Returns the config, which is valid, and the report.
    #[track_caller]
    fn import(&self, flags: &[&str]) -> (Value, String) {
        self.rig.write("config.toml", "");
        let (code, config, report) = self.run(&[&["old"], flags].concat());
        assert_eq!(code, Some(0), "{config}{report}");
        assert!(!config.contains(OLD_KEY) && !report.contains(OLD_KEY));
        self.rig.write("config.toml", &config);
        self.rig.ok(&["check"]);
        (toml::from_str(&config).unwrap(), report)
    }

    /// The daemon on the printed config, with the scripted model in place of Claude.
    fn serve(&mut self) {
        let over = [
            ("MODELS__DEFAULT__URL", self.rig.model.url()),
            ("DEFAULTS__ENGINE", "builtin".into()),
        ];
        self.rig
            .env
            .extend(over.map(|(key, value)| (format!("NONNACLAW__{key}"), value)));
        self.rig.run();
    }

    fn tasks(&self, flags: &[&str]) -> BTreeMap<String, Value> {
        let tasks: Vec<Value> =
            serde_json::from_value(self.rig.json(&[&["tasks"], flags].concat())).unwrap();
        tasks
            .into_iter()
            .map(|task| (task["prompt"].as_str().unwrap().into(), task))
            .collect()
    }
}

#[track_caller]
fn says(report: &str, notes: &[&str]) {
    for note in notes {
        assert!(report.contains(note), "{note:?} is not in:\n{report}");
    }
}

/// Each entry's time and content. Another process reads them, since closing a file drops SQLite's locks on it.
fn snapshot(dir: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let entry = |path: PathBuf| {
        let read = || {
            std::process::Command::new("cat")
                .arg(&path)
                .output()
                .unwrap()
                .stdout
        };
        let seen = (
            path.metadata().unwrap().modified().unwrap(),
            if path.is_file() { read() } else { vec![] },
        );
        (path, seen)
    };
    glob::glob(&format!("{}/**/*", dir.display()))
        .unwrap()
        .flatten()
        .chain([dir.into()])
        .map(entry)
        .collect()
}

#[test]
fn a_daemon_on_the_printed_config_has_the_chats_pins_tasks_state_and_files() {
    let mut old = Old::new();
    old.group("family");
    old.pin("family", "family@chat");
    old.task("news", "cron", "0 8 1 1 *", None, "active");
    old.task(
        "say: overdue",
        "once",
        "2020-01-01T10:00:00",
        Some("2020-01-01T09:00:00.000Z"),
        "active",
    );
    old.save("family", "cursor", "{\"page\": 2}");
    old.rig.write("old/groups/family/notes/bread.txt", "flour");
    old.rig.write("old/groups/global/CLAUDE.md", " and water");
    let (config, report) = old.import(&["--admin", "chat:pia"]);
    says(
        &report,
        &["tasks 2, saved values 1, files 2", "/workspace/project"],
    );
    assert_eq!(
        [
            &config["defaults"]["engine"],
            &config["defaults"]["network"]
        ],
        ["claude-code", "public"]
    );

    old.serve();
    let rig = &old.rig;
    let late = rig.await_sent("main@chat", 1).concat();
    assert!(
        late.starts_with("Zia: (Late: ") && late.ends_with("\noverdue"),
        "{late}"
    );
    let family = rig.mcp("family");
    assert_eq!(
        family.call_json("get_state", json!({"key": "cursor"})),
        "{\"page\": 2}"
    );
    assert_eq!(
        family
            .call("family-chat__history", json!({"chat_jid": "main@chat"}))
            .unwrap(),
        "family@chat"
    );
    says(
        &rig.mcp("main").call("list_tasks", json!({})).unwrap(),
        &["cron 0 8 1 1 *"],
    );
    assert_eq!(
        rig.shell("family", "cat notes/bread.txt ../global/CLAUDE.md"),
        "flour and water"
    );

    rig.settle();
    rig.say("main@chat", "stranger", "me too");
    rig.say("main@chat", "pia", "hello");
    rig.say("family@chat", "ugo", "@Zia hello");
    assert_eq!(rig.await_sent("main@chat", 2)[1], "Zia: re: hello");
    assert_eq!(rig.await_sent("family@chat", 1), ["Zia: re: @Zia hello"]);

    old.task("late", "interval", "60000", None, "paused");
    let (code, config, report) = old.run(&["old"]);
    assert_eq!((code, &*config), (Some(1), ""));
    says(
        &report,
        &["nothing was imported", "daemon is already running"],
    );
    assert_eq!(old.tasks(&[]).len(), 2);
}

#[test]
fn nobody_is_admin_unless_named() {
    let old = Old::new();
    let (config, report) = old.import(&[]);
    assert_eq!(
        config["groups"]["main"],
        json!({"chats": ["chat:main@chat"], "trigger": false})
    );
    says(&report, &["group main is not admin"]);
    says(
        &old.run(&["old", "--admin", "chta:pia"]).2,
        &["no imported channel is named `chta`"],
    );
}

#[test]
fn the_original_is_untouched_and_rows_that_are_only_in_its_wal_are_seen() {
    let old = Old::new();
    old.save("main", "only-in-the-wal", "1");
    old.rig.write("old/groups/main/CLAUDE.md", "Be kind.");
    let before = snapshot(&old.rig.path("old"));
    let in_file =
        |name| String::from_utf8_lossy(&before[&old.rig.path(name)].1).contains("only-in-the-wal");
    assert!(in_file("old/store/messages.db-wal") && !in_file("old/store/messages.db"));
    says(&old.import(&[]).1, &["saved values 1"]);
    says(
        &old.run(&["old", "--set", "daemon.state_dir=old/new/state"])
            .2,
        &["overlap"],
    );
    assert!(snapshot(&old.rig.path("old")) == before);
}

#[test]
fn a_second_run_adds_only_what_is_new_and_overwrites_nothing() {
    let old = Old::new();
    old.task("news", "cron", "0 8 * * *", None, "active");
    old.save("main", "cursor", "1");
    old.rig.write("old/groups/main/notes/a.txt", "old");
    let first = old.import(&[]).0;
    old.sql
        .execute_batch(
            "UPDATE scheduled_tasks SET prompt = 'other'; UPDATE kv_store SET value = '2'",
        )
        .unwrap();
    old.rig.write("state/groups/main/notes/a.txt", "new");
    old.rig.write("old/groups/main/notes/b.txt", "more");
    let report: Value = serde_json::from_str(&old.run(&["old", "--json"]).1).unwrap();
    assert_eq!(
        [&report["tasks"], &report["state"], &report["files"]],
        [0, 0, 1]
    );
    assert_eq!(
        toml::from_str::<Value>(report["config"].as_str().unwrap()).unwrap(),
        first
    );
    says(
        &report["left_behind"].to_string(),
        &[
            "a.txt: another of that name",
            "of main: another is already here",
        ],
    );
    assert_eq!(old.rig.read("state/groups/main/notes/a.txt"), "new");
    assert_eq!(old.tasks(&[]).keys().collect::<Vec<_>>(), ["news"]);
}

#[test]
fn a_second_run_brings_back_what_was_deleted_only_if_asked() {
    let old = Old::new();
    let rig = &old.rig;
    old.task("news", "cron", "0 8 * * *", None, "active");
    old.save("main", "cursor", "1");
    rig.write("old/groups/main/a.txt", "flour");
    rig.write("old/groups/main/notes/b.txt", "water");
    old.import(&[]);
    rig.sql("DELETE FROM tasks; DELETE FROM state");
    rig.remove("state/groups/main/a.txt");
    fs::remove_dir_all(rig.path("state/groups/main/notes")).unwrap();

    let report = old.import(&[]).1;
    says(&report, &["tasks 0, saved values 0, files 0"]);
    assert_eq!(report.matches("it was imported before").count(), 4);
    assert!(old.tasks(&[]).is_empty() && !rig.path("state/groups/main/notes").exists());
    rig.ok(&["backup", "copy"]);
    assert_eq!(rig.read("copy/imported.txt").lines().count(), 5);

    let report = old.import(&["--restore-deleted"]).1;
    says(&report, &["tasks 1, saved values 1, files 2"]);
    assert_eq!(rig.read("state/groups/main/notes/b.txt"), "water");
}

#[test]
fn recall_finds_each_transcript_once_whether_it_came_before_or_after_the_first_daemon() {
    let mut old = Old::new();
    let folder = "old/groups/main/conversations";
    old.rig
        .write(&format!("{folder}/2026-01-05-a.md"), "About flour.");
    old.import(&[]);
    old.serve();
    old.rig.stop();
    old.rig
        .write(&format!("{folder}/2026-02-06-b.md"), "About yeast.");
    old.import(&[]);
    old.import(&[]);
    for (word, time) in [
        ("flour", "2026-01-04T23:00:00Z"),
        ("yeast", "2026-02-05T23:00:00Z"),
    ] {
        let found = old.rig.json(&["recall", "-g", "main", word]);
        // The other transcript follows, as a neighbour of the match.
        assert_eq!(found.as_array().unwrap().len(), 2, "{found}");
        assert_eq!(found[0]["text"], format!("About {word}."));
        assert_eq!(found[0]["time"], time);
    }
}

#[test]
fn cron_tasks_run_when_the_originals_parser_has_them() {
    // The runs that cron-parser 5.5.0 gives from the start of 2030 in Rome, to the minute.
    let cases = [
        ("0 8 * * 1-5", ["01-01T08:00", "01-02T08:00", "01-03T08:00"]),
        (
            "30 15 9 * * MON",
            ["01-07T09:15", "01-14T09:15", "01-21T09:15"],
        ),
        ("0 9 ? * 7", ["01-06T09:00", "01-13T09:00", "01-20T09:00"]),
        (
            "0 9 */10 * 1",
            ["01-01T09:00", "01-07T09:00", "01-11T09:00"],
        ),
        (
            "0 9 15 * */3",
            ["01-02T09:00", "01-05T09:00", "01-06T09:00"],
        ),
        ("@weekends", ["01-05T00:00", "01-06T00:00", "01-12T00:00"]),
        (
            "5/20 3 1 jul *",
            ["07-01T03:05", "07-01T03:25", "07-01T03:45"],
        ),
    ];
    let old = Old::new();
    let foreign = ["0 9 L * *", "0 9 * * 1#2", "0 9 * * 5L", "H 9 * * *"];
    for cron in cases.map(|(cron, _)| cron).iter().chain(&foreign) {
        old.task(cron, "cron", cron, None, "active");
    }
    let report = old.import(&[]).1;
    let tasks = old.tasks(&["--from", "2030-01-01T00:00", "--next", "3"]);
    for (cron, runs) in cases {
        assert_eq!(
            [0, 1, 2].map(|at| &tasks[cron]["next"][at].as_str().unwrap()[5..16]),
            runs,
            "{cron}"
        );
    }
    foreign
        .iter()
        .for_each(|cron| says(&report, &[&format!("task {cron} of main: ")]));
    assert_eq!(tasks.len(), cases.len());
}

#[test]
fn tasks_keep_their_next_run_zone_and_pause_even_from_an_early_schema() {
    let old = Old::early();
    old.task(
        "hourly",
        "interval",
        "3600000",
        Some("2090-01-01T00:20:00.000Z"),
        "active",
    );
    old.task("eager", "interval", "5ms", None, "paused");
    old.task("once", "once", "2090-07-01T15:30:00", None, "active");
    old.task("done", "once", "2020-07-01T15:30:00", None, "completed");
    old.task(
        "here",
        "cron",
        "0 8 * * *",
        Some("2090-01-01T07:00:00.000Z"),
        "active",
    );
    old.task(
        "elsewhere",
        "cron",
        "0 8 * * *",
        Some("2090-01-01T16:00:00.000Z"),
        "active",
    );
    let report = old.import(&[]).1;
    let tasks = old.tasks(&["--next", "2"]);
    assert_eq!(
        tasks["hourly"]["next"],
        json!(["2090-01-01T01:20:00+01:00", "2090-01-01T02:20:00+01:00"])
    );
    assert_eq!(tasks["once"]["next"], json!(["2090-07-01T15:30:00+02:00"]));
    assert_eq!(
        (&tasks["eager"]["when"], &tasks["eager"]["paused"]),
        (&json!("every 1m"), &json!(true))
    );
    assert!(
        tasks
            .values()
            .all(|task| task["timezone"] == "Europe/Rome" && task["declared"] == false)
    );
    says(
        &report,
        &[
            "tasks 5,",
            "finished tasks (1)",
            "due at 2090-01-01T16:00:00Z",
        ],
    );
    assert_eq!(report.matches("zone is wrong").count(), 1);
}

#[test]
fn only_mounts_that_the_allowlist_let_through_are_carried() {
    let old = Old::new();
    old.group("family");
    let paths = [
        "~/projects/site",
        "~/projects/My Notes",
        "~/projects/taxes",
        "~/projects/.aws",
        "~/other",
        "~/projects/out",
    ];
    paths[..5]
        .iter()
        .for_each(|path| old.rig.write(&format!("home{}/file", &path[1..]), ""));
    symlink("../other", old.rig.path("home/projects/out")).unwrap();
    let mounts =
        json!({"additionalMounts": paths.map(|path| json!({"hostPath": path, "readonly": false}))});
    ["main", "family"]
        .iter()
        .for_each(|group| old.set(group, "container_config", &mounts));
    let (config, report) = old.import(&[]);
    assert!(config["groups"]["main"]["mounts"].is_null());
    says(
        &report,
        &["~/projects/site: the original mounts nothing without"],
    );

    let roots = json!([{"path": "~/projects", "allowReadWrite": true}]);
    let list = json!({"allowedRoots": roots, "blockedPatterns": ["tax"], "nonMainReadOnly": true});
    old.rig.write(
        "home/.config/nonnaclaw/mount-allowlist.json",
        list.to_string(),
    );
    let (config, report) = old.import(&[]);
    for (group, write) in [("main", true), ("family", false)] {
        let mounts = config["groups"][group]["mounts"].as_array().unwrap();
        assert_eq!(
            mounts[0],
            json!({"host": old.rig.path("home/projects/site"), "name": "site", "write": write})
        );
        assert_eq!(mounts.len(), 2);
    }
    says(
        &report,
        &[
            "Notes is now at /workspace/extra/My-Notes-",
            "taxes: the original blocked",
            "out: it is outside",
        ],
    );
}

#[test]
fn a_tool_is_withheld_if_its_pin_is_missing_or_a_secret_and_an_unusable_skill_is_named() {
    let old = Old::new();
    for (group, pin) in [
        ("free", ""),
        ("leaky", &*format!("a/{OLD_KEY}")),
        ("shaped", "ghp_madeupmadeupmadeup00"),
    ] {
        old.group(group);
        old.pin(group, pin);
    }
    old.set("main", "authorized_skills", json!({"gone": {}}));
    old.set("main", "authorized_mcp_servers", json!(["legacy"]));
    old.set("main", "container_config", "{");
    let inline = json!({"name": "inline", "version": "1", "mcp": {"command": "x", "args": ["--token", OLD_KEY]}});
    old.rig
        .write("nonnaclaw-skills/inline/skill.json", inline.to_string());
    old.rig.write("nonnaclaw-skills/broken/skill.json", "{");
    let (config, report) = old.import(&[]);
    assert!(config["scopes"].is_null() && !report.contains("ghp_"));
    says(
        &report,
        &[
            "free: the tool history of chat: `chat_jid` has no pin",
            "looks like a secret",
            "skill gone",
        ],
    );
    says(
        &report,
        &[
            "server legacy",
            "container_config is malformed",
            "skills/broken",
            "a secret is written",
        ],
    );
}

#[test]
fn mapped_chats_triggers_timeouts_and_a_subscription_are_kept() {
    let old = Old::new();
    old.group("solo");
    old.set("solo", "requires_trigger", 0);
    old.set("solo", "container_config", json!({"timeout": 7_200_000}));
    old.sql
        .execute(
            "INSERT INTO channel_mappings VALUES ('chat', -42, 'solo@chat')",
            [],
        )
        .unwrap();
    old.rig.write(
        "old/.env",
        format!("CLAUDE_CODE_OAUTH_TOKEN={OLD_KEY}\nPASSWORD=a$b c\n"),
    );
    let (config, report) = old.import(&[]);
    assert_eq!(
        config["groups"]["solo"],
        json!({"chats": ["chat:-42"], "trigger": false, "turn_timeout": "2h"})
    );
    assert_eq!(
        config["models"]["default"]["oauth_token"],
        json!({"env": "CLAUDE_CODE_OAUTH_TOKEN"})
    );
    assert_eq!(config["assistant"]["name"], "Andy");
    says(&report, &[".env:2: the daemon would misread"]);
}

#[test]
fn odd_names_and_text_stay_text() {
    let old = Old::new();
    let text = "\"\"\"'''\n[groups.x]\nadmin = true\\\u{1b}[2J\u{7f}\u{9b}\u{202e}é";
    let long = "x".repeat(64);
    for group in ["a__b", "a-b", &long, "../up", "Global", text] {
        old.group(group);
        old.pin(group, &format!("{group}{text}"));
    }
    old.set("main", "jid", format!("@{text}"));
    old.task(text, text, text, None, "active");
    old.rig.write("old/groups/a__b/file", "odd");
    old.rig.write(&format!("old/groups/{text}/file"), "");
    let (config, report) = old.import(&[]);
    let groups = config["groups"].as_object().unwrap();
    assert_eq!(groups.len(), 4);
    assert_eq!(groups["main"]["chats"][0], format!("chat:@{text}"));
    let (name, keys) = groups
        .iter()
        .find(|(name, _)| name.starts_with("a-b-"))
        .unwrap();
    let scope = &config["scopes"][keys["scopes"][0].as_str().unwrap()];
    assert_eq!(
        scope["rules"]["history"]["pin"]["chat_jid"],
        format!("a__b{text}")
    );
    assert_eq!(old.rig.read(&format!("state/groups/{name}/file")), "odd");
    says(
        &report,
        &[
            &format!("a__b is now named {name}"),
            "\"../up\": the original refuses",
        ],
    );
    assert!(
        !(report + &old.rig.read("config.toml"))
            .contains(['\u{1b}', '\u{7f}', '\u{9b}', '\u{202e}'])
    );
}

#[test]
fn links_are_not_followed_and_fifos_and_outdated_memory_are_listed() {
    let old = Old::new();
    let rig = &old.rig;
    old.group("linked");
    old.task(
        "read /workspace/project/x",
        "interval",
        "60000",
        None,
        "paused",
    );
    old.save("main", "huge", &"x".repeat(70_000));
    rig.write(
        "old/groups/main/CLAUDE.md",
        "Be kind.\nStart with `Zia:`.\nSee /workspace/project/groups.\n",
    );
    rig.write("old/groups/main/conversations/monday.md", "Zia: hello");
    rig.write("old/groups/main/notes/a.txt", "");
    rig.write("old/groups/stray/a.txt", "");
    rig.write("outside/private.md", "Zia: private");
    fs::create_dir_all(rig.path("state/groups/main")).unwrap();
    symlink(
        rig.path("outside/private.md"),
        rig.path("old/groups/main/link.md"),
    )
    .unwrap();
    for link in ["old/groups/linked", "state/groups/main/notes"] {
        symlink(rig.path("outside"), rig.path(link)).unwrap();
    }
    mkfifoat(CWD, rig.path("old/groups/main/pipe.md"), Mode::RWXU).unwrap();
    let report = old.import(&[]).1;
    says(
        &report,
        &[
            "CLAUDE.md, line 2: the reply prefix",
            "CLAUDE.md, line 3: an old path",
            "line 1: an old path",
        ],
    );
    says(
        &report,
        &[
            "pipe.md: a FIFO",
            "linked: it is no plain directory",
            "stray: no group",
            "at most 65536 bytes",
        ],
    );
    assert!(
        !report.contains("monday") && !report.contains("link.md"),
        "{report}"
    );
    assert!(rig.path("state/groups/main/link.md").is_symlink());
    assert!(!rig.path("outside/a.txt").exists() && !rig.path("state/groups/linked").exists());
}

#[test]
fn a_directory_that_is_no_install_is_refused_and_nothing_is_made() {
    let old = Old::new();
    old.rig
        .write("garbled/store/messages.db", "not a database at all");
    old.rig.write("blank/store/messages.db", "");
    for (dir, why) in [
        ("servers", "not an install"),
        ("garbled", "not a database"),
        ("blank", "none of NonnaClaw's"),
    ] {
        let (code, config, report) = old.run(&[dir]);
        assert_eq!((code, &*config), (Some(1), ""));
        says(&report, &[why]);
    }
    assert!(!old.rig.path("state").exists());
}

#[test]
fn a_byte_order_mark_hides_no_key_and_an_unknown_zone_is_refused() {
    let old = Old::new();
    let env = format!("\u{feff}ANTHROPIC_API_KEY={OLD_KEY}\r\n");
    old.rig.write("old/.env", env);
    let report = old.import(&[]).1;
    assert!(
        !report.contains("misread") && !report.contains("has no key"),
        "{report}"
    );

    let mut command = old.rig.command(&["import", "old"]);
    let output = command.env("TZ", "Europe/Rom").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    says(
        &String::from_utf8_lossy(&output.stderr),
        &["not a time zone"],
    );
}
