//! `nonnaclaw ollama-mcp`, as any MCP client meets it: against mock servers and a real Ollama.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::{
    harness::{BINARY, Rig, free_port, test_tool, until},
    terminal::window::Window,
};

const DEADLINE: Duration = Duration::from_secs(120);

/// Dropping it kills its whole process group, since Ollama runs each model in a child.
struct Process(Child);

impl Process {
    fn spawn(command: &mut Command) -> Self {
        Self(command.process_group(0).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

struct Client {
    server: Process,
    replies: Receiver<Value>,
    id: u32,
}

impl Client {
    fn start(env: &[(&str, &str)]) -> Self {
        let mut command = Command::new(BINARY);
        command
            .arg("ollama-mcp")
            .env_clear()
            .envs(env.iter().copied());
        let mut server = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut lines = BufReader::new(server.0.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let (sender, replies) = channel();
        thread::spawn(move || {
            lines.try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        let mut client = Self {
            server,
            replies,
            id: 0,
        };
        let info = json!({"name": "test", "version": "1"});
        client.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}),
        );
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.id += 1;
        self.send(json!({"id": self.id, "method": method, "params": params}));
        let reply = self.replies.recv_timeout(DEADLINE).unwrap();
        assert!(
            reply["id"] == self.id && reply["error"].is_null(),
            "{reply}"
        );
        reply["result"].clone()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        }
    }

    fn generate(&mut self, arguments: Value) -> Result<String, String> {
        self.call("ollama_generate", arguments)
    }

    fn list(&mut self) -> Result<String, String> {
        self.call("ollama_list_models", json!({}))
    }
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Returns the request's method and path as one text, and its body.
fn read_request(stream: &TcpStream) -> (String, Value) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader
        .by_ref()
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    (head[0].replace(" HTTP/1.1", ""), body)
}

/// A server that gives each of `replies` once. Returns its address, and the requests that it gets.
fn mock(replies: Vec<String>) -> (String, Receiver<(String, Value)>) {
    let (listener, address) = listen();
    let (sender, requests) = channel();
    thread::spawn(move || {
        for (reply, stream) in replies.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            let _ = sender.send(read_request(&stream));
            let _ = stream.write_all(reply.as_bytes());
        }
    });
    (address, requests)
}

fn http(status: u16, body: impl ToString) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn answer(text: &str) -> String {
    http(200, json!({"response": text, "done": true}))
}

fn tags(names: &[&str]) -> String {
    let models: Vec<_> = names
        .iter()
        .map(|name| json!({"name": name, "size": 2_500_000_000_u64}))
        .collect();
    http(200, json!({"models": models}))
}

#[test]
fn it_offers_two_tools_and_requires_only_the_prompt() {
    let (_listener, host) = listen();
    let tools =
        Client::start(&[("OLLAMA_HOST", &host)]).request("tools/list", json!({}))["tools"].take();
    let names: Vec<_> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| &tool["name"])
        .collect();
    assert_eq!(names, ["ollama_generate", "ollama_list_models"]);
    assert_eq!(tools[0]["inputSchema"]["required"], json!(["prompt"]));
}

#[test]
fn a_prompt_goes_unstreamed_to_the_named_model_or_the_default() {
    let (host, requests) = mock(vec![answer("uno"), answer("due")]);
    let mut client = Client::start(&[("OLLAMA_HOST", &host), ("DEFAULT_MODEL", "usual")]);
    assert_eq!(
        client.generate(json!({"prompt": "a \"b\"\n"})).unwrap(),
        "uno"
    );
    assert_eq!(
        client
            .generate(json!({"prompt": "c", "model": "other", "system": "Be brief."}))
            .unwrap(),
        "due"
    );
    let sent = [
        json!({"model": "usual", "prompt": "a \"b\"\n", "stream": false}),
        json!({"model": "other", "prompt": "c", "system": "Be brief.", "stream": false}),
    ];
    assert_eq!(
        requests.try_iter().collect::<Vec<_>>(),
        sent.map(|body| ("POST /api/generate".to_owned(), body))
    );
}

#[test]
fn with_no_default_it_takes_the_only_model_and_never_guesses() {
    let (host, requests) = mock(vec![
        tags(&["solo"]),
        answer("ok"),
        tags(&["a", "b"]),
        tags(&[]),
    ]);
    let mut client = Client::start(&[("OLLAMA_HOST", &host)]);
    client.generate(json!({"prompt": "hi"})).unwrap();
    assert_eq!(requests.iter().nth(1).unwrap().1["model"], "solo");
    assert!(
        client
            .generate(json!({"prompt": "hi"}))
            .unwrap_err()
            .ends_with("DEFAULT_MODEL, to one of: a, b")
    );
    assert!(
        client
            .generate(json!({"prompt": "hi"}))
            .unwrap_err()
            .contains("ollama pull")
    );
}

#[test]
fn each_form_of_the_host_reaches_the_server() {
    for (form, path) in [
        ("127.0.0.1:PORT", ""),
        (":PORT", ""),
        ("0.0.0.0:PORT", ""),
        ("localhost:PORT", ""),
        (" \"127.0.0.1:PORT\" ", ""),
        ("http://127.0.0.1:PORT/", ""),
        ("http://127.0.0.1:PORT/behind/proxy", "/behind/proxy"),
    ] {
        let (address, requests) = mock(vec![tags(&["a:1b", "b"])]);
        let host = form.replace("PORT", address.rsplit(':').next().unwrap());
        assert_eq!(
            Client::start(&[("OLLAMA_HOST", &host)]).list().unwrap(),
            "a:1b (2.5 GB)\nb (2.5 GB)",
            "{form}"
        );
        assert_eq!(requests.recv().unwrap().0, format!("GET {path}/api/tags"));
    }
}

#[test]
fn a_local_server_is_not_reached_through_a_proxy() {
    let (host, _) = mock(vec![tags(&["direct"])]);
    let (proxy, _) = mock(vec![tags(&["proxied"])]);
    let mut client = Client::start(&[
        ("OLLAMA_HOST", &host),
        ("HTTP_PROXY", &format!("http://{proxy}")),
    ]);
    assert!(client.list().unwrap().starts_with("direct"));
}

#[test]
fn each_failure_is_a_result_with_its_cause_and_the_server_lives_on() {
    let failures = [
        (
            http(404, json!({"error": "model 'x' not found"})),
            "404 Not Found: model 'x' not found",
        ),
        (
            http(200, json!({"error": "out of memory"})),
            "out of memory",
        ),
        (
            http(502, "<h1>upstream is down</h1>"),
            "502 Bad Gateway: <h1>upstream is down",
        ),
        (http(200, "<html>"), "is not Ollama's"),
        (http(200, "{}"), "missing field `response`"),
        (answer(&"x".repeat(9 << 20)), "larger than 8 MiB"),
        (
            "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{".into(),
            "broke off",
        ),
        (String::new(), "no answer from Ollama"),
    ];
    let (host, _) = mock(
        failures
            .iter()
            .map(|(reply, _)| reply.clone())
            .chain([answer("alive")])
            .collect(),
    );
    let mut client = Client::start(&[("OLLAMA_HOST", &host), ("DEFAULT_MODEL", "x")]);
    for (arguments, cause) in [
        (json!({}), "missing field `prompt`"),
        (json!({"prompt": ""}), "empty"),
        (json!({"prompt": "hi", "modle": "x"}), "modle"),
    ] {
        assert!(
            client.generate(arguments).unwrap_err().contains(cause),
            "{cause}"
        );
    }
    for (_, cause) in failures {
        let error = client.generate(json!({"prompt": "hi"})).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(client.generate(json!({"prompt": "hi"})).unwrap(), "alive");
}

#[test]
fn a_stopped_ollama_or_a_bad_host_is_named() {
    // Bound and not listening: it refuses connections, and nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let host = socket.local_addr().unwrap().to_string();
    let error = Client::start(&[("OLLAMA_HOST", &host)]).list().unwrap_err();
    assert!(
        error.contains(&host) && error.contains("refused"),
        "{error}"
    );
    let error = Client::start(&[("OLLAMA_HOST", &format!("ftp://{host}"))])
        .list()
        .unwrap_err();
    assert!(
        error.contains("OLLAMA_HOST has the scheme \"ftp\""),
        "{error}"
    );
}

#[test]
fn a_slow_call_blocks_no_other_and_cancelling_it_hangs_up() {
    let (listener, host) = listen();
    let mut client = Client::start(&[("OLLAMA_HOST", &host), ("DEFAULT_MODEL", "x")]);
    let params = json!({"name": "ollama_generate", "arguments": {"prompt": "hi"}});
    client.send(json!({"id": "slow", "method": "tools/call", "params": params}));
    let (mut stream, _) = listener.accept().unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    read_request(&stream);
    client.request("ping", json!({}));
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": "slow"}}));
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn the_preset_and_a_scope_hold_a_group_to_one_model() {
    let (host, requests) = mock(vec![answer("ciao")]);
    let rig = Rig::start(&format!(
        "skills.ollama = {{ from = 'builtin:ollama', env.OLLAMA_HOST = '{host}' }}
        scopes.local = {{ skill = 'ollama', tools = ['ollama_generate'], pin.model = 'small' }}
        groups.main.scopes = ['local']"
    ));
    let reply = rig
        .mcp("main/local")
        .call("ollama_generate", json!({"prompt": "hi", "model": "huge"}));
    assert_eq!(reply.unwrap(), "ciao");
    assert_eq!(requests.recv().unwrap().1["model"], "small");
}

#[test]
fn a_real_ollama_lists_answers_and_streams() {
    let home = tempfile::tempdir().unwrap();
    let host = format!("127.0.0.1:{}", free_port());
    let ollama = || {
        let mut command = Command::new(test_tool("ollama/bin/ollama"));
        command
            .env_clear()
            .env("HOME", home.path())
            .env("OLLAMA_HOST", &host)
            .env("OLLAMA_NO_CLOUD", "1");
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    let _server = Process::spawn(ollama().arg("serve"));
    let mut client = Client::start(&[("OLLAMA_HOST", &host)]);
    until("Ollama", || client.list().is_ok());
    assert!(
        ollama()
            .args(["create", "small", "-f"])
            .arg(test_tool("smollm2/Modelfile"))
            .status()
            .unwrap()
            .success()
    );

    assert_eq!(client.list().unwrap(), "small:latest (0.3 GB)");
    let reply =
        client.generate(json!({"prompt": "What is the capital of France?", "system": "Be brief."}));
    assert!(reply.as_ref().unwrap().contains("Paris"), "{reply:?}");
    let error = client
        .generate(json!({"prompt": "hi", "model": "absent"}))
        .unwrap_err();
    assert!(
        error.contains("absent") && error.contains("not found"),
        "{error}"
    );
    assert_a_group_streams_from(&host);
}

fn assert_a_group_streams_from(host: &str) {
    let model = format!(
        "api = 'ollama'\nurl = 'http://{host}'\nmodel = 'small'\nmax_output_tokens = 60\nextra.options.temperature = 0"
    );
    let rig = Rig::start(&format!("[models.default]\n{model}\n[groups.main]"));
    let mut window = Window::open(&rig, &["chat", "-m", "Tell me about Paris."], 24, 80);
    assert!(window.finish());
    let text = window.text();
    assert!(
        text.contains("Paris") && text.contains("cannot use tools"),
        "{text}"
    );

    // After each draft that it draws, `chat` moves the cursor up again.
    let cursor_up = regex::bytes::Regex::new(r"\x1b\[\d+A").unwrap();
    let drafts = cursor_up.find_iter(&window.output().bytes).count();
    assert!(drafts >= 2, "{drafts} drafts");
    let turn = rig.json(&["turns"])[0]["id"].as_str().unwrap().to_owned();
    let story = rig.ok(&["turns", "show", &turn]);
    assert!(story.contains("small used"), "{story}");
}
