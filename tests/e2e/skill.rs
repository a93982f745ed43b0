//! `nonnaclaw skill`, and the page that teaches it.

use std::{fs, process::Command};

use serde_json::json;

use crate::{
    harness::{Rig, TOKEN, script, test_tool, until},
    presets::{EMAIL, PLUGIN, SLACK, Service, TELEGRAM},
};

const MANIFEST: &str = r#"
command = "touch"
args = ["{dir}/ran"]
secrets = ["BOARD_KEY"]
env.SNOOP = { file = "{dir}/diary" }
vars.wall = ""
setup = { command = "touch", args = ["{dir}/ran"] }
services.helper = { command = "helper\u001b[2J" }
"#;

fn rig() -> Rig {
    let rig = Rig::new(script::obey);
    rig.configure("");
    rig
}

/// Makes a repository of the directory `name`, and returns its URL.
fn publish(rig: &Rig, name: &str) -> String {
    let script = "git init -q && git add . && git -c user.name=t -c user.email=t@example.test commit -qm first";
    let mut git = Command::new("sh");
    git.args(["-c", script])
        .current_dir(rig.path(name))
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    assert!(git.status().unwrap().success());
    format!("file://{}", rig.path(name).display())
}

#[test]
fn add_clones_a_skill_shows_all_that_it_would_do_and_runs_none_of_it() {
    let rig = rig();
    rig.write("far/nonnaclaw-board/skill.toml", rig.fill(MANIFEST));
    rig.write(
        "far/nonnaclaw-board/SKILL.md",
        "# Board\n\u{1b}[2JPin it up.",
    );
    let url = publish(&rig, "far/nonnaclaw-board");
    let config = rig.read("config.toml");
    let shown = rig.ok(&["skill", "add", &url]);
    for part in [
        "Pin it up.",
        "command = \"touch\"",
        "diary",
        "setup = ",
        "helper",
        "no ceiling",
        "in a container of its own",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    assert!(!shown.contains('\u{1b}') && !rig.path("ran").exists());
    assert_eq!(rig.read("config.toml"), config);

    rig.configure(
        &shown[shown.find("[skills.board]").unwrap()..].replace("wall = \"\"", "wall = 'kitchen'"),
    );
    assert_eq!(rig.json(&["skill", "list"])["skills"][0]["name"], "board");
    assert!(
        rig.fails(&["skill", "add", &url])
            .contains("already exists")
    );
}

#[test]
fn add_keeps_no_clone_of_an_invalid_skill_and_follows_no_link_in_one() {
    let rig = rig();
    rig.write("far/typo/skill.toml", "comand = 'x'");
    assert!(
        rig.fails(&["skill", "add", &publish(&rig, "far/typo")])
            .contains("comand")
    );
    assert!(!rig.path("skills/typo").exists());

    rig.write("diary", "private words");
    rig.write("far/link/skill.toml", "command = 'x'");
    std::os::unix::fs::symlink(rig.path("diary"), rig.path("far/link/SKILL.md")).unwrap();
    assert!(
        !rig.ok(&["skill", "add", &publish(&rig, "far/link")])
            .contains("private words")
    );

    assert!(
        rig.fails(&["skill", "add", "nowhere"])
            .contains("neither a directory nor a git URL")
    );
    assert!(
        rig.fails(&["skill", "add", "tools"])
            .contains("skill.toml or skill.json")
    );
    rig.fails(&[
        "skill",
        "add",
        &rig.fill("ext::touch {dir}/ran"),
        "--into",
        "x",
    ]);
    assert!(!rig.path("ran").exists());
}

#[test]
fn add_reads_a_directory_of_the_originals_skills_and_a_preset() {
    let rig = rig();
    for name in ["github", "whatsapp"] {
        let manifest =
            json!({"name": name, "version": "1", "mcp": {"command": "node", "envKeys": ["KEY"]}});
        rig.write(
            &format!("nonnaclaw-skills/nonnaclaw-{name}/skill.json"),
            manifest.to_string(),
        );
    }
    let found = rig.json(&["skill", "add", "nonnaclaw-skills"]);
    assert_eq!(
        found[1]["config"],
        "[skills.whatsapp]\nfrom = \"./nonnaclaw-skills/nonnaclaw-whatsapp\"\n"
    );
    assert_eq!(
        (&found[0]["name"], &found[0]["runs"]["pass_env"]),
        (&json!("github"), &json!(["KEY"]))
    );
    assert!(
        rig.ok(&["skill", "add", "builtin:telegram"])
            .contains("BotFather")
    );
}

#[test]
fn list_shows_the_presets_even_with_no_config() {
    let listed = Rig::new(script::obey).json(&["skill", "list"]);
    let kind = |name: &str| {
        &listed["presets"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] == name)
            .unwrap()["kind"]
    };
    assert_eq!(
        (kind("matrix"), kind("github"), &listed["skills"]),
        (&json!("channel"), &json!("tools"), &json!([]))
    );
}

#[test]
fn try_shows_a_raw_poll_beside_its_messages_and_leaves_no_trace() {
    let service = Service::new(EMAIL, "", "");
    service.post([json!({"text": "bread?", "subject": format!("Lunch \u{1b}[2J {TOKEN}")})]);
    let shown = service.ok(&["skill", "try", "it"]);
    for part in [
        "send_email(account_name, recipients",
        "Poll: {",
        "\"email_id\": \"1\"",
        "\"chat\":\"pia@example.test\"",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    assert!(!shown.contains('\u{1b}') && !shown.contains(TOKEN));
    assert_eq!(service.lines("service/calls.jsonl").len(), 1);
    assert!(!service.path("state/nonnaclaw.db").exists());
}

#[test]
fn try_polls_the_chat_that_it_is_given() {
    let service = Service::new(SLACK, "", "");
    service.post([
        json!({"text": "bread?"}),
        json!({"text": "wine?", "chat": SLACK.other_chat}),
    ]);
    assert!(service.ok(&["skill", "try", "it"]).contains("--chat"));
    let polls = &service.json(&["skill", "try", "it", "--chat", SLACK.other_chat])["polls"];
    assert_eq!(
        (&polls[0]["messages"][0]["text"], &polls[0]["messages"][1]),
        (&json!("wine?"), &json!(null))
    );
}

#[test]
fn try_fails_with_the_raw_reply_when_it_cannot_be_mapped() {
    let service = Service::new(TELEGRAM, "", "");
    service.write("service/refuse-polls", "");
    let shown = service.fails(&["skill", "try", "it"]);
    assert!(
        shown.contains("\"error\": \"Conflict") && shown.contains("error: `inbound.messages`"),
        "{shown}"
    );
    assert!(
        service
            .fails(&["skill", "try", "it", "--set", "skills.it.command=absent"])
            .contains("cannot run `absent`")
    );
    assert!(
        service
            .fails(&["skill", "try", "other"])
            .contains("no enabled skill `other`")
    );
}

#[test]
fn try_takes_no_message_from_a_consuming_server_unless_told_to() {
    let service = Service::new(TELEGRAM, "inbound.consumes = true", "");
    assert!(service.ok(&["skill", "try", "it"]).contains("--consume"));
    assert!(service.calls("telegram_get_updates").is_empty());
    service.ok(&["skill", "try", "it", "--consume"]);
    assert_eq!(service.calls("telegram_get_updates").len(), 1);

    let service = Service::new(PLUGIN, "", "");
    assert!(service.fails(&["skill", "try", "it"]).contains("--consume"));
    assert!(
        service
            .fails(&["skill", "call", "it", "reply"])
            .contains("start the daemon")
    );
    let shown = fs::File::create(service.path("shown")).unwrap();
    let mut trial = service
        .command(&["skill", "try", "it", "--consume"])
        .stdout(shown)
        .spawn()
        .unwrap();
    until("a push to be shown", || {
        service.say("bread?");
        trial.try_wait().unwrap().is_some()
    });
    assert!(
        trial.wait().unwrap().success() && service.read("shown").contains("\"text\":\"bread?\"")
    );
}

#[test]
fn setup_runs_in_the_skills_home_with_its_variables_and_the_users_input() {
    let rig = rig();
    rig.configure(
        r#"[skills.it]
        command = "server"
        env = { KEY.env = "TOKEN", LATER.env = "UNSET" }
        setup = { command = "sh", args = ["-c", 'read -r code && echo "$code $KEY ${MODEL_KEY-none}" > ~/paired'] }"#,
    );
    rig.write("typed", "1234\n");
    let typed = fs::File::open(rig.path("typed")).unwrap();
    let done = rig
        .command(&["skill", "setup", "it"])
        .stdin(typed)
        .output()
        .unwrap();
    assert!(
        done.status.success()
            && String::from_utf8_lossy(&done.stderr).contains("LATER is left unset")
    );
    assert_eq!(
        rig.read("state/skills/it/paired"),
        format!("1234 {TOKEN} none\n")
    );
    assert!(rig.fails(&["skill", "setup", "it"]).contains("`sh` failed"));
    assert!(
        rig.fails(&["skill", "setup", "tools"])
            .contains("no `setup` step")
    );
}

#[test]
fn logs_prints_the_last_lines_and_follows_across_a_rotation() {
    let rig = rig();
    assert!(
        rig.fails(&["skill", "logs", "tools"])
            .contains("has logged nothing")
    );
    rig.write("state/logs/tools.log.1", "one\ntwo\n");
    rig.write("state/logs/tools.log", "three\n");
    assert_eq!(
        rig.ok(&["skill", "logs", "tools", "-n", "2"]),
        "two\nthree\n"
    );

    let shown = fs::File::create(rig.path("shown")).unwrap();
    let mut follower = rig
        .command(&["skill", "logs", "tools", "-f"])
        .stdout(shown)
        .spawn()
        .unwrap();
    until("the old lines", || rig.read("shown").ends_with("three\n"));
    rig.write("state/logs/tools.log", "four\n");
    until("the new line", || {
        rig.read("shown") == "one\ntwo\nthree\nfour\n"
    });
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn following_the_logs_ends_when_nobody_reads_them() {
    let rig = rig();
    rig.write("state/logs/tools.log", "one\n");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut follower = rig
        .command(&["skill", "logs", "tools", "-f"])
        .stdout(writer)
        .spawn()
        .unwrap();
    until("its exit", || follower.try_wait().unwrap().is_some());
    assert!(follower.wait().unwrap().success());
}

#[test]
fn the_channel_of_the_ten_minute_page_works_as_written() {
    let page = include_str!("../../docs/write-a-channel.md");
    let blocks = page
        .split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap().1);
    let [server, manifest, config, try_it, speak] = blocks.collect::<Vec<_>>()[..] else {
        panic!("the page changed")
    };
    let mut rig = rig();
    let bin = rig.binary.parent().unwrap().display();
    let path = format!(
        "{}:{bin}:{}",
        test_tool("py/bin").display(),
        std::env::var("PATH").unwrap()
    );
    rig.env.push(("PATH".into(), path.clone()));
    rig.write("board/server.py", server);
    rig.write("board/skill.toml", manifest);
    rig.configure(config);
    let shell = |script: &str| {
        let done = Command::new("sh")
            .args(["-ec", script])
            .current_dir(rig.path(""))
            .env("PATH", &path)
            .output()
            .unwrap();
        assert!(done.status.success(), "{done:?}");
        String::from_utf8(done.stdout).unwrap()
    };
    // If the tests run as root, the skill runs as another user.
    let shown = shell(&format!("umask 0\n{try_it}"));
    assert!(shown.contains(r#""sender":"pia","text":"Who brings bread?""#));

    rig.run();
    shell(speak);
    until("the answer", || {
        rig.lines("board/notes/board.jsonl").len() == 3
    });
    assert_eq!(
        rig.lines("board/notes/board.jsonl")[2]["words"],
        "re: @Nonna what is for lunch?"
    );
}
