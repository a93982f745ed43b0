//! A daemon in a directory of its own, with a scripted model and a chat service that is a few files.
#![allow(
    dead_code,
    unused_imports,
    reason = "the tests and the benchmark each use a part of it"
)]

pub mod http;
pub mod machine;
pub mod model;
pub mod script;
pub mod sizes;

use std::{
    cell::RefCell,
    fs::{self, File},
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, Instant, SystemTime},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::http::Endpoint;
pub use self::{
    machine::{is_root, podman},
    model::{Answer, Model, Request},
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_nonnaclaw");

/// The model's API key.
pub const KEY: &str = "sk-made-up-0123456789abcdef";

/// The value of the daemon's variable TOKEN, for a group's `token`.
pub const TOKEN: &str = "token-made-up-0123456789";

/// The layer under each test's own. A skill that a test does not use is not started.
const BASE: &str = r#"
[daemon]
state_dir = "state"

[assistant]
timezone = "Europe/Rome"

[models.default]
url = "{model}"
model = "scripted"
key = { env = "MODEL_KEY" }

[skills.tools]
command = "/usr/bin/python3"
args = ["-B", "{dir}/servers/tools.py"]
cwd = "tools"
{place of tools}
"#;

/// The skill `chat` (tests/servers/chat.py). It joins the base when a config mentions it.
const CHAT: &str = r#"
[skills.chat]
command = "/usr/bin/python3"
args = ["-B", "{dir}/servers/chat.py"]
cwd = "chat"
{place of chat}

[skills.chat.inbound]
tool = "read"
every = "100ms"
args = '{room: $chat}'
messages = '.events[] | {id, sender, name, text: .body, time: (.ms / 1000), own: (.sender == "me"), files, thread, reply_to, quote, mentioned, bot, replaces}'
newest_first = true
older = 'select(.next) | {before: .next}'

[skills.chat.outbound]
tool = "post"
args = '{room: $chat, body: $text, thread: $reply.thread}'
ok = '.success'
working_notice = false
"#;

/// A group `main` on the chat `home`, where every message starts a turn.
pub const HOME: &str = "[groups.main]\nchats = ['chat:home']\ntrigger = false\n";

pub struct Rig {
    pub model: Model,
    /// Variables for the daemon and the commands, over the few that they always get.
    pub env: Vec<(String, String)>,
    /// The user and group to run them as.
    pub user: Option<(u32, u32)>,
    pub binary: PathBuf,
    /// Where the skills `chat` and `tools` run. Most tests are not about them, and save a container.
    pub place: String,
    /// A free port, which a config names as `{port}`.
    pub port: u16,
    daemon: RefCell<Option<Child>>,
    dir: tempfile::TempDir,
}

/// Waits until `check` yields, for as long as the slowest machine could need.
#[track_caller]
pub fn wait<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    wait_up_to(Duration::from_secs(60), what, check)
}

/// As [`wait`], for work that keeps a processor busy for long.
#[track_caller]
pub fn wait_up_to<T>(limit: Duration, what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(began.elapsed() < limit, "timed out waiting for {what}");
        thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    wait(what, || check().then_some(()));
}

/// Where `scripts/test` has put `name`.
pub fn test_tool(name: &str) -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-tools");
    let path = std::env::var_os("NONNACLAW_TEST_TOOLS")
        .map_or_else(default, Into::into)
        .join(name);
    assert!(
        path.exists(),
        "{} is missing; run scripts/test",
        path.display()
    );
    path
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

pub fn free_port() -> u16 {
    // Below the range that the kernel hands to outgoing connections, and apart from other test runs.
    // Browsers refuse some lower ports, of which 10080 is the highest.
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let candidate = || {
        11_000
            + ((u64::from(std::process::id()) * 211 + NEXT.fetch_add(1, Ordering::Relaxed))
                % 20_000) as u16
    };
    std::iter::repeat_with(candidate)
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub fn signal(pid: u64, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A zombie does not count.
pub fn is_running(pid: u64) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Each gets an `id` and `ms` unless it has them.
pub fn append_messages(file: &Path, messages: &[Value]) {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let line = |message: &Value| {
        let mut whole =
            json!({"id": format!("m{}", NEXT.fetch_add(1, Ordering::Relaxed)), "ms": now_ms()});
        whole
            .as_object_mut()
            .unwrap()
            .extend(message.as_object().unwrap().clone());
        format!("{whole}\n")
    };
    let mut file = File::options().append(true).open(file).unwrap();
    file.write_all(messages.iter().map(line).collect::<String>().as_bytes())
        .unwrap();
}

/// A number from the environment, which makes a test longer or another.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

impl Rig {
    /// A running, ready daemon whose model follows [`script::obey`].
    pub fn start(config: &str) -> Self {
        Self::scripted(config, script::obey)
    }

    pub fn scripted(
        config: &str,
        script: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let rig = Self::new(script);
        rig.configure(config);
        rig.run();
        rig
    }

    /// With no config and no daemon yet.
    pub fn new(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("nonnaclaw-test-")
            .tempdir()
            .unwrap();
        let model = Model::start(script);
        let port = free_port();
        let rig = Self {
            model,
            env: vec![],
            user: None,
            binary: BINARY.into(),
            place: std::env::var("PLACE").unwrap_or("host".into()),
            port,
            daemon: RefCell::default(),
            dir,
        };
        rig.write("servers/rpc.py", include_str!("../../servers/rpc.py"));
        rig.write("servers/chat.py", include_str!("../../servers/chat.py"));
        rig.write("servers/tools.py", include_str!("../../servers/tools.py"));
        rig.write("chat/messages.jsonl", "");
        rig.write("tools/calls.jsonl", "");
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Replaces a file in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        let draft = self.path(&format!("{name}.draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read(self.path(name))
            .map(|bytes| String::from_utf8_lossy(&bytes).into())
            .unwrap_or_default()
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// The whole lines of a file of JSON lines.
    pub fn lines(&self, name: &str) -> Vec<Value> {
        self.read(name)
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// `text` with `{dir}`, `{model}` and `{port}` filled in.
    pub fn fill(&self, text: &str) -> String {
        text.replace("{dir}", self.dir.path().to_str().unwrap())
            .replace("{model}", &self.model.url())
            .replace("{place of tools}", &self.placement("tools"))
            .replace("{place of chat}", &self.placement("chat"))
            .replace("{port}", &self.port.to_string())
    }

    /// The key that lets a base skill write the files through which a test follows it.
    fn placement(&self, skill: &str) -> String {
        if self.place == "host" {
            return "place = 'host'".into();
        }
        format!("paths = [{{ host = '{skill}', write = true }}]")
    }

    /// Writes test.toml, which config.toml includes over the base.
    pub fn configure(&self, config: &str) {
        let chat = if config.contains("'chat:")
            || config.contains("\"chat:")
            || config.contains("skills.chat")
        {
            CHAT
        } else {
            ""
        };
        self.write("test.toml", self.fill(config));
        let base = self.fill(&format!("include = ['test.toml']\n{BASE}{chat}"));
        if self.read("config.toml") != base {
            self.write("config.toml", base);
        }
    }

    /// Changes the config of the running daemon, and waits until it is ready again.
    pub fn reconfigure(&self, config: &str) {
        self.configure(config);
        self.ok(&["reload"]);
        self.await_status("readiness", |status| status["ready"] == true);
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args);
        self.as_daemon(command)
    }

    /// Gives a command the daemon's directory, variables and user.
    pub fn as_daemon(&self, mut command: Command) -> Command {
        command
            .current_dir(self.dir.path())
            .stdin(Stdio::null())
            .env_clear();
        command.envs(
            ["PATH", "HOME"]
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        command
            .envs([("MODEL_KEY", KEY), ("TOKEN", TOKEN)])
            .envs(self.env.iter().cloned());
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        command
    }

    pub fn cli(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.cli(args);
        assert!(
            output.status.success(),
            "{args:?}: {}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// All that a command prints, which must exit with 1.
    #[track_caller]
    pub fn fails(&self, args: &[&str]) -> String {
        let output = self.cli(args);
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(1), "{args:?}: {printed}");
        printed
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    /// Starts the daemon, without waiting for it.
    pub fn spawn(&self) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("daemon.log"))
            .unwrap();
        let child = self
            .command(&["run"])
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        assert!(
            self.daemon.replace(Some(child)).is_none(),
            "a daemon is already running"
        );
    }

    /// Starts the daemon and waits until it is ready.
    pub fn run(&self) {
        self.spawn();
        until("the daemon to be ready", || {
            let exited = self
                .daemon
                .borrow_mut()
                .as_mut()
                .unwrap()
                .try_wait()
                .unwrap();
            assert!(exited.is_none(), "the daemon exited");
            serde_json::from_slice::<Value>(&self.cli(&["status", "--json"]).stdout)
                .is_ok_and(|status| status["ready"] == true)
        });
    }

    pub fn pid(&self) -> u64 {
        self.daemon.borrow().as_ref().unwrap().id().into()
    }

    /// Signals the daemon, waits for its end, and says whether that was a clean one.
    pub fn end(&self, with: Signal) -> bool {
        signal(self.pid(), with);
        self.daemon.take().unwrap().wait().unwrap().success()
    }

    pub fn stop(&self) {
        assert!(self.end(Signal::TERM));
    }

    pub fn kill(&self) {
        self.end(Signal::KILL);
    }

    pub fn status(&self) -> Value {
        self.json(&["status"])
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait(what, || Some(self.status()).filter(&holds))
    }

    /// The audit trail's entries of one kind.
    pub fn audit(&self, kind: &str) -> Vec<Value> {
        self.ok(&["log", "--json", "--kind", kind])
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The reply to a message from the terminal.
    #[track_caller]
    pub fn ask(&self, group: &str, text: &str) -> String {
        self.ok(&["chat", "-g", group, "-m", text])
            .trim_end()
            .into()
    }

    /// What a shell command prints in a group's sandbox. The model must follow [`script::obey`].
    #[track_caller]
    pub fn shell(&self, group: &str, command: &str) -> String {
        self.ask(group, &format!("run: {command}"))
    }

    /// Someone writes in a chat.
    pub fn say(&self, room: &str, sender: &str, body: &str) {
        self.post(&[json!({"room": room, "sender": sender, "body": body})]);
    }

    /// Adds messages to the chat service at once.
    pub fn post(&self, messages: &[Value]) {
        append_messages(&self.path("chat/messages.jsonl"), messages);
    }

    /// What the assistant has posted in a chat.
    pub fn sent(&self, room: &str) -> Vec<String> {
        let sent = self.lines("chat/sent.jsonl");
        sent.iter()
            .filter(|sent| sent["room"] == room)
            .map(|sent| sent["body"].as_str().unwrap().into())
            .collect()
    }

    #[track_caller]
    pub fn await_sent(&self, room: &str, count: usize) -> Vec<String> {
        wait(&format!("{count} messages in {room}"), || {
            Some(self.sent(room)).filter(|sent| sent.len() >= count)
        })
    }

    /// Waits until the chat service has been read a few more times.
    pub fn await_polls(&self) {
        let reads = || self.lines("chat/reads.jsonl");
        let before = reads();
        let rooms: std::collections::HashSet<_> = before.iter().rev().take(20).collect();
        until("more polls", || {
            let after = reads();
            rooms.iter().all(|room| {
                after[before.len()..]
                    .iter()
                    .filter(|read| read == room)
                    .count()
                    >= 3
            })
        });
    }

    /// Waits until all that was said is read and dealt with, so that a test can say what did not happen.
    pub fn settle(&self) {
        self.await_polls();
        self.await_status("empty queues", |status| {
            status["queues"]["inbox"] == 0 && status["queues"]["outbox"] == 0
        });
    }

    /// `/mcp/{path}` on the socket of the group that `path` starts with.
    pub fn mcp(&self, path: &str) -> Endpoint {
        self.socket(path.split('/').next().unwrap(), &format!("/mcp/{path}"))
    }

    pub fn socket(&self, group: &str, path: &str) -> Endpoint {
        Endpoint::unix(
            self.path(&format!("state/run/groups/{group}/gateway.sock")),
            path,
        )
    }

    /// A path on `daemon.listen`, with the bearer token.
    pub fn outside(&self, path: &str) -> Endpoint {
        Endpoint::tcp(self.port, path).header("authorization", &format!("Bearer {TOKEN}"))
    }
}

impl Rig {
    /// Stops the daemon if it runs, and shows what it has to say if the test is failing.
    pub fn wind_down(&self) {
        if self
            .daemon
            .borrow_mut()
            .as_mut()
            .is_some_and(|daemon| daemon.try_wait().unwrap().is_none())
        {
            if thread::panicking() {
                eprintln!(
                    "{}",
                    String::from_utf8_lossy(
                        &[
                            self.cli(&["status"]).stdout,
                            self.cli(&["log", "-n", "30"]).stdout
                        ]
                        .concat()
                    )
                );
            }
            self.end(Signal::TERM);
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.wind_down();
        if thread::panicking() {
            let log = self.read("daemon.log");
            eprintln!(
                "{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}
