//! MCP on both sides of the gateway, against the official SDKs and the official conformance suite.

mod clients;
mod isolation;
mod outside;
mod remote;
mod suite;

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    process::{Child, Command},
    time::Duration,
};

use serde_json::{Value, json};

use crate::harness::{http::Endpoint, *};

const SERVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/mcp");
const WATCHED: &str = "test://watched-resource";
const LISTEN: &str = "daemon.listen = '127.0.0.1:{port}'\n";

/// The group `main`, whose scope `all` grants the whole of the skill `sdk`.
const OPEN: &str = "
groups.main = { scopes = ['all'], token = { env = 'TOKEN' } }
scopes.all = { skill = 'sdk', tools = ['*'], resources = ['*'], prompts = ['*'] }
";

fn python(script: &str) -> Command {
    let mut command = Command::new(test_tool("py/bin/python"));
    command
        .args(["-B", &format!("{SERVERS}/{script}")])
        .env_clear();
    command
}

fn node() -> Command {
    let mut command = Command::new(test_tool("node/bin/node"));
    command
        .env_clear()
        .env("NODE_PATH", test_tool("conformance/node_modules"));
    command
}

/// The skill `sdk`, on stdio.
fn on_stdio(flags: &[&str]) -> String {
    let script = format!("{SERVERS}/server.py");
    let args = [&["-B", &script], flags].concat();
    format!(
        "skills.sdk = {{ command = {:?}, args = {args:?} }}\n",
        test_tool("py/bin/python")
    )
}

/// The same server on HTTP, until this is dropped.
struct Remote(Child);

impl Remote {
    fn start(port: u16, flags: &[&str]) -> Self {
        let server = Self(
            python("server.py")
                .args(["--port", &port.to_string()])
                .args(flags)
                .spawn()
                .unwrap(),
        );
        until("the server to listen", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn modern_meta() -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}})
}

/// A call that reports progress once, and then runs until it is released or cancelled.
fn hold(label: &str) -> Value {
    request(
        "tools/call",
        json!({"name": "hold", "arguments": {"label": label}, "_meta": {"progressToken": 1}}),
    )
}

fn await_journal(server: &Endpoint, entry: &str) -> Vec<String> {
    let journal =
        || serde_json::from_value(server.call_json("state", json!({}))["journal"].take()).unwrap();
    wait(entry, || {
        Some::<Vec<String>>(journal()).filter(|journal| journal.iter().any(|line| line == entry))
    })
}

/// An event stream from `daemon.listen`, read as it comes.
struct Events(BufReader<TcpStream>);

impl Events {
    /// Returns once the gateway has begun to answer. With no `message`, the request is a GET.
    fn open(rig: &Rig, path: &str, headers: &[&str], message: Option<Value>) -> Self {
        let (method, body) = message.map_or(("GET", String::new()), |message| {
            ("POST", message.to_string())
        });
        let mut stream = TcpStream::connect(("127.0.0.1", rig.port)).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let auth = format!("authorization: Bearer {TOKEN}");
        let length = format!("content-length: {}", body.len());
        let head = [
            &[
                "host: localhost",
                "accept: text/event-stream",
                &auth,
                &length,
            ],
            headers,
        ]
        .concat()
        .join("\r\n");
        // HTTP/1.0 has no chunks to take apart.
        write!(stream, "{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").unwrap();
        let mut stream = BufReader::new(stream);
        let mut status = String::new();
        stream.read_line(&mut status).unwrap();
        assert!(status.contains(" 200 "), "{status}");
        Self(stream)
    }

    /// A `subscriptions/listen`, and what the gateway accepted of it.
    fn listen(rig: &Rig, path: &str, wanted: Value) -> (Self, Value) {
        let message = request(
            "subscriptions/listen",
            json!({"notifications": wanted, "_meta": modern_meta()}),
        );
        let headers = [
            "mcp-protocol-version: 2026-07-28",
            "mcp-method: subscriptions/listen",
        ];
        let mut events = Self::open(rig, path, &headers, Some(message));
        let accepted = events.next().unwrap()["params"]["notifications"].take();
        (events, accepted)
    }
}

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let began = std::time::Instant::now();
        let in_time = |_: &String| {
            assert!(
                began.elapsed() < Duration::from_secs(60),
                "timed out waiting for an event"
            )
        };
        let mut lines = (&mut self.0).lines().map(Result::unwrap).inspect(in_time);
        lines.find_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
    }
}
