//! The official clients, over each transport and revision that they speak.

use std::process::Stdio;

use super::*;

fn check(mut client: Command, server_flags: &[&str], ways: &[&str]) {
    let rig = Rig::start(&format!("{LISTEN}{OPEN}{}", on_stdio(server_flags)));
    client
        .arg(format!("http://127.0.0.1:{}/mcp/main/all", rig.port))
        .env("TOKEN", TOKEN);
    client
        .args([BINARY, "-c"])
        .arg(rig.path("config.toml"))
        .args(["connect", "main", "all"]);
    let output = client.stderr(Stdio::inherit()).output().unwrap();
    let seen: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .flatten()
        .collect();
    let expected = |via| {
        json!({
            "via": via,
            "listed": true,
            "content": ["text", "image", "audio", "resource", "resource_link"],
            "structured": {"count": 5},
            "progress": [true],
            "routed": "città",
            "refused": true,
            "resource": "Static text.",
            "prompt": "arg1='a', arg2='b'",
            "heard": ["notifications/resources/updated", "notifications/tools/list_changed"],
        })
    };
    assert_eq!(seen, ways.iter().map(expected).collect::<Vec<_>>());
    assert!(output.status.success());
}

#[test]
fn the_python_client_uses_a_stdio_server_that_speaks_only_the_newest_revision() {
    let ways = [
        "http 2025-11-25",
        "http 2026-07-28",
        "sse 2025-11-25",
        "stdio 2025-11-25",
        "stdio 2026-07-28",
    ];
    check(python("client.py"), &["--paged", "--modern"], &ways);
}

#[test]
fn the_typescript_client_uses_an_older_server_in_every_revision() {
    let mut client = node();
    client.arg(format!("{SERVERS}/client.mjs"));
    let http = [
        "http 2025-03-26",
        "http 2025-06-18",
        "http 2025-11-25",
        "http 2026-07-28",
    ];
    let others = [
        "sse 2024-11-05",
        "stdio 2024-11-05",
        "stdio 2025-11-25",
        "stdio 2026-07-28",
    ];
    check(client, &["--paged"], &[http, others].concat());
}

const RAW: &str = "
groups.main = { scopes = ['all'], token = { env = 'TOKEN' } }
scopes.all = { skill = 'tools', tools = ['*'], resources = ['*'], prompts = ['*'] }
";

#[test]
fn a_result_keeps_its_bytes_and_gains_only_what_the_newest_revision_requires() {
    let rig = Rig::start(&format!("{LISTEN}{RAW}"));
    let members = r#""z": 1.50, "content":[{"type":"hologram","n":123456789012345678901234567890}],"a":"\u00e9"}"#;
    let mut call = request(
        "tools/call",
        json!({"name": "raw", "arguments": {"json": format!("{{{members}")}}),
    );
    let endpoint = rig.outside("/mcp/main/all");
    assert_eq!(
        endpoint.post(&call).body,
        format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{{members}}}"#)
    );
    call["params"]["_meta"] = modern_meta();
    let endpoint = endpoint
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call");
    assert_eq!(
        endpoint.header("mcp-name", "raw").post(&call).body,
        format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"resultType":"complete",{members}}}"#)
    );
}

#[test]
fn a_malformed_message_gets_an_error_and_a_batch_gets_its_answers() {
    let rig = Rig::start(&format!("{LISTEN}{RAW}"));
    let endpoint = rig.outside("/mcp/main/all");
    let prompt = |arguments: &str| {
        format!(
            r#"{{"id":1,"method":"prompts/get","params":{{"name":"review","arguments":{{"owner":{arguments}}}}}}}"#
        )
    };
    let cases = [
        ("{".into(), -32700),
        ("{}".into(), -32600),
        ("[]".into(), -32600),
        (request("tools/call", json!({})).to_string(), -32602),
        (request("tasks/list", json!({})).to_string(), -32601),
        (prompt("1e999"), -32602),
        (prompt(&["[".repeat(500), "]".repeat(500)].concat()), -32602),
    ];
    for (body, code) in cases {
        assert_eq!(endpoint.post(&body).json()["error"]["code"], code, "{body}");
    }
    let batch = json!([{"id": "a", "method": "ping"}, {"method": "notifications/initialized"}, {"id": 2, "method": "ping"}]);
    let answer = |id: Value| json!({"jsonrpc": "2.0", "id": id, "result": {}});
    assert_eq!(
        endpoint.post(batch).json(),
        json!([answer("a".into()), answer(2.into())])
    );
}

#[test]
fn connect_answers_what_is_open_when_its_input_ends_and_names_what_it_cannot_serve() {
    let rig = Rig::start(RAW);
    let mut connect = rig
        .command(&["connect", "main"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut listen = request(
        "subscriptions/listen",
        json!({"notifications": {}, "_meta": modern_meta()}),
    );
    listen["id"] = 2.into();
    let call = request(
        "tools/call",
        json!({"name": "all__slow", "arguments": {"seconds": 0.2}}),
    );
    writeln!(connect.stdin.take().unwrap(), "{listen}\n\n{call}").unwrap();
    assert!(wait("connect to end", || connect.try_wait().unwrap()).success());
    let last = BufReader::new(connect.stdout.unwrap())
        .lines()
        .last()
        .unwrap()
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&last).unwrap()["result"]["content"][0]["text"],
        "done "
    );

    assert!(
        rig.fails(&["connect", "nobody"])
            .contains("no group `nobody`")
    );
    assert!(
        rig.fails(&["connect", "main", "other"])
            .contains("no such scope")
    );
}

#[test]
fn connect_fails_when_the_daemon_stops_although_its_input_is_open() {
    let rig = Rig::start(RAW);
    let mut connect = rig
        .command(&["connect", "main"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(
        connect.stdin.as_ref().unwrap(),
        "{}",
        request("ping", json!({}))
    )
    .unwrap();
    assert!(
        BufReader::new(connect.stdout.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .contains("result")
    );
    rig.stop();
    assert_eq!(
        wait("connect to end", || connect.try_wait().unwrap()).code(),
        Some(1)
    );
}
