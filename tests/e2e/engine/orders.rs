//! What the agent runs besides turns: gates and servers.

use super::{MAIN, has, history, lacks, last};
use crate::harness::{HOME, Rig, script::obey, until};

#[test]
fn a_gate_runs_in_the_workspace_and_its_output_reaches_the_model() {
    let schedule = "[schedules.mail]\ngroup = 'main'\nevery = '100d'\nprompt = 'Read it.'\ngate = 'pwd; yes | head -c 1M'";
    let rig = Rig::start(&format!("{HOME}{schedule}"));
    rig.ok(&["tasks", "run", "mail"]);
    rig.await_sent("home", 1);
    has(&last(&rig).prompt(), "<gate-output>/workspace/group");
    assert!(last(&rig).prompt().len() < 20_000);
}

#[test]
fn a_server_runs_in_the_sandbox_and_ends_with_its_link() {
    let inner = "[skills.inner]\nplace = 'sandbox'\ncommand = 'python3'\nenv.COLOUR = 'plum'\n\
        args = ['-B', '/workspace/extra/servers/tools.py']\n[scopes.inner]\nskill = 'inner'\ntools = ['environment']";
    let group = format!("{MAIN}mounts = [{{ host = 'servers' }}]\n");
    let rig = Rig::new(obey);
    rig.configure(&format!("{group}scopes = ['inner']\n{inner}"));
    rig.run();
    let environment = rig.ask("main", "call: inner__environment");
    for part in ["plum", "/home/agent"] {
        has(&environment, part);
    }

    let processes = || rig.shell("main", "cat /proc/*/comm");
    has(&processes(), "python3");
    rig.reconfigure(&group);
    until("the server to end", || !processes().contains("python3"));
    has(
        &history(&last(&rig)),
        "<tools-unavailable>inner__environment<",
    );
    rig.ask("main", "/new");
    rig.ask("main", "hello");
    lacks(&last(&rig).tools().join(" "), "inner__");
}
