//! How `init`, `doctor` and `check --live` ask a model's provider.

use std::{net::TcpListener, thread};

use serde_json::json;

use super::{ConfigDir, Outcome};
use crate::harness::model::{Answer, Model};

const KEY: &str = "hunter2-hunter2";

/// Runs `check --live` on one group, whose model is at `url` and has these further keys.
fn check_live(url: &str, keys: &str) -> Outcome {
    let config = format!(
        "daemon.state_dir = 'state'\ngroups.a = {{}}\n[models.default]\nurl = '{url}'\n{keys}"
    );
    ConfigDir::new()
        .write("config.toml", config)
        .run_with_env(&["check", "--live"], &[("K", KEY)])
}

fn init(url: &str, env: &[(&str, &str)]) -> Outcome {
    let dir = ConfigDir::new();
    let args = ["init", "--api", "anthropic", "--url", url, "--key-env", "K"];
    let outcome = dir.run_with_env(&args, env);
    outcome.assert_prints(0, &["Wrote"]).assert_omits(KEY);
    dir.run(&["check"]).assert_prints(0, &[]);
    outcome
}

/// A server that closes each connection at once.
fn start_broken_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    url
}

#[test]
fn each_model_in_use_is_asked_once_in_its_own_api() {
    let server = Model::start(|_| Answer::raw(200, json!({})));
    let url = server.url();
    let keys = format!(
        r#"model = "a"
        key.env = "K"
        effort = "low"
        extra.top_k = 20
        fallback = ["b", "c", "d"]
        [models]
        b = {{ api = "openai", url = "{url}/v1", model = "b", key.env = "K" }}
        c = {{ api = "openai-responses", url = "{url}/v1", model = "c" }}
        d = {{ api = "ollama", url = "{url}", model = "d" }}
        unused = {{ url = "{url}", model = "unused" }}
        [schedules]
        s = {{ group = "a", every = "1h", prompt = "p", model = "b" }}"#
    );
    check_live(&url, &keys).assert_prints(0, &["is valid, 1 warning"]);

    // Ollama's model is only looked up, which does not reach the script.
    let mut requests = server.requests();
    requests.sort_by_key(|request| request.body["model"].to_string());
    let sent: Vec<_> = requests
        .iter()
        .map(|request| json!([request.path, request.body]))
        .collect();
    let messages = json!([{"role": "user", "content": "Say OK."}]);
    assert_eq!(
        json!(sent),
        json!([
            ["/v1/messages", {"model": "a", "max_tokens": 16, "messages": messages, "output_config": {"effort": "low"}, "top_k": 20}],
            ["/v1/chat/completions", {"model": "b", "max_tokens": 16, "messages": messages}],
            ["/v1/responses", {"model": "c", "max_output_tokens": 16, "input": messages, "store": false}],
        ])
    );
    assert_eq!(requests[0].header("x-api-key"), Some(KEY));
    assert!(requests[0].header("anthropic-version").is_some());
    assert_eq!(
        requests[1].header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
}

#[test]
fn each_refusal_is_named_with_its_fix_and_never_shows_the_key() {
    let cases = [
        (401, "Incorrect API key: hunter2***", 1, "refuses the key"),
        (400, "Your credit balance is too low", 1, "fix : add credit"),
        (
            404,
            "model: a",
            1,
            "fix : name its successor, \"claude-sonnet-5-6\"",
        ),
        (
            400,
            "hunter2-hunter2\u{1b}[2J is odd",
            1,
            "(400: [redacted]\\u{1b}[2J is odd)",
        ),
        (529, "Overloaded", 0, "is busy"),
    ];
    for (status, message, exit_status, expected) in cases {
        let server = Model::start(move |_| Answer::error(status, message));
        check_live(&server.url(), "model = 'claude-sonnet-4-5'\nkey.env = 'K'")
            .assert_prints(exit_status, &[expected])
            .assert_omits("hunter2");
    }
}

#[test]
fn a_server_that_wants_max_completion_tokens_is_asked_again() {
    let server = Model::start(|request| match request.body.get("max_tokens") {
        Some(_) => Answer::error(400, "Use 'max_completion_tokens' instead."),
        None => Answer::text("OK"),
    });
    check_live(&server.url(), "api = 'openai'\nmodel = 'a'").assert_prints(0, &["is valid\n"]);
    assert_eq!(server.requests()[1].body["max_completion_tokens"], 16);
}

#[test]
fn an_oauth_token_runs_no_model_and_is_not_called_bad_without_cause() {
    let server = Model::start(|_| Answer::error(401, "invalid token for this request"));
    let keys = "model = 'a'\noauth_token.env = 'K'\n[defaults]\nengine = 'claude-code'";
    check_live(&server.url(), keys).assert_prints(0, &["cannot be checked"]);
    assert!(server.requests().is_empty());
}

#[test]
fn a_broken_server_is_an_error_and_a_silent_one_a_warning() {
    check_live(&start_broken_server(), "model = 'a'").assert_prints(1, &["cannot be reached"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    check_live(&url, "model = 'a'\nsilence_timeout = '200ms'")
        .assert_prints(0, &["did not answer within 200ms"]);
}

#[test]
fn init_writes_its_file_and_says_what_the_provider_answered() {
    let server = Model::start(|request| match request.header("x-api-key") {
        Some(KEY) => Answer::text("OK"),
        _ => Answer::error(401, "no"),
    });
    init(&server.url(), &[]).assert_prints(0, &["it is not set"]);
    assert!(server.requests().is_empty());
    init(&server.url(), &[("K", KEY)]).assert_prints(0, &["answers at", "nonnaclaw chat"]);
    init(&server.url(), &[("K", "other")]).assert_prints(0, &["refuses the key", "fix: "]);
    init(&server.url(), &[("K", "a\r")]).assert_prints(0, &["line break"]);
    init(&start_broken_server(), &[("K", KEY)]).assert_prints(0, &["cannot be reached"]);
}

#[test]
fn doctor_fails_on_a_key_that_the_provider_refuses() {
    let rig = crate::harness::Rig::new(|_| Answer::error(401, "no"));
    rig.configure("[groups.a]");
    let report = rig.fails(&["doctor"]);
    assert!(
        report.contains("FAILED   model default: ") && report.contains("refuses the key"),
        "{report}"
    );
}
