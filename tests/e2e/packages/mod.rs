//! Skills whose server comes from a registry on loopback, or from an image.

pub mod image;

use std::{
    fs,
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    engine::{has, lacks},
    harness::*,
    web::Site,
};

const SECRET: &str = "made-up-secret-of-the-notes";

/// tests/servers/registry.py, which works in the rig's directory.
struct Registry {
    process: Child,
    port: u16,
    unlisted: Site,
}

impl Registry {
    fn start(rig: &mut Rig) -> Self {
        let private_files = ["secret", "state/skills/notes/login", "shown/file"];
        for name in private_files {
            rig.write(name, SECRET);
        }
        rig.write(
            "servers/registry.py",
            include_str!("../../servers/registry.py"),
        );
        let port = free_port();
        let unlisted = Site::start();
        let process = Command::new("/usr/bin/python3")
            .args(["-B", "servers/registry.py"])
            .args([port.to_string(), unlisted.port.to_string()])
            .args(private_files.map(|name| rig.path(name)))
            .current_dir(rig.path(""))
            .spawn()
            .unwrap();
        let registry = Self {
            process,
            port,
            unlisted,
        };
        until("the registry", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        rig.env.extend([
            (
                "NPM_CONFIG_REGISTRY".into(),
                format!("http://127.0.0.1:{port}/npm/"),
            ),
            (
                "PIP_INDEX_URL".into(),
                format!("http://127.0.0.1:{port}/simple/"),
            ),
            ("NPM_TOKEN".into(), SECRET.into()),
        ]);
        registry
    }

    #[track_caller]
    fn assert_installer_was_confined(&self, report: &Value) {
        let found = report["found"].as_str().unwrap();
        has(found, &format!("reached {}", self.port));
        lacks(found, &format!("reached {}", self.unlisted.port));
        lacks(found, SECRET);
        lacks(found, KEY);
        assert_eq!(report["writable"], false);
        let first_on_path = report["path"].as_str().unwrap().split(':').next();
        has(first_on_path.unwrap(), "/state/packages/notes/");
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn config(package: &str, more: &str) -> String {
    format!(
        "[scopes.notes]\nskill = 'notes'\ntools = ['report']\n[groups.main]\nscopes = ['notes']
         [skills.notes]\npackage = '{package}'\nenv.KEY = {{ file = 'secret' }}
         paths = [{{ host = 'shown' }}]\n{more}"
    )
}

fn report(rig: &Rig) -> Value {
    rig.mcp("main/notes").call_json("report", json!({}))
}

fn installations(rig: &Rig) -> usize {
    let entries = fs::read_dir(rig.path("state/packages/notes")).unwrap();
    entries
        .flatten()
        .filter(|entry| entry.path().is_dir())
        .count()
}

fn move_to_a_new_machine(rig: &Rig) {
    let removal = "chmod -R u+w state/packages && rm -r state/packages";
    let mut shell = Command::new("sh");
    shell.args(["-c", removal]).current_dir(rig.path(""));
    assert!(shell.status().unwrap().success());
}

#[test]
fn an_npm_package_is_installed_once_and_outlasts_a_failed_upgrade() {
    let mut rig = Rig::new(script::obey);
    let registry = Registry::start(&mut rig);
    let notes = |version| config(&format!("npm:@acme/notes@{version}"), "");
    rig.configure(&notes("1.0.0"));

    // A daemon is killed while it installs. Then the next one and a command install at once.
    rig.write("hold", "");
    rig.spawn();
    until("the installer", || !rig.containers().is_empty());
    has(&rig.ok(&["status"]), "installing");
    assert_eq!(rig.status()["skills"]["notes"]["state"], "installing");
    rig.kill();
    let mut trial = rig.command(&["skill", "try", "notes"]);
    let mut trial = trial.stdout(Stdio::null()).spawn().unwrap();
    rig.remove("hold");
    rig.run();
    assert!(trial.wait().unwrap().success());
    registry.assert_installer_was_confined(&report(&rig));
    until("the hint", || {
        rig.ok(&["status"])
            .contains("tried to write in its package")
    });
    assert_eq!(rig.read("downloads").matches("notes-1.0.0").count(), 1);
    assert_eq!(installations(&rig), 1);

    let pid = rig.status()["skills"]["notes"]["pid"].clone();
    let has_failed = |status: &Value| status["skills"]["notes"]["package"]["error"].is_string();
    rig.reconfigure(&notes("2.0.0"));
    let status = rig.await_status("the upgrade to fail", has_failed);
    assert_eq!(status["skills"]["notes"]["pid"], pid);
    has(&rig.ok(&["status"]), "cannot install npm:@acme/notes@2.0.0");
    let log = rig.ok(&["skill", "logs", "notes"]);
    has(&log, "no compiler");
    has(&log, "`network` in [packages]");
    rig.stop();
    rig.run();
    assert_eq!(report(&rig)["version"], "1.0.0");

    rig.reconfigure(&notes("3.0.0"));
    until("the upgrade", || report(&rig)["version"] == "3.0.0");
    until("the old version to go", || installations(&rig) == 1);

    has(&rig.ok(&["lock"]), "npm:@acme/notes@3.0.0 is added");
    rig.stop();
    move_to_a_new_machine(&rig);
    rig.write("newer", "");
    rig.write("tampered", "");
    has(&rig.fails(&["skill", "try", "notes"]), "the lock file");
    assert_eq!(installations(&rig), 0);
    rig.remove("tampered");
    rig.run();
    assert_eq!(report(&rig)["dependency"], "1.0.0");
}

#[test]
fn a_pypi_package_is_installed_with_pip_and_locked_for_uv() {
    let mut rig = Rig::new(script::obey);
    let registry = Registry::start(&mut rig);
    let package = "pypi:notes-mcp[full]==1.0.0";
    let python = test_tool("uv/bin/python");
    let python = format!("[packages]\npython = {python:?}");
    rig.env
        .push(("PATH".into(), "/usr/bin:/bin:/usr/sbin".into()));
    rig.configure(&config(package, &python));
    rig.run();
    registry.assert_installer_was_confined(&report(&rig));
    rig.ok(&["lock"]);
    rig.stop();

    move_to_a_new_machine(&rig);
    rig.write("newer", "");
    let with_uv = format!("{}:/usr/bin:/bin:/usr/sbin", test_tool("uv/bin").display());
    rig.env.push(("PATH".into(), with_uv));
    rig.configure(&config(package, "place = 'host'"));
    rig.run();
    let on_host = report(&rig);
    registry.assert_installer_was_confined(&on_host);
    assert_eq!(on_host["dependency"], "1.0.0");
    rig.stop();

    rig.write("tampered", "");
    move_to_a_new_machine(&rig);
    has(&rig.ok(&["lock"]), "has other dependencies");
    let lock: Value = serde_json::from_str(&rig.read("nonnaclaw.lock")).unwrap();
    assert_eq!(lock["packages"][package]["helper"]["version"], "1.1.0");
}

#[test]
fn a_manifests_package_gives_way_to_a_server_that_is_there() {
    let rig = Rig::new(script::obey);
    let package_with = |manifests_command: &str, keys: &str| {
        let manifest = format!("package = 'npm:notes@1.0.0'\ncommand = '{manifests_command}'");
        rig.write("notes/skill.toml", manifest);
        rig.configure(&format!("[skills.notes]\nfrom = 'notes'\n{keys}"));
        rig.json(&["config", "show"])["config"]["skills"]["notes"]["package"].clone()
    };
    assert_eq!(package_with("not-installed", ""), "npm:notes@1.0.0");
    assert_eq!(package_with("sh", ""), Value::Null);
    assert_eq!(
        package_with("not-installed", "command = 'mine'"),
        Value::Null
    );
    let own_package = "package = 'npm:notes@2.0.0'";
    assert_eq!(package_with("sh", own_package), "npm:notes@2.0.0");
}
