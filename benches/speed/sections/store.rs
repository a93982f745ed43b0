//! A store with a long past.

use crate::{
    harness::{Rig, now_ms},
    process::{await_quiet, rss},
    report::{cell, compare, median, note, size, time},
    setup::{chat_groups, chat_skill, command, command_once, poll_to_model, rig, start_up},
    sized,
};

/// Enough that no group's audit trail is past its bound.
const GROUPS: usize = 10;

/// Adds handled messages over the last 20 days, which retention keeps. Each has its mark in `seen` and an
/// audit entry, and every fourth was answered.
pub fn fill(rig: &Rig, count: usize) {
    let span = 20 * 86_400_000;
    let now = now_ms() as usize;
    let from = now - span;
    let step = span / count;
    let sql = format!(
        "PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN;
        CREATE TEMP VIEW past AS
            WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {count})
            SELECT n, 'g' || (n / 4 % {GROUPS}) AS grp, 'chat:c' || (n / 4 % {GROUPS}) AS chat, {from} + n * {step} AS at,
                   n % 4 = 3 AS answered, 'Message ' || n || ' is about as long as most that people write.' AS text
            FROM numbers;
        INSERT INTO inbox (grp, chat, kind, sender, time, body, received, handled, outcome)
            SELECT grp, chat, iif(answered, 'turn', 'context'), 'pia', at, json_object('text', text), at, at,
                   iif(answered, 'answered', 'passed') FROM past;
        INSERT INTO seen SELECT chat, 'old-' || n, at, at, 0, NULL FROM past;
        INSERT INTO outbox (chat, text, created, attempts, tried, echoed, outcome)
            SELECT chat, text, at, 1, at, 1, 'sent' FROM past WHERE answered;
        INSERT INTO audit SELECT NULL, at, grp, 'message', chat, 'from pia: starts a turn' FROM past;
        COMMIT; PRAGMA wal_checkpoint(TRUNCATE);"
    );
    rig.sql(&sql);
    // Or the daemon's first commit would pay for writing all this out.
    std::fs::File::open(rig.path("state/nonnaclaw.db"))
        .unwrap()
        .sync_all()
        .unwrap();
}

pub fn run() {
    compare("Messages", [1000, sized(1_000_000, 20_000)], |count| {
        let rig = rig(&(chat_groups(GROUPS, GROUPS) + &chat_skill("200ms")));
        rig.run();
        rig.stop();
        fill(&rig, count);
        let mut column = vec![
            cell(
                "The database",
                size(rig.path("state/nonnaclaw.db").metadata().unwrap().len() as f64),
            ),
            cell(
                "`log`, with no daemon",
                time(command(&rig, &["log"], "from pia")),
            ),
            cell("Start-up (one run)", time(start_up(&rig))),
            cell(
                "Poll result to model request, just after (one run)",
                time(poll_to_model(&rig, "c0")),
            ),
        ];
        await_quiet(rig.pid());
        let warm = median((0..sized(11, 3)).map(|_| poll_to_model(&rig, "c0")));
        column.push(cell("Poll result to model request, warm", time(warm)));
        let commands = [
            ("chat -g g0 -m hello", "re: hello"),
            ("status", "g0"),
            ("log", "from pia"),
            ("log --group g3", "from pia"),
            ("log --kind daemon", "started"),
            ("log --since 1m", "started"),
            ("log --usage", "g0"),
            ("queue", ""),
            ("tasks", "no schedules"),
        ];
        column.extend(commands.map(|(line, expected)| {
            cell(
                &format!("`{line}`"),
                time(command(
                    &rig,
                    &line.split(' ').collect::<Vec<_>>(),
                    expected,
                )),
            )
        }));
        column.push(cell(
            "`backup` (one run)",
            time(command_once(&rig, &["backup", "copy"], "")),
        ));
        column.push(cell("The daemon's RSS afterwards", size(rss(rig.pid()))));
        assert!(
            rig.count("SELECT count(*) FROM inbox") as usize > count,
            "the past was pruned"
        );
        column
    });
    note("The database is in the page cache.");
}
