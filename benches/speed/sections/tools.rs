//! The other ways to call a tool, and long lists of tools.

use std::time::Duration;

use crate::{
    client::{
        http::{Address, Clients},
        pipe::Pipe,
    },
    harness::Rig,
    probe,
    relays::{Link, Relay, Speed, race},
    report::{cell, compare, note, table, time},
    setup::{SCOPED, command, echo_skill, rig, running, start_up},
};

fn socket(rig: &Rig, path: &'static str) -> Clients {
    Clients::new(
        Address::Socket(rig.path("state/run/groups/main/gateway.sock")),
        path,
    )
}

pub fn ways() {
    let rig = running(&format!("{SCOPED}{}", echo_skill(1)));
    let connect = Pipe::open(&mut rig.command(&["connect", "main", "site"]));
    let mut relays = [
        Relay::ours(
            "The group's socket",
            &rig,
            Link::Http(socket(&rig, "/mcp/main/site")),
        ),
        Relay::ours("`connect`", &rig, Link::Pipe(connect)),
    ];
    let speeds = race(&mut relays, 5);
    let mut rows: Vec<_> = relays
        .iter()
        .zip(speeds)
        .map(|(relay, speed)| speed.row(relay.name))
        .collect();

    probe::install(&rig);
    let [many, small, large] =
        ["16 100", "1 100", "1 1000000"].map(|load| probe::inside(&rig, &format!("files {load}")));
    rows.push(vec![
        "File IPC, in the sandbox".into(),
        format!("{:.0}", 16.0 / many),
        time(small),
        time(large),
    ]);
    table(&Speed::HEAD, rows);
    note(
        "File IPC sends 16 calls at once and waits for all. Its calls are part of a turn, so they are journalled.",
    );
}

pub fn lists() {
    compare("Tools", [5, 500], |tools| {
        let rig = rig(&format!(
            "{}{}",
            SCOPED.replace("['echo']", "['echo*']"),
            echo_skill(tools)
        ));
        let start = start_up(&rig);
        let call = Relay::listen("", &rig)
            .load(1, 100, Duration::from_millis(300))
            .unwrap();
        rig.ask("main", "Warm the sandbox.");
        let turn = command(&rig, &["chat", "-g", "main", "-m", "hello"], "re: hello");
        let request = rig.model.requests().pop().unwrap();
        let is_listed = request.tools().contains(&"site__echo".into());
        assert!(is_listed || request.system().contains("site__*:\necho\n"));
        vec![
            cell("Start-up (one run)", time(start)),
            cell(
                "`tools/list` of the scope",
                time(socket(&rig, "/mcp/main/site").list(tools)),
            ),
            cell(
                "`tools/list` of the group, as engines get it",
                time(socket(&rig, "/mcp/main").list(if is_listed { tools } else { 0 })),
            ),
            cell("A call", time(call.median)),
            cell("`status`", time(command(&rig, &["status"], "main"))),
            cell("A warm turn, by `chat -m`", time(turn)),
        ]
    });
}
