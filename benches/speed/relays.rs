//! The contenders: ways to reach one echo server.
//!
//! Each peer listens on loopback, logs only errors, and checks no token.

use std::{
    fs,
    net::TcpStream,
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    client::{
        Echo, Load, Sample, UNPINNED,
        http::{Address, Clients, Refused},
        pipe::Pipe,
    },
    harness::{Rig, free_port, test_tool, until},
    process::{OwnedChild, await_quiet},
    report::{median, range, time},
    setup::own_path,
    sized,
};

pub const PEER: &str = "Rust mcp-proxy 0.6.0";

/// supergateway has no option for its address, and would listen on every interface.
const NODE_ON_LOOPBACK: &str = "const server = require('net').Server.prototype, listen = server.listen;
server.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', ...rest); };";

pub enum Link {
    Http(Clients),
    Pipe(Pipe),
}

pub struct Relay {
    pub name: &'static str,
    /// The process that does the relaying.
    pub pid: Option<u64>,
    pub calls: usize,
    link: Link,
    tool: &'static str,
    owner: &'static str,
    /// A peer, and the folder with its files.
    _peer: Option<(OwnedChild, TempDir)>,
}

impl Relay {
    /// A way into a daemon that runs `setup::SCOPED`.
    pub fn ours(name: &'static str, rig: &Rig, link: Link) -> Self {
        Self {
            name,
            pid: Some(rig.pid()),
            calls: 0,
            link,
            tool: "echo",
            owner: "acme",
            _peer: None,
        }
    }

    pub fn listen(name: &'static str, rig: &Rig) -> Self {
        Self::ours(
            name,
            rig,
            Link::Http(Clients::new(Address::Port(rig.port), "/mcp/main/site")),
        )
    }

    pub fn pipe() -> Self {
        let link = Link::Pipe(Pipe::open(
            Command::new(own_path()).args(["echo-server", "1"]),
        ));
        Self {
            name: "no relay (a pipe)",
            pid: None,
            calls: 0,
            link,
            tool: "echo",
            owner: UNPINNED,
            _peer: None,
        }
    }

    /// Runs `program` in a new directory that holds `file`, until it listens on `port`.
    fn peer(
        name: &'static str,
        (port, path): (u16, &'static str),
        program: PathBuf,
        args: &[&str],
        file: [&str; 2],
    ) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(file[0]), file[1]).unwrap();
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&home)
            .env_clear()
            .env("HOME", home.path());
        let errors = home.path().join("stderr");
        command.stderr(fs::File::create(&errors).unwrap());
        // supergateway leaves when its stdin closes.
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut peer = OwnedChild(command.spawn().unwrap());
        until(name, || {
            assert!(
                !peer.has_exited(),
                "{name} has exited: {:?}",
                fs::read_to_string(&errors)
            );
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let link = Link::Http(Clients::new(Address::Port(port), path));
        let pid = Some(peer.pid());
        Self {
            name,
            pid,
            calls: 0,
            link,
            tool: "echo",
            owner: UNPINNED,
            _peer: Some((peer, home)),
        }
    }

    /// With an allowlist and a pinned argument, as ours has, but with no audit trail.
    pub fn rust_peer() -> Self {
        let port = free_port();
        let server = own_path();
        let config = format!(
            "proxy = {{ name = 'bench', listen = {{ host = '127.0.0.1', port = {port} }} }}
            observability = {{ audit = false, log_level = 'error' }}
            [[backends]]
            name = 'site'
            transport = 'stdio'
            command = {server:?}
            args = ['echo-server', '1']
            expose_tools = ['echo']
            inject_args = [{{ tool = 'echo', args = {{ owner = 'acme' }}, overwrite = true }}]"
        );
        let peer = Self::peer(
            PEER,
            (port, "/"),
            test_tool("bench-rust/bin/mcp-proxy"),
            &[],
            ["proxy.toml", &config],
        );
        Self {
            tool: "site/echo",
            owner: "acme",
            ..peer
        }
    }

    /// Stateful, since otherwise it starts the server anew for each call.
    pub fn supergateway() -> Self {
        let port = free_port();
        let main = test_tool("bench-npm/node_modules/supergateway/dist/index.js");
        let number = port.to_string();
        let server = format!("exec '{}' echo-server 1", own_path());
        let args = [
            "--require",
            "./loopback.cjs",
            main.to_str().unwrap(),
            "--stdio",
            &server,
            "--port",
            &number,
        ];
        let args = [
            &args[..],
            &[
                "--outputTransport",
                "streamableHttp",
                "--stateful",
                "--logLevel",
                "none",
            ],
        ]
        .concat();
        Self::peer(
            "supergateway 4.0.0",
            (port, "/mcp"),
            which::which("node").unwrap(),
            &args,
            ["loopback.cjs", NODE_ON_LOOPBACK],
        )
    }

    pub fn python_peer() -> Self {
        let port = free_port();
        let servers = serde_json::json!({"mcpServers": {"site": {"command": own_path(), "args": ["echo-server", "1"]}}});
        let number = port.to_string();
        let file = ["servers.json", &servers.to_string()];
        let args = [
            "--host",
            "127.0.0.1",
            "--port",
            &number,
            "--log-level",
            "ERROR",
            "--named-server-config",
            file[0],
        ];
        Self::peer(
            "Python mcp-proxy 0.13.0",
            (port, "/servers/site/mcp"),
            test_tool("bench-py/bin/mcp-proxy"),
            &args,
            file,
        )
    }

    pub fn load(&mut self, clients: usize, bytes: usize, span: Duration) -> Result<Sample> {
        let echo = Echo::new(self.tool, self.owner, bytes);
        let load = Load { clients, span };
        let sample = match &mut self.link {
            Link::Http(clients) => clients.load(&echo, load),
            Link::Pipe(pipe) => pipe.load(&echo, load),
        };
        sample.inspect(|sample| self.calls += sample.calls)
    }
}

/// The medians of a contender's rounds.
pub struct Speed {
    pub per_second: f64,
    /// The calls a second of each round.
    pub rounds: Vec<f64>,
    pub small: f64,
    /// Or how it was refused.
    pub large: Result<f64, String>,
}

impl Speed {
    pub const HEAD: [&str; 4] = [
        "Way",
        "Calls/s, 16 clients (range of rounds)",
        "One client, 100 bytes",
        "One client, 1 MB",
    ];

    pub fn row(&self, name: &str) -> Vec<String> {
        let (slowest, fastest) = range(self.rounds.iter().copied());
        let rate = format!("{:.0} ({slowest:.0}–{fastest:.0})", self.per_second);
        let large = self
            .large
            .as_ref()
            .map_or_else(ToString::to_string, |seconds| time(*seconds));
        vec![name.into(), rate, time(self.small), large]
    }
}

/// The contenders take turns, and each round begins with another. A first round warms them up, and does not count.
pub fn race<const N: usize>(relays: &mut [Relay; N], rounds: usize) -> [Speed; N] {
    let span = Duration::from_millis(sized(250, 100));
    let mut samples = [(); N].map(|()| Vec::new());
    for round in 0..=sized(rounds, 1) {
        for place in (0..N).map(|place| (place + round) % N) {
            let relay = &mut relays[place];
            let mut load = |clients, bytes| relay.load(clients, bytes, span);
            let small = load(1, 100);
            let many = load(16, 100);
            let large = load(1, 1_000_000);
            let large = match large {
                Err(error) if error.is::<Refused>() => Ok(Err(error.to_string())),
                other => other.map(|sample| Ok(sample.median)),
            };
            let sample = || anyhow::Ok((many?.per_second, small?.median, large?));
            let sample = sample().unwrap_or_else(|error| panic!("{}: {error:#}", relay.name));
            samples[place].extend((round > 0).then_some(sample));
            relay.pid.into_iter().for_each(await_quiet);
        }
    }
    samples.map(|samples| Speed {
        per_second: median(samples.iter().map(|sample| sample.0)),
        rounds: samples.iter().map(|sample| sample.0).collect(),
        small: median(samples.iter().map(|sample| sample.1)),
        large: samples
            .into_iter()
            .map(|sample| sample.2)
            .collect::<Result<Vec<_>, _>>()
            .map(median),
    })
}
