//! Each command, from its start to its exit, while the daemon runs.

use super::config::{edition, fleet};
use crate::{
    client::pipe::Pipe,
    harness::Rig,
    process::await_quiet,
    report::{cell, compare, note, time, timed, typical},
    setup::{command_once, running},
    sized,
};

/// Each with something that it must print. `FRESH` is a path that does not exist yet.
const COMMANDS: &[(&str, &str)] = &[
    ("--version", "nonnaclaw"),
    ("init --offline -c FRESH/config.toml", "Wrote"),
    ("schema", "properties"),
    ("completions bash", "complete"),
    ("check", "is valid"),
    ("check --live", "is valid"),
    ("lock --set daemon.lock_file=FRESH", ""),
    ("plan config.toml next/config.toml", "Edition 1."),
    ("plan next/config.toml", "Edition 1."),
    ("explain g0", "owner-0"),
    ("config show", "owner-0"),
    ("status", "g0"),
    ("tasks", "t0-1"),
    ("tasks --next 10 --json", "t0-1"),
    ("log", "started"),
    ("usage --by group", "g0"),
    ("queue", ""),
    ("approve", ""),
    ("reload", "runs the current config"),
    ("backup FRESH", ""),
    ("chat -g g0 -m hello", "re: hello"),
    ("doctor", ""),
    ("skill list", "chat"),
    ("skill add builtin:matrix", "[skills.matrix]"),
    ("skill try tools", "echo"),
    ("skill logs tools", "ready"),
    ("import old --set daemon.state_dir=FRESH", "groups.g0"),
];

/// An install of the original in old/, whose groups each have a memory and five tasks.
fn original(rig: &Rig, groups: usize) {
    let mut sql = String::from(
        "BEGIN; CREATE TABLE registered_groups (jid, name, folder, container_config);
        CREATE TABLE scheduled_tasks (id, group_folder, prompt, schedule_type, schedule_value, next_run, status);",
    );
    for group in 0..groups {
        rig.write(&format!("old/groups/g{group}/CLAUDE.md"), "Answer briefly.");
        sql += &format!(
            "INSERT INTO registered_groups (jid, folder) VALUES ('{group}@g.us', 'g{group}');"
        );
        for day in 1..=5 {
            let task = format!(
                "'t{group}-{day}', 'g{group}', 'What is new?', 'cron', '0 8 * * {day}', NULL, 'active'"
            );
            sql += &format!("INSERT INTO scheduled_tasks VALUES ({task});");
        }
    }
    rig.write("old/store/messages.db", "");
    rusqlite::Connection::open(rig.path("old/store/messages.db"))
        .unwrap()
        .execute_batch(&(sql + "COMMIT"))
        .unwrap();
}

pub fn run() {
    compare("Groups", [1, sized(1000, 100)], |groups| {
        let config = fleet(groups);
        let rig = running(&config);
        rig.write("next/config.toml", rig.read("config.toml"));
        rig.write("next/test.toml", edition(&config, 1));
        rig.write(
            "state/logs/tools.log",
            "The server is ready.\n".repeat(10 * groups),
        );
        original(&rig, groups);
        rig.ask("g0", "Warm the sandbox.");
        await_quiet(rig.pid());
        let mut runs = 0;
        let measure = |(line, expected): &(&str, &str)| {
            let seconds = typical(9, || {
                runs += 1;
                let line = line.replace("FRESH", &format!("fresh/{runs}"));
                command_once(&rig, &line.split(' ').collect::<Vec<_>>(), expected)
            });
            cell(&format!("`{line}`"), time(seconds))
        };
        rig.write("fresh/.keep", "");
        let mut column: Vec<_> = COMMANDS.iter().map(measure).collect();
        let connect = typical(9, || {
            timed(|| drop(Pipe::open(&mut rig.command(&["connect", "g0"]))))
        });
        column.push(cell(
            "`connect g0`, to the end of the handshake",
            time(connect),
        ));
        column
    });
    note(
        "Each group has a chat, a scope and five schedules. The sandbox is warm, and the model answers at once.",
    );
}
