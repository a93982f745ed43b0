//! The host's own tools, and who may use them on whom.

use serde_json::{Value, json};

use crate::harness::*;

const GROUPS: &str = r#"
[defaults]
trigger = false
[groups.boss]
admin = true
chats = ["chat:boss"]
senders = ["chat:pia"]
[groups.a]
chats = ["chat:a"]
[groups.b]
chats = ["chat:b"]
[schedules.declared]
group = "a"
cron = "@yearly"
prompt = "hello"
"#;

type Call = fn(&Rig, &str, &str, Value) -> Result<String, String>;

fn by_mcp(rig: &Rig, group: &str, tool: &str, arguments: Value) -> Result<String, String> {
    rig.mcp(group).call(tool, arguments)
}

fn by_file(rig: &Rig, group: &str, tool: &str, arguments: Value) -> Result<String, String> {
    let request = json!({"tool": tool, "arguments": arguments});
    let script = format!(
        "cd /workspace/ipc; echo '{request}' > draft; mv draft requests/r.json
         until test -e results/r.json; do sleep 0.02; done; cat results/r.json; rm results/r.json"
    );
    let printed = rig.shell(group, &script);
    let result: Value = serde_json::from_str(&printed).expect(&printed);
    let text = result["content"][0]["text"].as_str().unwrap().into();
    if result["isError"] == true {
        Err(text)
    } else {
        Ok(text)
    }
}

/// What `caller` may do to the group `a`.
fn row_of_the_matrix(call: Call, caller: &str, allowed: bool) {
    let rig = Rig::start(GROUPS);
    let call = |tool, arguments| call(&rig, caller, tool, arguments);
    let task = json!({"prompt": "x", "every": "1h"});
    let name = rig.mcp("a").call_json("schedule_task", task)["name"].take();
    let paused = || {
        rig.json(&["tasks"])
            .as_array()
            .unwrap()
            .iter()
            .find(|task| task["name"] == name)
            .map(|task| task["paused"] == true)
    };

    assert_eq!(
        call("send_message", json!({"text": "by chat", "chat": "chat:a"})).is_ok(),
        allowed
    );
    assert_eq!(
        call("send_message", json!({"text": "by group", "group": "a"})).is_ok(),
        allowed
    );
    assert_eq!(rig.sent("a").len(), if allowed { 2 } else { 0 });
    assert_eq!(
        call(
            "schedule_task",
            json!({"prompt": "x", "cron": "@daily", "group": "a"})
        )
        .is_ok(),
        allowed
    );
    assert_eq!(
        call(
            "schedule_task",
            json!({"prompt": "x", "cron": "@daily", "chat": "chat:a"})
        )
        .is_ok(),
        allowed
    );
    assert_eq!(
        rig.json(&["tasks", "-g", "a"]).as_array().unwrap().len(),
        if allowed { 4 } else { 2 }
    );
    assert_eq!(
        call("list_tasks", json!({}))
            .unwrap()
            .contains(name.as_str().unwrap()),
        allowed
    );
    assert_eq!(
        (call("pause_task", json!({"name": name})).is_ok(), paused()),
        (allowed, Some(allowed))
    );
    assert_eq!(
        (call("resume_task", json!({"name": name})).is_ok(), paused()),
        (allowed, Some(false))
    );
    assert_eq!(
        (
            call("cancel_task", json!({"name": name})).is_ok(),
            paused().is_none()
        ),
        (allowed, allowed)
    );

    // These are the same for all: nobody changes a declared schedule, and state is each group's own.
    for tool in ["pause_task", "cancel_task"] {
        assert!(call(tool, json!({"name": "declared"})).is_err());
    }
    assert!(
        call(
            "send_message",
            json!({"text": "x", "chat": "chat:undeclared"})
        )
        .is_err()
    );
    rig.mcp("a")
        .call("save_state", json!({"key": "k", "value": {"n": 1}}))
        .unwrap();
    assert_eq!(
        call("get_state", json!({"key": "k"})).ok(),
        (caller == "a").then(|| r#"{"n":1}"#.into())
    );
    assert_eq!(
        call("delete_state", json!({"key": "k"})).is_ok(),
        caller == "a"
    );
    assert_eq!(call("list_chats", json!({})).is_ok(), caller == "boss");
    assert_eq!(
        call("register_group", json!({"name": "new", "chat": "chat:new"})).is_ok(),
        caller == "boss"
    );
}

#[test]
fn a_group_reaches_its_own_by_mcp() {
    row_of_the_matrix(by_mcp, "a", true);
}

#[test]
fn a_group_reaches_its_own_by_file() {
    row_of_the_matrix(by_file, "a", true);
}

#[test]
fn a_group_reaches_no_other_by_mcp() {
    row_of_the_matrix(by_mcp, "b", false);
}

#[test]
fn a_group_reaches_no_other_by_file() {
    row_of_the_matrix(by_file, "b", false);
}

#[test]
fn an_admin_reaches_any_group_by_mcp() {
    row_of_the_matrix(by_mcp, "boss", true);
}

#[test]
fn an_admin_reaches_any_group_by_file() {
    row_of_the_matrix(by_file, "boss", true);
}

#[test]
fn tasks_and_state_have_limits_with_clear_refusals() {
    let rig = Rig::start("[groups.a]");
    let mcp = rig.mcp("a");
    let refusal = |tool, arguments| mcp.call(tool, arguments).unwrap_err();
    assert!(
        refusal("schedule_task", json!({"prompt": "x", "every": "5s"})).contains("once a minute")
    );
    assert!(
        refusal(
            "schedule_task",
            json!({"prompt": "x", "every": "18446744073709551615s 1000ms"})
        )
        .contains("100 years")
    );
    assert!(
        refusal(
            "schedule_task",
            json!({"prompt": "x", "at": "2001-01-01T00:00"})
        )
        .contains("has passed")
    );
    assert!(
        refusal(
            "schedule_task",
            json!({"prompt": "x", "cron": "61 * * * *"})
        )
        .contains("crontab")
    );
    assert!(
        refusal("schedule_task", json!({"prompt": "x", "when": "soon"}))
            .contains("unknown field `when`")
    );
    assert!(
        refusal(
            "save_state",
            json!({"key": "k", "value": "x".repeat(70_000)})
        )
        .contains("at most")
    );
    (0..100).for_each(|_| {
        drop(
            mcp.call("schedule_task", json!({"prompt": "x", "every": "1h"}))
                .unwrap(),
        )
    });
    assert!(
        refusal("schedule_task", json!({"prompt": "x", "every": "1h"}))
            .contains("at most 100 tasks")
    );
}

#[test]
fn send_message_tells_the_real_outcome() {
    let rig = Rig::start(HOME);
    assert_eq!(
        rig.mcp("main")
            .call("send_message", json!({"text": "one<internal>x</internal>"}))
            .unwrap(),
        "Sent."
    );
    rig.write("chat/fail", "");
    assert!(
        rig.mcp("main")
            .call("send_message", json!({"text": "two"}))
            .unwrap()
            .contains("the service is down")
    );
    rig.remove("chat/fail");
    assert_eq!(rig.await_sent("home", 2), ["one", "two"]);
}

#[test]
fn send_file_sends_a_copy_and_only_from_the_groups_own_workspace() {
    let rig = Rig::start(&format!(
        "{HOME}[skills.chat.outbound.file]\ntool = 'post'\nargs = '{{room: $chat, body: $text, path: $path}}'"
    ));
    let config = rig.fill("{dir}/config.toml");
    rig.shell(
        "main",
        &format!("echo menu > menu.txt; ln -s {config} out; ln -s ../../nonnaclaw.db up; mkfifo pipe; truncate -s 1G huge"),
    );
    let send = |path: &str| {
        rig.mcp("main")
            .call("send_file", json!({"path": path, "caption": "here"}))
    };
    for path in [
        "out",
        "up",
        "pipe",
        "huge",
        ".",
        "../../nonnaclaw.db",
        &config,
        "/workspace/global/CLAUDE.md",
    ] {
        assert!(send(path).unwrap_err().contains("refused"), "{path}");
    }
    send("/workspace/group/menu.txt").unwrap();
    let sent = rig.lines("chat/sent.jsonl");
    assert_eq!(
        (sent.len(), &sent[0]["content"], &sent[0]["body"]),
        (1, &json!("menu\n"), &json!("here"))
    );
    let copy = std::path::Path::new(sent[0]["path"].as_str().unwrap());
    assert!(copy.starts_with(rig.path("state/skills/chat/outgoing")));
    until("the copy to be removed", || !copy.exists());
}

#[test]
fn an_admin_registers_a_group_that_takes_only_the_registration_settings() {
    let rig = Rig::start(&format!(
        "{GROUPS}[registration]\ntrigger = '@Chef'\n[groups.off]\nenable = false"
    ));
    let register = |arguments| rig.mcp("boss").call("register_group", arguments);
    rig.write("state/groups/old/CLAUDE.md", "someone's memory");
    for (name, chat) in [
        ("a", "chat:new"),
        ("off", "chat:new"),
        ("old", "chat:new"),
        ("new", "chat:a"),
        ("new", "tools:x"),
        ("../x", "chat:new"),
    ] {
        assert!(
            register(json!({"name": name, "chat": chat})).is_err(),
            "{name} {chat}"
        );
    }
    assert!(register(json!({"name": "new", "chat": "chat:new", "admin": true})).is_err());
    let config = rig.read("test.toml");
    register(json!({"name": "new", "chat": "chat:new"})).unwrap();
    assert_eq!(rig.read("test.toml"), config);
    assert!(
        rig.ok(&["config", "show"])
            .contains("# Registered from a chat")
    );

    rig.stop();
    rig.run();
    rig.say("new", "ugo", "not for the assistant");
    rig.say("new", "ugo", "@chef hello");
    assert_eq!(rig.await_sent("new", 1), ["re: @chef hello"]);
    assert!(!rig.mcp("new").tools().contains(&"register_group".into()));

    assert!(
        rig.fails(&["unregister", "a"])
            .contains("not a registered group")
    );
    rig.ok(&["unregister", "new"]);
    assert!(rig.status()["groups"]["new"].is_null() && rig.path("state/groups/new").exists());
    assert!(
        register(json!({"name": "new", "chat": "chat:other"}))
            .unwrap_err()
            .contains("left data")
    );
}
