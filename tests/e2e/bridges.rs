//! Supervision of servers.

use std::thread;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

const ALL: &str = "[groups.a]\nscopes = ['s']\n[scopes.s]\nskill = 'tools'\ntools = ['*']\n";

fn pid(rig: &Rig) -> u64 {
    rig.status()["skills"]["tools"]["pid"].as_u64().unwrap()
}

#[test]
fn a_dead_server_fails_its_calls_at_once_and_comes_back() {
    let rig = Rig::start(ALL);
    let first = pid(&rig);
    let mcp = rig.mcp("a/s");
    let waiting = thread::spawn(move || mcp.call("slow", json!({"seconds": 600})));
    until("the call", || !rig.lines("tools/started.jsonl").is_empty());
    signal(first, Signal::KILL);
    assert!(
        waiting
            .join()
            .unwrap()
            .unwrap_err()
            .contains("did not answer")
    );
    assert_eq!(
        rig.mcp("a/s").call("large", json!({"size": 2})).unwrap(),
        "xx"
    );
    assert_ne!(pid(&rig), first);
}

#[test]
fn a_hung_server_times_out_and_is_replaced() {
    let rig = Rig::start(&format!("{ALL}[skills.tools]\ntimeout = '1s'"));
    let first = pid(&rig);
    rig.write("tools/hang", "");
    assert!(
        rig.mcp("a/s")
            .call("large", json!({"size": 1}))
            .unwrap_err()
            .contains("within 1s")
    );
    until("the hung server's end", || !is_running(first));
    rig.remove("tools/hang");
    until("its successor", || {
        rig.mcp("a/s").call("large", json!({"size": 1})).is_ok()
    });
}

#[test]
fn a_call_past_its_deadline_is_cancelled_at_a_server_that_stays() {
    let rig = Rig::start(&format!("{ALL}[skills.tools]\ntimeout = '1s'"));
    let first = pid(&rig);
    assert!(
        rig.mcp("a/s")
            .call("slow", json!({"seconds": 600}))
            .is_err()
    );
    until("the cancellation", || {
        rig.lines("tools/cancelled.jsonl").len() == 1
    });
    assert_eq!(pid(&rig), first);
}

#[test]
fn a_servers_whole_process_group_ends_with_it_and_with_a_killed_daemon() {
    let rig = Rig::start(ALL);
    let spawn = || {
        rig.mcp("a/s")
            .call("spawn", json!({}))
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let grandchild = spawn();
    assert!(rig.mcp("a/s").call("crash", json!({})).is_err());
    until("the grandchild's end", || !is_running(grandchild));
    let grandchild = spawn();
    let server = pid(&rig);
    rig.kill();
    until("the orphans' end", || {
        !is_running(grandchild) && !is_running(server)
    });
}

#[test]
fn one_broken_skill_holds_up_no_other_and_is_tried_without_end() {
    let broken = "[skills.broken]\ncommand = 'sh'\ncwd = 'tools'
        args = ['-c', 'test -e mended || { echo no licence >&2; exit 7; }; exec /usr/bin/python3 -B ../servers/tools.py']
        [skills.absent]\ncommand = 'no-such-program'
        [scopes.b]\nskill = 'broken'\ntools = ['large']\n[scopes.c]\nskill = 'absent'\ntools = ['x']";
    let rig = Rig::start(&format!(
        "{}{broken}",
        ALL.replace("['s']", "['s', 'b', 'c']")
    ));
    let status = rig.status();
    assert_eq!(status["skills"]["broken"]["state"], "failed");
    assert!(
        status["skills"]["broken"]["error"]
            .as_str()
            .unwrap()
            .contains("no licence"),
        "{status}"
    );
    assert!(
        status["skills"]["absent"]["error"]
            .as_str()
            .unwrap()
            .contains("no-such-program")
    );
    assert!(
        rig.mcp("a")
            .call("b__large", json!({"size": 1}))
            .unwrap_err()
            .contains("is down")
    );
    assert!(rig.mcp("a").call("s__large", json!({"size": 1})).is_ok());
    rig.write("tools/mended", "");
    until("the mended server", || {
        rig.mcp("a").call("b__large", json!({"size": 1})).is_ok()
    });
}

#[test]
fn noise_on_stdout_goes_to_the_log_and_spoils_no_answer() {
    let rig = Rig::start(ALL);
    assert_eq!(rig.mcp("a/s").call("noisy", json!({})).unwrap(), "heard");
    assert!(rig.read("state/logs/tools.log").contains("a stray line"));
}

#[test]
fn a_server_gets_a_private_home_and_none_of_the_daemons_variables() {
    let rig = Rig::start(&format!("{ALL}[skills.tools]\nenv.DATA = '{{state}}/data'"));
    let env = rig.mcp("a/s").call_json("environment", json!({}));
    assert_eq!(env["HOME"], rig.fill("{dir}/state/skills/tools"));
    assert_eq!(env["DATA"], rig.fill("{dir}/state/skills/tools/data"));
    assert!(
        env.get("MODEL_KEY").is_none() && env.get("TOKEN").is_none() && env.get("PATH").is_some()
    );
}

#[test]
fn a_confined_server_cannot_change_its_manifest_and_is_told_of_its_read_only_directory() {
    let rig = Rig::new(script::obey);
    let manifest = "command = 'sh'\nargs = ['-c', 'echo \"place = 1\" >> skill.toml', '.']\n";
    rig.write("own/skill.toml", manifest);
    let config = "skills.own.from = 'own'\nscopes.s = { skill = 'own', tools = ['*'] }\ngroups.a.scopes = ['s']\n";
    rig.configure(config);
    rig.run();
    let hints = rig.status()["skills"]["own"]["hints"].to_string();
    assert!(
        hints.contains("could change its own") && hints.contains("own/DIRECTORY"),
        "{hints}"
    );

    rig.reconfigure(&format!(
        "{config}skills.own.paths = [{{ host = 'own', write = true }}]"
    ));
    let error = rig.status()["skills"]["own"]["error"].to_string();
    assert!(error.contains("could change its own"), "{error}");
    assert_eq!(rig.read("own/skill.toml"), manifest);
}
