//! The commands that ask real servers or the daemon.

use serde_json::{Value, json};

use crate::harness::{HOME, KEY, Rig, script::obey};

const SCOPE: &str =
    "[scopes.site]\nskill = 'tools'\ntools = ['issues', 'comment']\npin.repo = 'site'\n";

fn rig(config: &str) -> Rig {
    let rig = Rig::new(obey);
    rig.configure(&format!("{SCOPE}{HOME}scopes = ['site']\n{config}"));
    rig
}

#[test]
fn check_live_passes_a_config_that_fits_its_servers_and_calls_no_tool() {
    let rig = rig("");
    assert!(rig.ok(&["check", "--live"]).contains("is valid"));
    assert_eq!(
        ["tools/calls.jsonl", "chat/reads.jsonl", "chat/sent.jsonl"].map(|log| rig.read(log)),
        ["", "", ""]
    );
}

#[test]
fn check_live_finds_what_only_the_servers_know_each_at_its_line() {
    let rig = rig(
        "mounts = [{ host = '{dir}' }]\n[skills.chat.outbound]\ntool = 'psot'\n[scopes.site.rules.issues]\npin.onwer = 'a'",
    );
    rig.ok(&["check"]);
    let output = rig.fails(&["check", "--live"]);
    for part in [
        "test.toml:9:10: error: groups.main.mounts",
        "test.toml:11:8: error: skills.chat.outbound.tool",
        "`onwer`",
    ] {
        assert!(output.contains(part), "no {part:?} in:\n{output}");
    }
}

#[test]
fn a_server_that_dies_fails_check_live_and_lock_without_showing_its_secret() {
    let rig = rig(
        "[skills.tools]\ncommand = 'sh'\nargs = ['-c', 'echo refused $K >&2; exit 1']\nenv.K = { env = 'MODEL_KEY' }",
    );
    for command in [
        &["check", "--live"][..],
        &["check", "--live", "--json"],
        &["lock"],
    ] {
        let output = rig.fails(command);
        assert!(
            output.contains("refused") && !output.contains(KEY),
            "{output}"
        );
    }
    assert!(!rig.path("nonnaclaw.lock").exists());
}

#[test]
fn a_tool_that_differs_from_the_lock_is_withheld_until_it_is_locked_again() {
    let rig = rig("");
    assert_eq!(
        rig.json(&["lock"])["changes"],
        json!(["tools:comment is added", "tools:issues is added"])
    );
    let locked = rig.read("nonnaclaw.lock");
    let mut lock: Value = serde_json::from_str(&locked).unwrap();
    assert!(
        lock["bridges"]["tools"]["issues"]["schema"]["properties"]["owner"].is_object(),
        "{lock}"
    );
    lock["bridges"]["tools"]["issues"]["description"] = "as it once was".into();
    rig.write("nonnaclaw.lock", lock.to_string());
    assert!(
        rig.fails(&["check", "--live"])
            .contains("`issues` is withheld")
    );

    rig.run();
    let withheld = |status: &Value| status.to_string().contains("changed since it was locked");
    rig.await_status("the tool to be withheld", withheld);
    assert_eq!(
        rig.json(&["lock"])["changes"],
        json!(["tools:issues is changed"])
    );
    assert_eq!(rig.read("nonnaclaw.lock"), locked);
    rig.await_status("the tool to be back", |status| !withheld(status));
}

#[test]
fn plan_with_one_file_compares_it_with_what_the_daemon_runs() {
    let rig = rig("");
    assert!(
        rig.fails(&["plan", "config.toml"])
            .contains("no daemon is running")
    );
    rig.run();
    assert_eq!(rig.ok(&["plan", "config.toml"]), "No changes.\n");

    rig.write("next/config.toml", rig.read("config.toml"));
    rig.write(
        "next/test.toml",
        rig.read("test.toml") + "network = 'public'",
    );
    // What is on disk is not what runs.
    rig.write("test.toml", "broken");
    let planned = rig.json(&["plan", "next/config.toml"]);
    assert_eq!(
        planned["access"],
        json!([{"group": "main", "gains": ["reaches the public web"], "loses": []}])
    );
    assert_eq!(
        planned["keys"],
        json!(["groups.main.network: unset -> \"public\""])
    );

    let elsewhere = rig
        .command(&["plan", "config.toml"])
        .current_dir(rig.path("next"))
        .args(["-c", "../config.toml"])
        .output();
    assert!(
        String::from_utf8(elsewhere.unwrap().stdout)
            .unwrap()
            .contains("+ gains: reaches the public web")
    );
}
