//! `skill add` for packages, `skill call`, `skill try --send`, and servers that a sandbox lacks.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use serde_json::json;

use crate::harness::{HOME, Rig, TOKEN, podman, script, signal, until};

/// Serves an npm registry under /npm and a Python index under /simple, each with one package.
fn start_registry() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                "/npm/@acme%2fnotes-mcp" => (200, r#"{"dist-tags": {"latest": "1.4.2"}}"#),
                "/simple/mcp-server-time/" => {
                    (200, r#"<a href="a">mcp_server_time-0.6.tar.gz</a>"#)
                }
                _ => (404, ""),
            };
            write!(stream, "HTTP/1.0 {status} \r\n\r\n{body}").unwrap();
        }
    });
    url
}

#[test]
fn add_finds_the_newest_version_and_prints_config_that_passes_check() {
    let mut rig = Rig::new(script::obey);
    let registry = start_registry();
    rig.env.extend([
        ("NPM_CONFIG_REGISTRY".into(), format!("{registry}/npm")),
        ("PIP_INDEX_URL".into(), format!("{registry}/simple/")),
    ]);
    rig.configure("[groups.main]");
    let json = json!({"mcpServers": {
        "tools": {"command": "uvx", "args": ["mcp_server_time"], "env": {"API_KEY": TOKEN}},
        "far": {"url": "https://far.test/mcp"},
    }});
    rig.write("readme.json", json.to_string());
    let from_file = rig.ok(&["skill", "add", "readme.json"]);
    assert_eq!(rig.ok(&["skill", "add", &json.to_string()]), from_file);
    let file = std::fs::File::open(rig.path("readme.json")).unwrap();
    let piped = rig.command(&["skill", "add", "-"]).stdin(file).output();
    assert_eq!(piped.unwrap().stdout, from_file.as_bytes());

    let config = from_file + &rig.ok(&["skill", "add", "npm:@acme/notes-mcp"]);
    for part in [
        "[skills.tools-2]\npackage = \"pypi:mcp_server_time==0.6\"",
        "[skills.notes]\npackage = \"npm:@acme/notes-mcp@1.4.2\"",
        "[scopes.far]",
    ] {
        assert!(config.contains(part) && !config.contains(TOKEN), "{config}");
    }
    assert!(
        rig.ok(&["skill", "add", "pypi:unlisted==2.0"])
            .contains("unlisted==2.0")
    );
    for (source, cause) in [
        ("npm:unlisted", "has no such package"),
        ("npm:@acme/notes-mcp@^1", "the newest is 1.4.2"),
        ("pypi:../x", "not the name of a package"),
    ] {
        let error = rig.fails(&["skill", "add", source]);
        assert!(error.contains(cause), "{error}");
    }
    rig.configure(&config);
    rig.ok(&["check"]);
}

#[test]
fn call_uses_the_daemons_server_if_it_runs_one_and_is_always_logged_and_redacted() {
    let rig = Rig::new(script::obey);
    rig.configure(
        "[skills.tools.env]\nKEY.env = 'TOKEN'
         [skills.idle]\ncommand = '/usr/bin/python3'\nargs = ['-B', '{dir}/servers/tools.py']\nplace = 'host'
         [scopes.s]\nskill = 'tools'\ntools = ['issues']\n[groups.a]\nscopes = ['s']",
    );
    let call = |args: &[&'static str]| [&["skill", "call"], args].concat();
    assert!(
        rig.fails(&call(&["tools", "issues", "[]"]))
            .contains("one JSON object")
    );
    assert!(!rig.path("state").exists());
    let check_calls = || {
        let shown = rig.ok(&call(&["tools", "environment"]));
        assert!(
            shown.contains("\"KEY\"") && !shown.contains(TOKEN),
            "{shown}"
        );
        let failing = r#"{"json": "{\"content\":[{\"text\":\"no\\u001b\"}],\"isError\":true}"}"#;
        assert_eq!(rig.fails(&call(&["tools", "raw", failing])), "no\\u{1b}\n");
        assert!(
            rig.fails(&call(&["tools", "isues"]))
                .contains("did you mean `issues`?")
        );
        shown
    };
    check_calls();
    assert_eq!((rig.audit("tool").len(), rig.audit("error").len()), (2, 1));

    rig.run();
    let pid = &rig.status()["skills"]["tools"]["pid"];
    assert!(check_calls().contains(&format!("\"pid\": {pid}")));
    let result = rig.json(&call(&["idle", "issues", r#"{"owner": "pia"}"#]));
    assert_eq!(result["content"][0]["text"], r#"{"owner": "pia"}"#);
    until("all calls in the log", || rig.audit("tool").len() == 5);
    let last = &rig.audit("tool")[4];
    assert_eq!(last["subject"], "idle issues");
    assert_eq!(last["detail"], r#"by an operator: {"owner": "pia"}"#);
}

#[test]
fn try_sends_through_the_daemon_that_has_the_services_and_no_test_message_is_answered() {
    let mut rig = Rig::new(script::obey);
    rig.place = "container".into();
    let config = format!(
        "{HOME}[skills.chat]\nservices.helper = {{ command = 'sleep', args = ['600'] }}
         cwd = '{{state}}'\npaths = [{{ host = 'servers' }}]\n"
    );
    rig.configure(&config);
    rig.run();
    let send = ["skill", "try", "chat", "--send", "home"];
    let shown = rig.ok(&send);
    assert!(shown.contains("It would be known as our own."), "{shown}");
    assert!(shown.contains("- body: any, optional"), "{shown}");
    until("the send in the daemon's log", || {
        rig.audit("tool")
            .iter()
            .any(|entry| entry["subject"] == "chat post")
    });

    rig.reconfigure(&format!(
        "{config}inbound.messages = '.events[] | {{id, sender, text: .body, own: false}}'"
    ));
    assert!(rig.fails(&send).contains("would not be known as our own"));
    until("the echo to be kept as context", || {
        rig.ok(&["log"]).contains("kept as context")
    });
    assert!(rig.audit("turn").is_empty());
    assert_eq!(rig.lines("state/skills/chat/sent.jsonl").len(), 2);

    rig.write("state/skills/chat/fail", "");
    assert!(rig.fails(&send).contains("the service is down"));
    rig.write("state/skills/chat/garble", "");
    assert!(
        rig.fails(&["skill", "try", "chat"])
            .contains("format = \"text\"")
    );
    assert!(
        rig.fails(&["skill", "try", "tools", "--send", "a"])
            .contains("no `outbound`")
    );
}

#[test]
fn a_server_that_cannot_run_in_a_sandbox_says_why_in_status_doctor_and_its_log() {
    let rig = Rig::start(
        "[skills.absent]\nplace = 'sandbox'\ncommand = 'no-such-server'
         [skills.broken]\nplace = 'sandbox'\ncommand = 'sh'\nargs = ['-c', 'echo no module >&2; exit 3']
         [scopes.x]\nskill = 'absent'\ntools = ['*']\n[scopes.y]\nskill = 'broken'\ntools = ['*']
         [groups.a]\nscopes = ['x', 'y']",
    );
    let doctor = rig.fails(&["doctor"]);
    assert!(
        doctor.contains("`no-such-server` is not found") && !doctor.contains("skill broken"),
        "{doctor}"
    );
    rig.ask("a", "hello");
    for shown in [
        rig.ok(&["status"]),
        rig.fails(&["doctor"]),
        rig.ok(&["skill", "logs", "absent"]) + &rig.ok(&["skill", "logs", "broken"]),
    ] {
        for part in [
            "not found",
            "sandbox.system_paths",
            "no module",
            "exit status: 3",
        ] {
            assert!(shown.contains(part), "{part}: {shown}");
        }
    }
    rig.reconfigure("[groups.a]");
    assert_eq!(rig.status()["skills"], json!({}));
}

#[test]
fn the_arguments_of_a_call_may_start_with_a_byte_order_mark() {
    let rig = Rig::new(script::obey);
    rig.configure("[groups.main]");
    rig.write(
        "arguments.json",
        "\u{feff}{\"owner\": \"acme\", \"repo\": \"marked\"}\r\n",
    );
    let file = std::fs::File::open(rig.path("arguments.json")).unwrap();
    let mut command = rig.command(&["skill", "call", "tools", "issues", "-"]);
    let output = command.stdin(file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(rig.read("tools/calls.jsonl").contains("marked"));
}

#[test]
fn a_trial_that_is_told_to_end_leaves_no_container() {
    let rig = Rig::new(script::obey);
    rig.configure("skills.silent = { command = 'sleep', args = ['600'] }");
    let mut trial = rig.command(&["skill", "try", "silent"]).spawn().unwrap();
    let started = ["ps", "--filter", "name=skill.silent", "--quiet"];
    until("its container", || !podman(&started).is_empty());
    signal(trial.id().into(), rustix::process::Signal::TERM);
    assert_eq!(trial.wait().unwrap().code(), Some(1));
    assert_eq!(podman(&[&started[..], &["--all"]].concat()), "");
}
