//! Logins to a remote server, over TLS, against tests/servers/oauth_provider.py.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Output, Stdio},
    thread,
};

use serde_json::{Value, json};

use crate::harness::{http::Endpoint, *};

const PROVIDER: &str = include_str!("../servers/oauth_provider.py");

const GROUP: &str = "
groups.main = { admin = true, chats = ['chat:home'], senders = ['chat:ada'], scopes = ['shared', 'own'] }
scopes.shared = { skill = 'tracker', tools = ['*'] }
[scopes.own]
skill = 'tracker'
tools = ['*']
oauth = { client_id = 'by-hand', client_secret = { file = 'secret' }, scopes = ['read', 'write'] }
";

struct World {
    rig: Rig,
    provider: Child,
    control_port: u16,
}

impl World {
    /// The provider runs, and its CA is trusted. There is no daemon yet.
    fn new() -> Self {
        let mut rig = Rig::new(script::obey);
        let control_port = free_port();
        rig.write("provider/main.py", PROVIDER);
        rig.write("secret", "made-up client secret");
        let provider = Command::new("/usr/bin/python3")
            .args(["main.py", &rig.port.to_string(), &control_port.to_string()])
            .current_dir(rig.path("provider"))
            .spawn()
            .unwrap();
        let authority = rig.fill("{dir}/provider/ca.pem");
        rig.env.push(("SSL_CERT_FILE".into(), authority));
        let world = Self {
            rig,
            provider,
            control_port,
        };
        until("the provider to listen", || {
            TcpStream::connect(("127.0.0.1", control_port)).is_ok()
        });
        world
    }

    fn control(&self, command: Value) -> Value {
        let endpoint = Endpoint::tcp(self.control_port, "/control");
        endpoint.post(command).json()
    }

    fn count(&self, event: &str) -> usize {
        let log = self.rig.lines("provider/oauth.jsonl");
        log.iter().filter(|entry| entry["event"] == event).count()
    }

    /// Runs `skill login`, and pastes what `edit` makes of the redirect.
    fn paste(&self, args: &[&str], edit: impl Fn(&str) -> String) -> Output {
        let mut login = self.rig.command(&[&["skill", "login"], args].concat());
        login.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut login = login.stderr(Stdio::piped()).spawn().unwrap();
        let mut link = String::new();
        let mut stdout = BufReader::new(login.stdout.take().unwrap());
        if stdout.read_line(&mut link).unwrap() > 0 {
            let allowed = self.control(json!({"allow": link.trim()}));
            let pasted = edit(allowed["redirect"].as_str().unwrap());
            writeln!(login.stdin.as_ref().unwrap(), "{pasted}").unwrap();
        }
        login.wait_with_output().unwrap()
    }

    #[track_caller]
    fn log_in(&self, args: &[&str]) {
        let output = self.paste(args, str::to_owned);
        assert!(output.status.success(), "{output:?}");
    }

    fn call(&self, tool: &str) -> Result<String, String> {
        self.rig.mcp("main").call(tool, json!({}))
    }

    fn await_alert(&self, text: &str, times: usize) {
        until(text, || {
            self.rig.sent("home").concat().matches(text).count() >= times
        });
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.provider.kill();
        let _ = self.provider.wait();
    }
}

fn skill(path: &str) -> String {
    format!("skills.tracker.url = 'https://localhost:{{port}}/{path}'\n")
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{}", text.as_ref());
}

#[test]
fn a_daemon_asks_for_each_login_takes_it_up_at_once_and_keeps_its_tokens_to_itself() {
    let world = World::new();
    let rig = &world.rig;
    rig.configure(&(skill("mcp") + GROUP));
    rig.run();
    assert_has(rig.ok(&["status"]), "run `nonnaclaw skill login tracker`");
    world.await_alert("Run `nonnaclaw skill login tracker --scope own`", 1);

    // Each connection has its own account, and a token that the server repeats is redacted.
    world.log_in(&["tracker"]);
    let shared = "account-1 may read with Bearer [redacted] and [redacted]";
    assert_eq!(world.call("shared__whoami").unwrap(), shared);
    assert_has(world.call("own__whoami").unwrap_err(), "--scope own");
    world.log_in(&["tracker", "--scope", "own"]);
    assert_has(
        world.call("own__write").unwrap(),
        "account-2 may read write",
    );
    world.await_alert("no longer needs a login", 2);
    let file = fs::metadata(rig.path("state/logins/tracker/skill.json")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    assert!(
        !rig.read("state/logins/tracker/scope-own.json")
            .contains("made-up")
    );

    // Calls that are refused together share one refresh, and each is made once.
    world.control(json!({"expire": true}));
    let calls_before = world.count("call");
    thread::scope(|scope| {
        for endpoint in [(); 5].map(|()| rig.mcp("main/shared")) {
            scope.spawn(move || assert_eq!(endpoint.call("whoami", json!({})).unwrap(), shared));
        }
    });
    assert_eq!(world.count("refresh_token"), 1);
    assert_eq!(world.count("call"), calls_before + 5);
    assert_has(world.call("own__whoami").unwrap(), "account-2");

    // The daemon uses the token that a command has rotated.
    world.control(json!({"expire": true}));
    assert_has(rig.ok(&["skill", "try", "tracker"]), "whoami");
    assert_eq!(world.call("shared__whoami").unwrap(), shared);
    assert_eq!(world.count("refresh_token"), 3);

    // A token server that is down loses nothing.
    world.control(json!({"expire": true, "down": true}));
    assert_has(world.call("shared__whoami").unwrap_err(), "HTTP 503");
    assert!(rig.status()["skills"]["tracker"]["login_needed"].is_null());
    world.control(json!({"down": false}));
    until("a refresh", || world.call("shared__whoami").is_ok());

    // The next login asks for a scope that was missing.
    assert_has(world.call("shared__write").unwrap_err(), "more scopes");
    assert_eq!(world.call("shared__whoami").unwrap(), shared);
    world.await_alert("more scopes", 1);
    world.log_in(&["tracker"]);
    assert_has(
        world.call("shared__write").unwrap(),
        "account-3 may read write",
    );

    // The logins follow a rename and a backup, and stay redacted.
    let renamed = (skill("mcp") + GROUP).replace("tracker", "issues");
    rig.reconfigure(&format!(
        "skills.issues.renamed_from = 'tracker'\n{renamed}"
    ));
    assert_has(world.call("shared__whoami").unwrap(), "Bearer [redacted]");
    rig.ok(&["backup", "copy"]);
    assert_has(rig.read("copy/logins/issues/scope-own.json"), "refresh-");

    rig.reconfigure(&renamed.replace("/mcp", "/moved"));
    assert_has(
        world.call("shared__whoami").unwrap_err(),
        "skill login issues",
    );
    assert_eq!(world.count("token at another url"), 0);
    rig.reconfigure(&renamed);

    rig.ok(&["skill", "logout", "issues", "--scope", "own"]);
    assert_eq!(world.count("revocation"), 1);
    assert_has(world.call("own__whoami").unwrap_err(), "--scope own");

    world.control(json!({"revoke": true}));
    assert_has(world.call("shared__whoami").unwrap_err(), "was revoked");
    assert_has(rig.ok(&["status"]), "was revoked");
    let said = rig.sent("home").concat() + &rig.read("daemon.log") + &rig.ok(&["log"]);
    assert!(!said.contains("`tracker` is down") && !said.contains("access-"));
}

#[test]
fn an_idle_daemon_refreshes_before_the_expiry_and_tells_the_owner_of_a_revoked_login() {
    let mut world = World::new();
    world.control(json!({"lifetime": 2}));
    let browser = "#!/bin/sh\nexec curl -sL --cacert provider/ca.pem \"$1\"\n";
    let browser_path = world.rig.fill("{dir}/browser");
    world.rig.write("browser", browser);
    fs::set_permissions(&browser_path, fs::Permissions::from_mode(0o700)).unwrap();
    world.rig.env.push(("BROWSER".into(), browser_path));
    let rig = &world.rig;
    rig.configure(&(skill("mcp") + &GROUP.replace(", 'own'", "")));

    rig.ok(&["skill", "login", "tracker"]);
    rig.run();
    until("two refreshes", || world.count("refresh_token") >= 2);
    world.control(json!({"revoke": true}));
    world.await_alert("because its login has expired or was revoked", 1);
}

#[test]
fn a_login_that_is_not_safe_is_refused_with_its_cause() {
    let mut world = World::new();
    let rig = &world.rig;
    rig.configure(&(skill("mcp") + GROUP));
    let refusal = |edit: fn(&str) -> String| {
        let output = world.paste(&["tracker"], edit);
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    let printed = refusal(|url| {
        let other_state = url.replace("state=", "state=x");
        format!("{other_state}\n{url}.example")
    });
    assert_has(&printed, "not the address at which this login ended");
    assert_has(&printed, "issuer mismatch");
    let denied = refusal(|url| url.replace("code=", "error=access_denied&x="));
    assert_has(denied, "refused the login: access_denied");

    let plain = format!("http://127.0.0.1:{}/token", world.control_port);
    let cases = [
        (json!({"code_challenge_methods_supported": null}), "S256"),
        (json!({"authorization_endpoint": "x-app:go"}), "not an http"),
        (json!({"token_endpoint": plain}), "plain http"),
        (json!({"registration_endpoint": plain}), "plain http"),
        (json!({"registration_endpoint": null}), "`oauth.client_id`"),
    ];
    for (metadata, cause) in cases {
        world.control(json!({"metadata": metadata}));
        assert_has(refusal(str::to_owned), cause);
    }
    assert_eq!(world.count("authorization_code"), 0);
    let shared = rig.fails(&["skill", "login", "tracker", "--scope", "shared"]);
    assert_has(shared, "shares the skill's login");
    let inline = "skills.tracker.oauth = { client_id = 'a', client_secret = 'hunter-two' }\n";
    rig.configure(&(skill("mcp") + inline));
    let printed = rig.fails(&["check"]);
    assert!(printed.contains("reference") && !printed.contains("hunter"));

    rig.configure(&skill("mcp"));
    world.rig.env.clear();
    for command in ["login", "try"] {
        let printed = world.rig.fails(&["skill", command, "tracker"]);
        assert_has(printed, "UnknownIssuer");
    }
}
