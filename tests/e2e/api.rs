//! The operator's API, as a script would use it.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    process::Stdio,
    time::Duration,
};

use serde_json::{Value, json};

use crate::harness::{http::Endpoint, *};

const SOCKET: &str = "state/run/control.sock";

fn api(rig: &Rig, path: &str) -> Endpoint {
    Endpoint::unix(rig.path(SOCKET), path)
}

/// Opens an event stream, and returns its events as they come.
fn open_stream(rig: &Rig, path: &str) -> impl Iterator<Item = Value> + use<> {
    let mut socket = UnixStream::connect(rig.path(SOCKET)).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    // In HTTP/1.0 the body is not framed in chunks.
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    let status = lines.next().unwrap();
    assert!(status.ends_with("200 OK"), "{status}");
    lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
}

#[test]
fn the_event_stream_has_each_event_of_a_turn_as_it_is_stored() {
    let rig = Rig::start(HOME);
    let stream = open_stream(&rig, "/v1/events");
    rig.say("home", "pia", "run: echo hi");
    let mut streamed = Vec::new();
    for mut activity in stream {
        assert_eq!(
            [&activity["turn"]["group"], &activity["turn"]["chat"]],
            ["main", "chat:home"]
        );
        streamed.push(activity["turn"]["event"].take());
        if streamed.last().unwrap()["type"] == "end" {
            break;
        }
    }
    let id = api(&rig, "/v1/turns").get().json()[0]["id"].take();
    let stored = api(&rig, &format!("/v1/turns/{}", id.as_str().unwrap()))
        .get()
        .json();
    assert_eq!(stored["events"], json!(streamed));
    assert_eq!(streamed.last().unwrap()["reply"], "hi");
}

#[test]
fn a_terminal_is_a_stream_and_the_messages_that_are_posted_to_it() {
    let rig = Rig::start("[groups.a]");
    let mut stream = open_stream(&rig, "/v1/terminal?group=a");
    let chat = stream.next().unwrap()["opened"]["chat"].take();
    let post = |chat: &Value, text: &str| {
        api(&rig, "/v1/terminal")
            .post(json!({"chat": chat, "text": text}))
            .status
    };
    assert_eq!(post(&chat, " "), 400);
    assert_eq!(post(&json!("chat:home"), "hello"), 404);
    assert_eq!(post(&chat, "run: echo hi"), 200);
    let expected = [
        json!({"tool": {"name": "bash", "summary": "echo hi"}}),
        json!({"say": "hi"}),
        json!({"done": {"error": null}}),
    ];
    assert_eq!(stream.take(3).collect::<Vec<_>>(), expected);
}

#[test]
fn each_error_has_a_status_a_kind_and_its_cause() {
    let rig = Rig::start("[groups.a]\n[schedules.s]\ngroup = 'a'\nevery = '100d'\nprompt = 'p'");
    let task = |name: &str| api(&rig, "/v1/tasks").post(json!({"name": name, "action": "cancel"}));
    for (reply, status, kind, cause) in [
        (
            api(&rig, "/v1/config/reload").get(),
            405,
            "wrong_method",
            "this method",
        ),
        (
            api(&rig, "/v1/nothing").get(),
            404,
            "not_found",
            "no such route",
        ),
        (
            api(&rig, "/v1/log?kind=gossip").get(),
            400,
            "invalid",
            "gossip",
        ),
        (
            api(&rig, "/v1/turns/xyz").get(),
            400,
            "invalid",
            "not the id of a turn",
        ),
        (
            api(&rig, "/v1/turns/abc/steer").post(json!({"text": "hi"})),
            404,
            "not_found",
            "there is no turn abc",
        ),
        (
            api(&rig, "/v1/turns?grop=main").get(),
            400,
            "invalid",
            "unknown field `grop`",
        ),
        (
            api(&rig, "/v1/tasks").post("{"),
            400,
            "invalid",
            "the body is not valid",
        ),
        (task("other"), 404, "not_found", "there is no task `other`"),
        (task("s"), 409, "refused", "declared in the config"),
    ] {
        let error = reply.json();
        assert_eq!(
            (reply.status, error["kind"].as_str()),
            (status, Some(kind)),
            "{cause}"
        );
        assert!(
            error["message"].as_str().unwrap().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn steering_a_turn_that_has_ended_is_refused() {
    let rig = Rig::start(HOME);
    rig.ask("main", "hello");
    let turns = rig.json(&["turns"]);
    let id = turns[0]["id"].as_str().unwrap();
    let answer = api(&rig, &format!("/v1/turns/{}/steer", &id[..4])).post(json!({"text": "hi"}));
    assert_eq!(answer.status, 409);
    assert!(answer.body.contains(&format!("the turn {id} has ended")));
}

#[test]
fn neither_a_sandbox_nor_the_port_reaches_the_api() {
    let rig = Rig::start("daemon.listen = '127.0.0.1:{port}'\n[groups.a]\ntoken.env = 'TOKEN'");
    assert_eq!(api(&rig, "/v1/status").get().json()["ready"], true);
    assert_eq!(rig.socket("a", "/v1/status").get().status, 404);
    assert_eq!(rig.outside("/v1/status").get().status, 404);
}

#[test]
fn metrics_fail_rather_than_show_zeros_when_the_store_cannot_be_read() {
    let rig = Rig::start("daemon.listen = '127.0.0.1:{port}'\n[groups.a]");
    rig.sql("ALTER TABLE usage RENAME TO hidden");
    assert_eq!(rig.outside("/metrics").get().status, 503);
    rig.sql("ALTER TABLE hidden RENAME TO usage");
    assert!(
        rig.outside("/metrics")
            .get()
            .body
            .contains("nonnaclaw_groups 1\n")
    );
}

#[test]
fn the_log_is_followed_until_the_daemon_stops() {
    let rig = Rig::start("[groups.a]");
    let mut follower = rig
        .command(&["log", "-f"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.next().unwrap().contains("started"));
    rig.mcp("a").call("list_tasks", json!({})).unwrap();
    assert!(lines.next().unwrap().contains("list_tasks"));
    rig.stop();
    let output = follower.wait_with_output().unwrap();
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("the daemon has stopped")
    );
}
