//! File IPC, from a real sandbox.

use serde_json::Value;

use crate::{
    engine::{MAIN, has},
    harness::Rig,
};

const SCOPE: &str = "[scopes.site]\nskill = 'tools'\ntools = ['issues', 'raw']\nrules.issues.pin = { owner = 'acme' }\n";

fn start() -> Rig {
    Rig::start(&format!("{SCOPE}{MAIN}scopes = ['site']"))
}

/// Runs the shell command `make`, submits the request that it leaves at `draft`, and returns the
/// result.
fn result(rig: &Rig, make: &str) -> String {
    let wait = "until [ -e results/x.json ]; do sleep 0.02; done; cat results/x.json; rm results/x.json; ls requests";
    rig.shell("main", &format!("cd /workspace/ipc; {make}; [ ! -e draft -a ! -L draft ] || mv draft requests/x.json; {wait}"))
}

#[test]
fn a_dropped_file_calls_a_tool_under_its_pins_and_numbers_stay_whole() {
    let rig = start();
    let big = "123456789012345678901234567890";
    let request =
        format!(r#"{{"tool": "site__issues", "arguments": {{"owner": "other", "state": {big}}}}}"#);
    let answer: Value =
        serde_json::from_str(&result(&rig, &format!("echo '{request}' > draft"))).unwrap();
    assert_ne!(answer["isError"], true);
    assert_eq!(
        rig.lines("tools/calls.jsonl")[0]["arguments"]["owner"],
        "acme"
    );
    has(&rig.read("tools/calls.jsonl"), big);

    let refused: Value =
        serde_json::from_str(&result(&rig, r#"echo '{"tool": "site__comment"}' > draft"#)).unwrap();
    assert_eq!(refused["isError"], true);
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
}

#[test]
fn a_bad_request_gets_an_error_and_harms_nothing() {
    let rig = start();
    for (make, cause) in [
        (r#"printf '{"tool": "site__iss' > draft"#, "EOF"),
        ("echo nonsense > draft", "expected"),
        (
            r#"echo '{"tool": "site__issues", "argument": {}}' > draft"#,
            "unknown field",
        ),
        ("truncate -s 4G draft", "too large"),
        (
            r#"echo '{"tool": "site__issues"}' > /tmp/real; ln -s /tmp/real draft"#,
            "symlink",
        ),
        ("mkfifo draft", "not a regular file"),
        ("mkdir -p draft/inner", "not a regular file"),
    ] {
        let answer: Value = serde_json::from_str(&result(&rig, make)).unwrap();
        assert_eq!(answer["isError"], true, "{make}");
        has(answer["content"][0]["text"].as_str().unwrap(), cause);
    }
    assert!(rig.lines("tools/calls.jsonl").is_empty());
    has(&rig.shell("main", "cat /tmp/real"), "site__issues");
    rig.shell(
        "main",
        "cd /workspace/ipc; rm -r results requests; until [ -d requests ]; do sleep 0.02; done",
    );
    has(
        &result(
            &rig,
            r#"(printf '{"tool": '; sleep 0.1; echo '"site__issues"}') > requests/x.json"#,
        ),
        "acme",
    );
}

#[test]
fn a_burst_runs_each_request_once_and_uncollected_results_are_bounded() {
    let rig = start();
    let submit = r#"echo '{"tool": "site__issues"}' > draft; mv draft requests/$i.json"#;
    rig.shell(
        "main",
        &format!("cd /workspace/ipc; touch results/old-{{1..1000}}.json; sleep 0.1; for i in {{1..60}}; do {submit}; done"),
    );
    let wait = "cd /workspace/ipc; until [ $(ls results | grep -vc old) = 60 ]; do sleep 0.05; done; ls results | wc -l";
    assert_eq!(rig.shell("main", wait), "1024");
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 60);
}
