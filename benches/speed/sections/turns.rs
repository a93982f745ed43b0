//! Reading the record of turns.

use crate::{
    harness::{Rig, now_ms},
    process::rss,
    report::{cell, compare, note, size, time},
    setup::{chat_groups, chat_skill, command, rig},
    sized,
};

const GROUPS: usize = 10;
const DAY_MS: usize = 86_400_000;

/// The id of the first turn, which has one call for every twenty turns in the store.
const LONG_TURN: &str = "a00000000000";
/// The id of the second turn, which has three calls, as all later ones do.
const SHORT_TURN: &str = "a00000000001";

/// Adds finished turns over the last 20 days, which retention keeps.
pub fn fill(rig: &Rig, count: usize) {
    let first_start = now_ms() as usize - 20 * DAY_MS;
    let step = 20 * DAY_MS / count;
    let long_turn_calls = count / 20;
    rig.sql(&format!(
        "PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN;
        CREATE TEMP VIEW numbers AS
            WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up LIMIT {count})
            SELECT n FROM up;
        INSERT INTO turns (number, id, grp, chat, started, ended, outcome, tokens)
            SELECT n + 1, printf('a%011x', n), 'g' || (n % {GROUPS}), 'chat:c' || (n % {GROUPS}),
                   {first_start} + n * {step}, {first_start} + n * {step} + 900, 'answered', 1200
            FROM numbers;
        CREATE TEMP VIEW calls AS
            SELECT number, started, column1 AS call FROM turns, (VALUES (1), (2), (3))
            WHERE number > 1
            UNION ALL
            SELECT 1, {first_start}, n + 1 FROM numbers WHERE n < {long_turn_calls};
        INSERT INTO events (turn, at, body)
            SELECT number, started, iif(
                column1 = 'call',
                json_object('type', 'call', 'call', call, 'tool', 'bash', 'place', 'sandbox',
                            'arguments', json_object('command', 'cat notes.md') || ''),
                json_object('type', 'result', 'call', call, 'failed', json('false'),
                            'output', printf('%.300c', 'x'))
            )
            FROM calls, (VALUES ('call'), ('result')) ORDER BY number, call, column1;
        COMMIT; PRAGMA wal_checkpoint(TRUNCATE);"
    ));
}

pub fn run() {
    compare("Turns", [100, sized(100_000, 2000)], |count| {
        let rig = rig(&(chat_groups(GROUPS, GROUPS) + &chat_skill("200ms")));
        rig.run();
        rig.stop();
        fill(&rig, count);
        let measure = |label: &str, line: &str, expected: &str| {
            let args: Vec<_> = line.split(' ').collect();
            cell(label, time(command(&rig, &args, expected)))
        };
        let mut column = vec![measure("`turns`, with no daemon", "turns", "answered")];

        rig.run();
        let show_short = format!("turns show {SHORT_TURN}");
        let show_long = format!("turns show {LONG_TURN}");
        let last_call = format!("Call {}: bash", count / 20);
        column.extend([
            measure("`turns`", "turns", "answered"),
            measure("`turns -g g3`", "turns -g g3", "chat:c3"),
            measure("`turns --since 1d`", "turns --since 1d", "answered"),
            measure("`turns show`, three calls", &show_short, "Call 3: bash"),
            measure("`turns show`, the longest turn", &show_long, &last_call),
            measure("`chat -g g0 -m hello`", "chat -g g0 -m hello", "re: hello"),
            cell("The daemon's RSS afterwards", size(rss(rig.pid()))),
        ]);
        column
    });
    note(
        "The longest turn has one call for every twenty turns. The database is in the page cache.",
    );
}
