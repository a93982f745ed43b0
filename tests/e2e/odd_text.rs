//! Text that is odd but real: broken characters, what phones insert, and secrets wrapped in a log.

use std::{
    net::TcpStream,
    process::{Child, Command},
};

use serde_json::json;

use crate::{
    engine::{has, lacks},
    harness::{model::Frame, *},
};

const STDIO: &str = "command = '/usr/bin/python3'\nargs = ['-B', '{dir}/servers/odd_text.py']";

/// What tests/servers/odd_text.py says, once it is repaired.
const CUT: &str = "cut \u{fffd} and \u{fffd}";

/// Every part of this is found in no ordinary text, so a test can look for any three characters.
const BOT_TOKEN: &str = "7q7z7x7j7k:QZXJqzxjKVWQkvwq-zjzqzxzk_JQJXJZjvjw";

fn rig() -> Rig {
    let rig = Rig::new(script::obey);
    rig.write(
        "servers/odd_text.py",
        include_str!("../servers/odd_text.py"),
    );
    rig
}

fn run_with_skill(rig: &Rig, skill: &str) {
    rig.configure(&format!(
        "[groups.main]\nscopes = ['odd']\n[scopes.odd]\nskill = 'odd'\ntools = ['*']\n\
         [skills.odd]\n{skill}"
    ));
    rig.run();
}

fn assert_that_broken_characters_are_replaced(rig: &Rig) {
    let mcp = rig.mcp("main/odd");
    let list = mcp.rpc("tools/list", json!({}));
    assert_eq!(list["result"]["tools"][0]["description"], CUT);
    assert_eq!(mcp.call("cut", json!({})).unwrap(), CUT);
    let failing = json!({"name": "echo", "arguments": {"body": "fail"}});
    has(&mcp.rpc("tools/call", failing).to_string(), CUT);
    let echoed = mcp.post(
        r#"{"id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {"body": "a\ud83d"}}}"#,
    );
    assert_eq!(echoed.json()["result"]["content"][0]["text"], "a\u{fffd}");
}

#[test]
fn half_an_emoji_from_a_server_or_a_script_arrives_as_the_replacement_character() {
    let rig = rig();
    run_with_skill(&rig, STDIO);
    assert_that_broken_characters_are_replaced(&rig);
    assert_eq!(rig.ask("main", "call: odd__cut").trim(), CUT);

    rig.write(
        "state/groups/main/request.json",
        b"{\"tool\": \"odd__echo\", \"arguments\": {\"body\": \"\\ud83d \xff\"}}",
    );
    let result = rig.shell(
        "main",
        "cp request.json /workspace/ipc/draft; cd /workspace/ipc; mv draft requests/x.json; \
         until [ -e results/x.json ]; do sleep 0.02; done; cat results/x.json",
    );
    has(&result, r"\ufffd \ufffd");
}

struct RemoteServer(Child);

impl Drop for RemoteServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn half_an_emoji_from_a_remote_server_arrives_in_a_body_and_in_an_event_stream() {
    for path in ["body", "events"] {
        let rig = rig();
        let mut command = Command::new("/usr/bin/python3");
        command.arg("-B").arg(rig.path("servers/odd_text.py"));
        let _server = RemoteServer(command.arg(rig.port.to_string()).spawn().unwrap());
        until("the server", || {
            TcpStream::connect(("127.0.0.1", rig.port)).is_ok()
        });
        run_with_skill(&rig, &format!("url = 'http://127.0.0.1:{{port}}/{path}'"));
        assert_that_broken_characters_are_replaced(&rig);
    }
}

#[test]
fn an_emoji_that_a_model_streams_in_two_halves_is_joined() {
    fn add_halves(frames: &mut Vec<Frame>, _: &Request) {
        let is_stop = |frame: &Frame| matches!(frame, Frame::Event(event) if event["type"] == "content_block_stop");
        let stop = frames.iter().position(is_stop).unwrap();
        let halves = [
            r#"data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":" \ud83e"}}"#,
            r#"data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"\udd56 \ud83d"}}"#,
        ];
        frames.splice(stop..stop, halves.map(Frame::Line));
    }
    let rig = Rig::scripted("[groups.main]", |_| {
        let mut answer = Answer::text("Bread");
        answer.quirks = &[add_halves];
        answer
    });
    assert_eq!(rig.ask("main", "hello").trim(), "Bread 🥖 \u{fffd}");
}

#[test]
fn a_trigger_a_command_and_a_name_work_as_a_phone_writes_them() {
    let rig = Rig::start("[groups.main]\nchats = ['chat:home']");
    rig.await_polls();
    let name = "علی\u{200c}رضا ❤\u{fe0f}";
    rig.post(&[json!({"room": "home", "sender": "ali", "name": name, "body": "你好@Nonna你好"})]);
    assert_eq!(rig.await_sent("home", 1), ["re: 你好@Nonna你好"]);
    has(&rig.model.requests()[0].prompt(), name);
    rig.say("home", "ali", "@\u{2068}Nonna\u{2069}\u{a0}\u{200f}/status");
    has(&rig.await_sent("home", 2)[1], "Group main");
}

/// Runs a server that logs the token and fails. Returns its log, and its error in `status`.
fn log_and_error_of(rig: &mut Rig, command: &str) -> (String, String) {
    rig.env.push(("BOT_TOKEN".into(), BOT_TOKEN.into()));
    run_with_skill(
        rig,
        &format!("{command}\nenv.BOT_TOKEN = {{ env = 'BOT_TOKEN' }}"),
    );
    let status = rig.await_status("the failure", |status| {
        status["skills"]["odd"]["state"] == "failed"
    });
    let error = status["skills"]["odd"]["error"].to_string();
    let shown = rig.ok(&["skill", "logs", "odd", "-n", "10000"]);
    for text in [&shown, &error, &rig.read("state/logs/odd.log")] {
        has(text, "[redacted]");
        for start in 0..=BOT_TOKEN.len() - 3 {
            lacks(text, &BOT_TOKEN[start..start + 3]);
        }
    }
    (shown, error)
}

#[test]
fn a_token_that_rich_wraps_colours_or_cuts_short_is_not_in_the_log_or_in_status() {
    let mut rig = rig();
    rig.write(
        "servers/rich_log.py",
        include_str!("../servers/real/rich_log.py"),
    );
    let command = format!(
        "command = '{}'\nargs = ['{{dir}}/servers/rich_log.py']",
        test_tool("email/bin/python").display()
    );
    let (log, error) = log_and_error_of(&mut rig, &command);
    has(&log, "HTTP Request: POST");
    has(&log, "https://api.example.org/bot[redacted]");
    has(&log, "rich_log.py:");
    has(&error, "its last line was: [redacted]/getUpdates");
}

#[test]
fn a_token_that_comes_in_two_reads_or_lies_across_the_line_limit_is_not_in_the_log() {
    let mut rig = rig();
    rig.write(
        "servers/slow_log.py",
        r#"
import os, time
token = os.environ["BOT_TOKEN"]
for part in ["." * 65520 + token + "\n", "refused " + token[:4], token[4:] + " again"]:
    os.write(2, part.encode())
    time.sleep(0.1)
"#,
    );
    let command = "command = '/usr/bin/python3'\nargs = ['{dir}/servers/slow_log.py']";
    let (log, error) = log_and_error_of(&mut rig, command);
    has(&log, "(an overlong line was left out)");
    has(&error, "refused [redacted] again");
}
