//! How each assistant is set up, started and asked. All use Chat Completions, with their default tools.

use std::{
    fs::File, io, net::TcpStream, os::unix::net::UnixStream, process::Command, time::Instant,
};

use serde_json::json;

use super::request::send;
use crate::{
    harness::{KEY, Rig, TOKEN, free_port, podman, test_tool},
    process::with_descendants,
    setup::spin,
};

const OUR_CHAT: &str = "/v1/groups/main/chat";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Contender {
    Nonnaclaw,
    Zeroclaw,
    Nanobot,
    Openclaw,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nonnaclaw => "nonnaclaw",
            Self::Zeroclaw => "ZeroClaw 0.8.7",
            Self::Nanobot => "nanobot 0.5.0",
            Self::Openclaw => "OpenClaw 2026.9.6",
        }
    }

    pub fn set_up(self, rig: &Rig) {
        let url = format!("{}/v1", rig.model.url());
        let port = rig.port;
        match self {
            Self::Nonnaclaw => rig.configure(&format!(
                "models.default = {{ api = 'openai', url = '{url}' }}\ngroups.main.admin = true"
            )),
            Self::Zeroclaw => rig.write(
                ".zeroclaw/config.toml",
                format!(
                    "schema_version = 3
                    [gateway]
                    port = {port}
                    require_pairing = false
                    webhook_rate_limit_per_minute = 1000
                    [providers.models.custom.m]
                    uri = '{url}'
                    model = 'scripted'
                    api_key = '{KEY}'
                    native_tools = true
                    [risk_profiles.default]
                    [runtime_profiles.default]
                    [agents.a]
                    model_provider = 'custom.m'
                    risk_profile = 'default'
                    runtime_profile = 'default'"
                ),
            ),
            Self::Nanobot => {
                let config = json!({
                    "providers": {"custom": {"apiBase": url, "apiKey": KEY}},
                    "agents": {"defaults": {"provider": "custom", "model": "scripted"}},
                    "channels": {"websocket": {"enabled": true, "port": port, "token": TOKEN}},
                    "gateway": {"port": free_port()},
                });
                rig.write(".nanobot/config.json", config.to_string());
            }
            Self::Openclaw => {
                self.run(
                    rig,
                    &format!(
                        "onboard --non-interactive --accept-risk --skip-health \
                         --auth-choice custom-api-key --custom-base-url {url} \
                         --custom-model-id scripted --custom-api-key {KEY} \
                         --gateway-port {port} --gateway-auth token --gateway-token {TOKEN}"
                    ),
                );
                let endpoint = "gateway.http.endpoints.chatCompletions.enabled";
                self.run(rig, &format!("config set {endpoint} true"));
            }
        }
    }

    /// The command that runs it until it is stopped.
    pub fn command(self, rig: &Rig) -> Command {
        self.program(
            rig,
            match self {
                Self::Nonnaclaw => "run",
                Self::Zeroclaw => "daemon",
                Self::Nanobot => "gateway",
                Self::Openclaw => "gateway run",
            },
        )
    }

    fn run(self, rig: &Rig, arguments: &str) {
        let status = self.program(rig, arguments).status().unwrap();
        assert!(status.success(), "{}", rig.read("daemon.log"));
    }

    fn program(self, rig: &Rig, arguments: &str) -> Command {
        let peer = |path| {
            let mut command = rig.as_daemon(Command::new(test_tool(path)));
            command.env("HOME", rig.path(""));
            command
        };
        let mut command = match self {
            Self::Nonnaclaw => rig.command(&[]),
            Self::Zeroclaw => peer("bench-zeroclaw/bin/zeroclaw"),
            Self::Nanobot => peer("bench-nanobot/bin/nanobot"),
            Self::Openclaw => peer("bench-openclaw/bin/openclaw"),
        };
        if self == Self::Nanobot {
            // It would otherwise download the vocabulary with which it counts tokens.
            let vocabulary = "bench-vocabulary/litellm/litellm_core_utils/tokenizers";
            command.env("TIKTOKEN_CACHE_DIR", test_tool(vocabulary));
        }
        if self == Self::Openclaw {
            let node = test_tool("bench-node/bin");
            command.env("PATH", format!("{}:/usr/bin:/bin", node.display()));
        }
        let log = File::create(rig.path("daemon.log")).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        command.args(arguments.split(' '));
        command
    }

    pub fn is_ready(self, rig: &Rig) -> bool {
        let is_ok = |path| {
            let answer = port(rig).and_then(|stream| send(stream, path, ""));
            answer.is_ok_and(|answer| answer.starts_with("HTTP/1.1 200"))
        };
        match self {
            Self::Nonnaclaw => control_socket(rig)
                .and_then(|stream| send(stream, "/v1/status", ""))
                .is_ok_and(|status| status.contains("\"ready\":true")),
            Self::Zeroclaw => is_ok("/health"),
            Self::Nanobot => port(rig).is_ok(),
            Self::Openclaw => is_ok("/readyz"),
        }
    }

    /// Waits for `answer`, and returns when `question` was sent.
    pub fn ask(self, rig: &Rig, question: &str, answer: &str) -> Instant {
        let post = |path, body: serde_json::Value| {
            let stream = port(rig).unwrap();
            let sent = Instant::now();
            let response = send(stream, path, &body.to_string()).unwrap();
            assert!(response.contains(answer), "{response}");
            sent
        };
        match self {
            Self::Nonnaclaw => ask_on_control_socket(rig, question, answer),
            Self::Zeroclaw => post("/webhook", json!({"message": question})),
            Self::Nanobot => ask_on_websocket(rig, question, answer),
            Self::Openclaw => {
                let messages = json!([{"role": "user", "content": question}]);
                let body = json!({"model": "openclaw", "user": "owner", "messages": messages});
                post("/v1/chat/completions", body)
            }
        }
    }

    /// All that runs for the assistant whose first process is `pid`.
    pub fn processes(self, rig: &Rig, pid: u64) -> Vec<u64> {
        let mut roots = vec![pid];
        if self == Self::Nonnaclaw {
            // A container's processes descend from its conmon, and that not from the daemon.
            let conmon = |name: &String| {
                let printed = podman(&["inspect", "--format", "{{.State.ConmonPid}}", name]);
                printed.trim().parse::<u64>().unwrap()
            };
            roots.extend(rig.containers().iter().map(conmon));
            assert_eq!(roots.len(), 2);
        }
        roots.into_iter().flat_map(with_descendants).collect()
    }
}

fn port(rig: &Rig) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", rig.port))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn control_socket(rig: &Rig) -> io::Result<UnixStream> {
    UnixStream::connect(rig.path("state/run/control.sock"))
}

fn ask_on_control_socket(rig: &Rig, question: &str, answer: &str) -> Instant {
    let stream = control_socket(rig).unwrap();
    let sent = Instant::now();
    send(stream, OUR_CHAT, &json!({"text": question}).to_string()).unwrap();
    // To ask for the answer any sooner would take time from the turn.
    spin("the model's request", || !rig.model.requests().is_empty());
    spin("the answer", || {
        let chat = send(control_socket(rig).unwrap(), OUR_CHAT, "").unwrap();
        chat.contains(answer) && chat.contains("\"turn\":null")
    });
    sent
}

fn ask_on_websocket(rig: &Rig, question: &str, answer: &str) -> Instant {
    let url = format!("ws://127.0.0.1:{}/?client_id=owner&token={TOKEN}", rig.port);
    let (mut socket, _) = tungstenite::client(url, port(rig).unwrap()).unwrap();
    let greeting = socket.read().unwrap().to_string();
    assert!(greeting.contains("ready"), "{greeting}");
    let message = json!({"type": "message", "chat_id": "bench", "content": question});
    let sent = Instant::now();
    socket.send(message.to_string().into()).unwrap();
    // The answer may come in pieces.
    let mut text = String::new();
    while !text.contains(answer) {
        let event = socket.read().unwrap().to_string();
        let event: serde_json::Value = serde_json::from_str(&event).unwrap_or_default();
        assert!(event["event"] != "error", "{event}");
        text += event["text"].as_str().unwrap_or_default();
    }
    sent
}
