//! Connections from sandboxes that use no proxy setting, to servers on loopback.
//!
//! `localhost.` is not in a sandbox's hosts file. So it is a name that goes through the resolver,
//! and that the host finds on loopback.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde::Deserialize;
use serde_json::json;

use crate::harness::*;

pub const PROBE_PASSED: &str = "probe: 200 200 200 000 000 000";

/// Asks for a listed port by three names. Then it asks for a port and a name that are not listed.
pub fn probe_command(listed: u16, unlisted: u16) -> String {
    format!(
        "echo probe: $(for to in localhost:{listed} 127.0.0.1:{listed} localhost.:{listed} \
         localhost:{unlisted} localhost.:{unlisted} unlisted.test:80; do \
         env -i python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).status)' \
         http://$to/ 2>/dev/null || echo 000; done)"
    )
}

/// A confined skill for [`in_skill`].
pub fn shell_skill(rig: &Rig, network: &str) -> String {
    rig.write("servers/shell.py", include_str!("../servers/shell.py"));
    format!(
        "[skills.shell]\ncommand = '/usr/bin/python3'\nargs = ['-B', '{{dir}}/servers/shell.py']
         paths = [{{ host = 'servers' }}]\nnetwork = {network}
         [scopes.shell]\nskill = 'shell'\ntools = ['run']
         [groups.caller]\nscopes = ['shell']"
    )
}

/// What a command prints in the container of [`shell_skill`].
pub fn in_skill(rig: &Rig, command: &str) -> String {
    let endpoint = rig.mcp("caller/shell");
    let tool = wait("the skill's tool", || endpoint.tools().pop());
    endpoint.call(&tool, json!({"command": command})).unwrap()
}

/// The ports of tests/servers/outside.py.
#[derive(Deserialize)]
struct Ports {
    greeter: u16,
    web: u16,
    tls: u16,
    proxy: u16,
    git: u16,
}

struct Outside(Child);

impl Outside {
    fn start(rig: &Rig) -> (Self, Ports) {
        rig.write("outside/servers.py", include_str!("../servers/outside.py"));
        let mut child = Command::new("python3")
            .arg("servers.py")
            .current_dir(rig.path("outside"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let outside = Self(child);
        let ports = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        (outside, ports)
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.0.wait().unwrap();
    }
}

/// A command that waits for the server's first byte, sends a word, closes its side, and prints all
/// that it gets. It prints "failed" if the connection is refused or reset.
fn talk(host: &str, port: u16) -> String {
    format!(
        r#"env -i python3 -c 'import socket
s = socket.create_connection(("{host}", {port}))
first = s.recv(1); s.sendall(b"there"); s.shutdown(socket.SHUT_WR)
print((first + s.makefile("rb").read()).decode())' 2>/dev/null || echo failed"#
    )
}

/// The `mounts` that give a group the tests' Node.js, and its path in the sandbox. It may be the
/// machine's own.
fn node_in_sandbox() -> (String, String) {
    let program = test_tool("node/bin/node").canonicalize().unwrap();
    if program.starts_with("/usr") {
        return ("[]".into(), program.display().to_string());
    }
    let installation = program.ancestors().nth(2).unwrap();
    let mounts = format!("[{{ host = {installation:?}, name = 'node' }}]");
    (mounts, "/workspace/extra/node/bin/node".into())
}

#[test]
fn a_groups_programs_reach_allowed_hosts_and_nothing_else_with_no_proxy_setting() {
    let rig = Rig::new(script::obey);
    let (_outside, ports) = Outside::start(&rig);
    let Ports {
        greeter, web, git, ..
    } = ports;
    let (mounts, node) = node_in_sandbox();
    let config = |more: &str| {
        format!(
            "[groups.offline]\n[groups.a]\nmounts = {mounts}
             network = ['localhost:{web}', 'localhost:{git}', 'nas.test:8080', {more}]"
        )
    };
    rig.configure(&config(""));
    rig.run();
    let shell = |command: &str| rig.shell("a", command);

    let script = format!(
        "for (const to of ['localhost.:{web}', 'localhost:{web}', 'unlisted.test'])
           console.log(await fetch('http://' + to).then(r => r.text(), () => 'failed'));
         new WebSocket('ws://localhost.:{web}').onmessage = e => {{ console.log(e.data); process.exit() }}"
    );
    let node = format!("{node} --no-warnings --input-type=module -e \"{script}\"");
    for environment in ["env -i", "env"] {
        let printed = shell(&format!("{environment} {node}"));
        assert_eq!(printed, "GET / HTTP/1.1\nGET / HTTP/1.1\nfailed\nframe");
    }
    assert_eq!(rig.audit("refusal")[0]["subject"], "unlisted.test:80");

    let user = Command::new("whoami").output().unwrap().stdout;
    let listed = shell(&format!(
        "umask 77; echo '{}' > /tmp/key
         GIT_SSH_COMMAND='ssh -q -i /tmp/key -o StrictHostKeyChecking=no' git ls-remote ssh://{}@localhost.:{git}/repo",
        rig.read("outside/ssh.key"),
        str::from_utf8(&user).unwrap().trim()
    ));
    assert!(listed.ends_with("refs/heads/trunk"), "{listed}");

    // Other names have been looked up, and the sandbox's own server still gets its port.
    let own_server = "python3 -m http.server 8080 -b 0.0.0.0 -d /tmp >/dev/null 2>&1 &
        until curl -sf -o /dev/null localhost:8080/key; do kill -0 $! || exit; sleep 0.1; done; kill $!; echo served";
    assert_eq!(shell(own_server), "served");

    let talk_by_both = format!(
        "{}\n{}",
        talk("localhost.", greeter),
        talk("127.0.0.1", greeter)
    );
    assert_eq!(shell(&talk_by_both), "failed\nfailed");
    rig.reconfigure(&config(&format!("'localhost:{greeter}'")));
    assert_eq!(shell(&talk_by_both), "hello there\nhello there");
    rig.reconfigure(&config(""));
    assert_eq!(shell(&talk_by_both), "failed\nfailed");
    assert_eq!(shell("ls /tmp/key"), "/tmp/key", "the sandbox was replaced");

    let udp_sockets = "tail -n +2 /proc/net/udp | wc -l";
    assert_eq!(shell(udp_sockets), "1");
    assert_eq!(rig.shell("offline", udp_sockets), "0");
}

#[test]
fn a_skill_is_told_what_to_add_and_follows_the_daemons_proxy() {
    let mut rig = Rig::new(script::obey);
    let (_outside, ports) = Outside::start(&rig);
    let Ports {
        greeter,
        web,
        tls,
        proxy,
        ..
    } = ports;
    let proxy_url = format!("http://me:pass@127.0.0.1:{proxy}");
    rig.env.extend([
        ("HTTP_PROXY".into(), proxy_url.clone()),
        ("HTTPS_PROXY".into(), proxy_url),
        ("SSL_CERT_FILE".into(), rig.fill("{dir}/outside/tls.crt")),
    ]);
    let list = format!(
        r#""mail.test:993", "site.test:80", "localhost:{greeter}", "localhost:{web}", "localhost:{tls}", "127.0.0.1:{tls}", "0.0.0.0""#
    );
    rig.configure(&shell_skill(&rig, &format!("[{list}]")));
    rig.run();
    let shell = |command: &str| in_skill(&rig, command);

    let login = "HTTP/1.1 Basic bWU6cGFzcw==";
    let greeting = "python3 -c 'import socket; print(socket.create_connection((\"mail.test\", 993)).makefile().read())'";
    assert_eq!(shell(greeting), format!("CONNECT mail.test:993 {login}"));
    assert_eq!(
        shell("curl -s site.test/a"),
        format!("GET http://site.test/a {login}")
    );
    assert_eq!(shell(&talk("localhost", greeter)), "hello there");
    let inner = shell(&format!("curl -s --noproxy '' 0.0.0.0:{web}"));
    assert!(inner.contains("not a public address"), "{inner}");

    // axios asks a proxy for a whole https:// URL, and aiohttp for a websocket with no tunnel.
    let ask = |url: String| shell(&format!("curl -s --request-target {url} $HTTP_PROXY"));
    assert_eq!(ask(format!("https://localhost:{tls}/a")), "GET /a HTTP/1.1");
    let wrong_name = ask(format!("https://127.0.0.1:{tls}/a"));
    assert!(wrong_name.contains("certificate"), "{wrong_name}");
    let upgraded = shell(&format!(
        r#"python3 -c 'import socket
s = socket.create_connection(("127.0.0.1", 19701))
s.sendall(b"GET http://localhost:{web}/ HTTP/1.1\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-key: a\r\n\r\n")
f = s.makefile("rb"); list(iter(f.readline, b"\r\n")); print(f.read(7)[2:].decode())'"#
    ));
    assert_eq!(upgraded, "frame");

    assert_eq!(shell(&talk("unlisted.test", 993)), "failed");
    assert_eq!(shell(&talk("odd.test", 7000)), "failed");
    for entry in ["unlisted.test:993", "odd.test:PORT"] {
        let line = format!(r#"network = [{list}, "{entry}"]"#);
        until(&line, || rig.ok(&["status"]).contains(&line));
        assert!(rig.ok(&["skill", "logs", "shell"]).contains(&line));
    }
    let first = &rig.audit("web")[0];
    assert_eq!(first["subject"], "mail.test:993");
    assert_eq!(first["detail"], "skill shell: CONNECT");
}

#[test]
fn a_skill_whose_error_names_an_unlisted_loopback_port_is_told_what_to_add() {
    let rig = Rig::new(script::obey);
    let (_outside, Ports { web, .. }) = Outside::start(&rig);
    rig.configure(&shell_skill(&rig, "['mail.test:993']"));
    rig.run();

    // The error goes to the server's own error output.
    let fetch = format!("curl -sS --noproxy '*' localhost:{web}/a 2>/proc/$PPID/fd/2");
    assert_eq!(in_skill(&rig, &fetch), "");
    let list = format!(r#"["mail.test:993", "localhost:{web}"]"#);
    let line = format!("network = {list}");
    until(&line, || rig.ok(&["status"]).contains(&line));

    rig.reconfigure(&shell_skill(&rig, &list));
    assert_eq!(in_skill(&rig, &fetch), "GET /a HTTP/1.1");
}
