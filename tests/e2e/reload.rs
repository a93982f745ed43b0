//! Deploying by editing the file.

use std::{
    fs,
    io::Write,
    os::unix::fs::symlink,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{
    http::Endpoint,
    script::{WAIT, await_waiting, release},
    *,
};

const TOOLS: &str =
    "scopes = ['s']\n[scopes.s]\nskill = 'tools'\ntools = ['issues', 'slow', 'environment']\n";

#[track_caller]
fn await_groups(rig: &Rig, wanted: &[&str]) {
    rig.await_status(&format!("the groups {wanted:?}"), |status| {
        status["groups"].as_object().unwrap().keys().eq(wanted)
    });
}

#[test]
fn the_log_says_what_a_reload_has_changed() {
    let rig = Rig::start("[groups.a]\n[groups.b]");
    rig.reconfigure("[groups.b]\ntrigger = false\n[groups.c]");
    let detail = &rig.audit("reload")[0]["detail"];
    assert_eq!(detail, "group a removed, group b changed, group c added");

    rig.write("test.toml", "[groups.b");
    rig.fails(&["reload"]);
    rig.reconfigure("[groups.b]\ntrigger = false\n[groups.c]");
    let newest = rig.audit("reload").pop().unwrap();
    assert_eq!(
        newest["detail"],
        "the config is valid again, and nothing changed"
    );
}

#[test]
fn an_edit_applies_however_it_is_made() {
    let rig = Rig::start("include = ['conf.d/*.toml']\n[groups.a]");
    fs::write(
        rig.path("test.toml"),
        "include = ['conf.d/*.toml']\n[groups.b]",
    )
    .unwrap();
    await_groups(&rig, &["b"]);
    rig.write("conf.d/new.toml", "[groups.c]");
    await_groups(&rig, &["b", "c"]);
    rig.write("conf.d/new.toml", "[groups.d]");
    await_groups(&rig, &["b", "d"]);
    fs::remove_dir_all(rig.path("conf.d")).unwrap();
    await_groups(&rig, &["b"]);
    rig.write("conf.d/again.toml", "[groups.e]");
    await_groups(&rig, &["b", "e"]);
}

#[test]
fn a_git_checkout_applies() {
    let rig = Rig::start("include = ['conf.d/*.toml']");
    let git = |line: &str| {
        let done = Command::new("git")
            .args(["-c", "user.name=t", "-c", "user.email=t@example.test"])
            .args(line.split(' '))
            .current_dir(rig.path(""))
            .output();
        assert!(done.unwrap().status.success(), "{line}");
    };
    git("init -q");
    for name in ["one", "two"] {
        rig.write("conf.d/groups.toml", format!("[groups.{name}]"));
        [
            &format!("checkout -qb {name}"),
            "add conf.d",
            "commit -qm x",
        ]
        .into_iter()
        .for_each(git);
    }
    await_groups(&rig, &["two"]);
    git("checkout -q one");
    await_groups(&rig, &["one"]);
}

#[test]
fn a_swapped_symlink_applies_and_the_daemon_never_writes_the_config() {
    let rig = Rig::new(script::obey);
    rig.configure("");
    rig.remove("test.toml");
    let swap = |generation: &str| {
        rig.write(
            &format!("store/{generation}/test.toml"),
            format!("[groups.{generation}]"),
        );
        symlink(generation, rig.path("store/next")).unwrap();
        fs::rename(rig.path("store/next"), rig.path("store/..data")).unwrap();
    };
    swap("one");
    symlink("store/..data/test.toml", rig.path("test.toml")).unwrap();
    let before = fs::metadata(rig.path("config.toml"))
        .unwrap()
        .modified()
        .unwrap();
    rig.run();
    for generation in ["two", "three"] {
        swap(generation);
        await_groups(&rig, &[generation]);
    }
    rig.stop();
    assert!(rig.path("test.toml").is_symlink());
    assert_eq!(
        fs::metadata(rig.path("config.toml"))
            .unwrap()
            .modified()
            .unwrap(),
        before
    );
}

#[test]
fn an_edit_applies_in_a_directory_that_is_never_quiet() {
    let rig = Rig::start("[groups.a]");
    let done = AtomicBool::new(false);
    let noise = rig.path("noise.log");
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..60_000)
                .take_while(|_| !done.load(Ordering::Relaxed))
                .for_each(|_| {
                    fs::write(&noise, "x").unwrap();
                    thread::sleep(Duration::from_millis(1));
                })
        });
        rig.configure("[groups.b]");
        await_groups(&rig, &["b"]);
        done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn a_half_written_or_invalid_file_changes_nothing_and_the_cli_still_finds_the_daemon() {
    let rig = Rig::start("[groups.a]\n[groups.b]");
    thread::sleep(Duration::from_millis(300));
    let mut file = fs::File::create(rig.path("test.toml")).unwrap();
    file.write_all(b"[groups.a]\n").unwrap();
    thread::sleep(Duration::from_millis(900));
    assert_eq!(rig.status()["config"]["reloads"], 0);
    file.write_all(b"[groups.b]\n[groups.c]\n").unwrap();
    drop(file);
    await_groups(&rig, &["a", "b", "c"]);

    let good = rig.read("config.toml");
    rig.write("config.toml", "[daemon\nstate_dir = ");
    assert!(rig.fails(&["reload"]).contains("config.toml:1:"));
    assert!(rig.status()["config"]["error"].is_string());
    await_groups(&rig, &["a", "b", "c"]);
    rig.write("config.toml", good);
    rig.await_status("the mended config", |status| {
        status["config"]["error"].is_null()
    });
}

#[test]
fn a_rotated_secret_or_an_edited_manifest_restarts_only_its_own_skill() {
    let rig = Rig::new(script::obey);
    rig.write("secret", "short\n");
    rig.write("manifest/skill.toml", "env.EDITION = 'first'");
    rig.configure(&format!(
        "{HOME}{TOOLS}[skills.tools]\nfrom = 'manifest'\nenv.SECRET.file = 'secret'"
    ));
    rig.run();
    let chat = rig.status()["skills"]["chat"]["pid"].take();
    let variable = |name: &str| rig.mcp("main/s").call_json("environment", json!({}))[name].take();
    rig.write("secret", "other\n");
    until("the new secret", || variable("SECRET") == "other");
    rig.write("manifest/skill.toml", "env.EDITION = 'second'");
    until("the new manifest", || variable("EDITION") == "second");
    assert_eq!(rig.status()["skills"]["chat"]["pid"], chat);
}

#[test]
fn sighup_reloads_what_no_watch_can_see() {
    let rig = Rig::start("[groups.a]");
    thread::sleep(Duration::from_millis(300));
    fs::hard_link(rig.path("test.toml"), rig.path("servers/alias")).unwrap();
    fs::write(rig.path("servers/alias"), "[groups.b]").unwrap();
    signal(rig.pid(), Signal::HUP);
    await_groups(&rig, &["b"]);
}

#[test]
fn calls_and_turns_in_flight_finish_and_a_revocation_holds_from_the_next_call() {
    let rig = Rig::start(&format!("{HOME}{TOOLS}"));
    rig.say("home", "pia", WAIT);
    await_waiting(&rig, "main");
    let mcp = rig.mcp("main/s");
    let container = rig.status()["groups"]["main"]["container"].take();
    let in_flight = thread::spawn(move || mcp.call("slow", json!({"seconds": 2})));
    until("the call", || !rig.lines("tools/started.jsonl").is_empty());
    let old = rig.status()["skills"]["tools"]["pid"].as_u64().unwrap();
    rig.reconfigure(HOME);
    assert_eq!(in_flight.join().unwrap().unwrap(), "done ");
    until("the unused server's end", || !is_running(old));
    release(&rig, "main");
    assert_eq!(rig.await_sent("home", 1), ["released"]);
    let call = r#"curl -s 127.0.0.1:19701/mcp/main -d '{"id":1,"method":"tools/call","params":{"name":"s__issues"}}'"#;
    assert!(rig.shell("main", call).contains("no scope"));
    assert_eq!(rig.status()["groups"]["main"]["container"], container);
}

#[test]
fn a_setting_that_needs_a_restart_is_named_and_the_rest_applies() {
    let rig = Rig::start("[groups.a]");
    rig.configure("[daemon]\nstate_dir = 'elsewhere'\n[groups.b]");
    assert!(
        rig.ok(&["reload"])
            .contains("daemon.state_dir keeps its old value")
    );
    assert_eq!(
        rig.status()["config"]["needs_restart"],
        json!(["daemon.state_dir"])
    );
    assert_eq!(
        rig.shell("b", "echo here | tee note"),
        rig.read("state/groups/b/note").trim()
    );
    assert!(!rig.path("elsewhere").exists());
}

#[test]
fn a_group_that_leaves_the_config_keeps_its_data() {
    let rig = Rig::start("[groups.a]");
    rig.shell("a", "echo kept > note");
    let [container] = rig.containers().try_into().unwrap();
    rig.reconfigure("[groups.b]");
    until("its sandbox to go", || {
        !rig.containers().contains(&container)
    });
    assert!(rig.mcp("a").send(reqwest::Method::GET, "").is_err());
    rig.reconfigure("[groups.a]");
    assert_eq!(rig.shell("a", "cat note"), "kept");
    assert!(
        rig.model
            .requests()
            .last()
            .unwrap()
            .body
            .to_string()
            .contains("echo kept")
    );
}

#[test]
fn a_waiting_message_follows_its_chat_and_its_senders_rights() {
    let stuck =
        "[groups.a]\nchats = ['chat:home']\ntrigger = false\nimage = 'localhost/no-such-image'";
    let rig = Rig::start(stuck);
    rig.say("home", "ugo", "from a stranger");
    rig.say("home", "pia", "from the owner");
    rig.await_status("both", |status| status["queues"]["inbox"] == 2);
    rig.reconfigure(
        "[groups.b]\nchats = ['chat:home']\ntrigger = false\nadmin = true\nsenders = ['chat:pia']",
    );
    rig.settle();
    assert_eq!(rig.sent("home").last().unwrap(), "re: from the owner");
    assert!(
        !rig.model.requests()[0]
            .body
            .to_string()
            .contains("stranger")
    );
}

#[test]
fn two_hundred_reloads_fail_no_call_and_lose_no_message() {
    // Every one changes a scope and a group, and every twentieth restarts both servers.
    let config = |n: usize| {
        format!(
            "{HOME}instructions = '{n}'\n{TOOLS}description = '{n}'\n[skills.tools]\nenv.N = '{0}'\n[skills.chat]\nenv.N = '{0}'",
            n / 20
        )
    };
    let rig = Rig::start(&config(0));
    let done = AtomicBool::new(false);
    let mcp = rig.mcp("main/s");
    let calls = thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let going = (0..100_000).take_while(|_| !done.load(Ordering::Relaxed));
            going
                .map(|n| {
                    (
                        mcp.call("issues", json!({"state": n})),
                        thread::sleep(Duration::from_millis(5)),
                    )
                        .0
                })
                .collect::<Vec<_>>()
        });
        for n in 1..=200 {
            rig.configure(&config(n));
            rig.ok(&["reload"]);
            if n % 4 == 0 {
                rig.say("home", "pia", &n.to_string());
            }
        }
        done.store(true, Ordering::Relaxed);
        caller.join().unwrap()
    });
    assert!(calls.len() > 50);
    assert_eq!(calls.iter().find(|call| call.is_err()), None);
    rig.settle();
    assert_eq!(rig.status()["config"]["reloads"], 200);
    let answered = rig
        .sent("home")
        .iter()
        .map(|reply| reply.replace("re: ", "").replace("\n\n", " | "))
        .collect::<Vec<_>>()
        .join(" | ");
    assert_eq!(
        answered,
        (1..=50)
            .map(|n| (4 * n).to_string())
            .collect::<Vec<_>>()
            .join(" | ")
    );
}

#[test]
fn a_removed_container_or_a_killed_podman_is_put_right() {
    let rig = Rig::start("[groups.a]");
    rig.ask("a", "hello");
    podman(&[
        "rm",
        "--force",
        rig.status()["groups"]["a"]["container"].as_str().unwrap(),
    ]);
    assert_eq!(rig.ask("a", "again"), "re: again");
    rig.processes()
        .iter()
        .filter(|(_, command)| command.contains("system service"))
        .for_each(|(pid, _)| signal(*pid, Signal::KILL));
    rig.reconfigure("[groups.a]\n[groups.b]");
    assert_eq!(rig.ask("b", "hello"), "re: hello");
}

#[test]
fn a_second_daemon_on_the_same_state_is_refused() {
    let rig = Rig::start("[groups.a]");
    assert!(rig.fails(&["run"]).contains("already running"));
    assert_eq!(rig.status()["pid"], rig.pid());
    assert!(!rig.mcp("a").tools().is_empty());
}

#[test]
fn the_port_opens_by_reload_with_health_and_metrics_and_a_taken_one_refuses_it() {
    let rig = Rig::start("[groups.a]");
    let taken = std::net::TcpListener::bind(("127.0.0.1", rig.port)).unwrap();
    rig.configure(&format!(
        "[daemon]\nlisten = '127.0.0.1:{{port}}'\n[groups.b]\n{TOOLS}"
    ));
    assert!(rig.fails(&["reload"]).contains("cannot listen"));
    await_groups(&rig, &["a"]);
    drop(taken);
    rig.ok(&["reload"]);
    rig.mcp("b/s").call("issues", json!({})).unwrap();
    assert_eq!(Endpoint::tcp(rig.port, "/healthz").get().body, "ok\n");
    let metrics = Endpoint::tcp(rig.port, "/metrics").get().body;
    assert!(
        metrics.contains("nonnaclaw_skill_up{skill=\"tools\"} 1\n")
            && metrics.contains("nonnaclaw_events_total{kind=\"tool\"} 1\n"),
        "{metrics}"
    );
}

#[test]
fn the_log_filters_follows_and_needs_no_daemon() {
    let rig = Rig::start(&format!("[groups.b]\n[groups.a]\n{TOOLS}"));
    let mut follower = rig
        .command(&["log", "-f", "-g", "a"])
        .stdout(fs::File::create(rig.path("followed")).unwrap())
        .spawn()
        .unwrap();
    rig.mcp("b").call("s__issues", json!({})).unwrap_err();
    rig.mcp("a")
        .call("s__issues", json!({"state": "two\nlines"}))
        .unwrap();
    until("the entry", || rig.read("followed").contains("s__issues"));
    rig.stop();
    follower.wait().unwrap();
    assert_eq!(rig.read("followed").lines().count(), 1);
    assert!(
        rig.ok(&["log", "--kind", "refusal", "--since", "1h"])
            .contains("b          refusal  s__issues")
    );
    assert_eq!(rig.ok(&["log", "-n", "2"]).lines().count(), 2);
}

#[test]
fn doctor_names_each_fault_with_its_fix() {
    let rig = Rig::new(script::obey);
    rig.configure("[groups.a]");
    assert!(
        rig.ok(&["doctor"])
            .contains("ok       container runtime: Podman")
    );
    rig.configure(&format!("[groups.a]\n{TOOLS}[skills.tools]\ncommand = 'no-such-program'\n[models.default]\nkey.env = 'UNSET'"));
    let report = rig.fails(&["doctor"]);
    assert!(
        report.contains("UNSET")
            && report.contains("`no-such-program` is not found\n         fix: install it"),
        "{report}"
    );
    assert!(rig.ok(&["completions", "bash"]).contains("doctor"));
}

#[test]
fn doctor_fails_while_a_channels_polls_or_sends_fail() {
    let rig = Rig::start(HOME);
    assert!(rig.ok(&["doctor"]).contains("ok       skill chat: "));

    rig.write("chat/fail", "");
    rig.say("home", "pia", "hello");
    rig.await_status("the failed send", |status| {
        status["queues"]["failing"][0].is_object()
    });
    let report = rig.fails(&["doctor"]);
    assert!(
        report.contains("FAILED   sending fails in chat:home: ")
            && report.contains("the service is down"),
        "{report}"
    );

    rig.write("chat/garble", "");
    rig.await_status("the failed poll", |status| {
        status["skills"]["chat"]["error"].is_string()
    });
    let report = rig.fails(&["doctor"]);
    assert!(
        report.contains("FAILED   skill chat: ") && !report.contains("ok       skill chat: "),
        "{report}"
    );
}

#[test]
fn systemd_hears_of_readiness_reloads_the_watchdog_and_the_end() {
    let mut rig = Rig::new(script::obey);
    let socket = std::os::unix::net::UnixDatagram::bind(rig.path("notify")).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    rig.env
        .push(("NOTIFY_SOCKET".into(), rig.fill("{dir}/notify")));
    rig.configure("[groups.a]");
    let script =
        format!("WATCHDOG_USEC=2000000 WATCHDOG_PID=$$ exec {BINARY} run --json 2>daemon.log");
    rig.binary = "/bin/sh".into();
    let mut daemon = rig.command(&["-c", &script]).spawn().unwrap();
    let hear = |wanted: &str| {
        let mut said = [0; 1024];
        while !socket
            .recv(&mut said)
            .map(|length| String::from_utf8_lossy(&said[..length]).contains(wanted))
            .unwrap()
        {}
    };
    ["READY=1\nSTATUS=1 groups", "WATCHDOG=1"]
        .into_iter()
        .for_each(hear);
    signal(daemon.id().into(), Signal::HUP);
    ["RELOADING=1\nMONOTONIC_USEC=", "READY=1"]
        .into_iter()
        .for_each(hear);
    signal(daemon.id().into(), Signal::TERM);
    hear("STOPPING=1");
    assert!(daemon.wait().unwrap().success());
    assert_eq!(
        rig.lines("daemon.log").last().unwrap()["message"],
        "stopping"
    );
}

#[test]
fn a_command_reaches_only_the_daemon_of_the_config_that_it_names() {
    let rig = Rig::start("[groups.a]");
    rig.write("other.toml", "daemon.state_dir = 'state'");
    assert!(
        rig.fails(&["-c", "other.toml", "reload"])
            .contains("no daemon is running")
    );
    assert!(
        rig.fails(&["-c", "typo.toml", "backup", "copy"])
            .contains("no config")
    );
    assert!(
        rig.ok(&["-c", "chat/../config.toml", "plan", "config.toml"])
            .contains("No changes")
    );
    assert!(
        rig.ok(&["plan", "config.toml", "--set", "daemon.state_dir=elsewhere"])
            .contains("state_dir")
    );
}

#[test]
fn a_closed_output_changes_no_exit_status() {
    let rig = Rig::new(script::obey);
    for (config, status) in [("[groups.a]", 0), ("[groups.a]\nscopes = ['none']", 1)] {
        rig.configure(config);
        for args in [&["check"][..], &["check", "--json"]] {
            let closed = || std::io::pipe().unwrap().1;
            assert_eq!(
                rig.command(args)
                    .stdout(closed())
                    .stderr(closed())
                    .status()
                    .unwrap()
                    .code(),
                Some(status)
            );
        }
    }
}
