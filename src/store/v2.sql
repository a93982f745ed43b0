-- Format 2 adds the record of turns. The journal becomes part of it. Usage gains models,
-- schedules and money.

CREATE TABLE turns (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    id      TEXT NOT NULL UNIQUE,           -- what people call it
    grp     TEXT NOT NULL,
    chat    TEXT NOT NULL,
    task    TEXT,
    model   TEXT,
    started INTEGER NOT NULL,
    ended   INTEGER,
    outcome TEXT NOT NULL,
    tokens  INTEGER NOT NULL DEFAULT 0,
    cost    REAL NOT NULL DEFAULT 0,        -- in dollars, of the model calls that had a price
    unpriced_calls INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX turns_group ON turns (grp);
CREATE INDEX turns_started ON turns (started);
CREATE INDEX turns_running ON turns (number) WHERE ended IS NULL;

-- The inbox rows that each turn was to answer. A row has one turn for each try.
CREATE TABLE turn_messages (
    message INTEGER NOT NULL,
    turn    INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    PRIMARY KEY (turn, message)
) STRICT, WITHOUT ROWID;
CREATE INDEX turn_messages_message ON turn_messages (message);

-- Rows are only ever added, until their turn is removed.
CREATE TABLE events (
    id      INTEGER PRIMARY KEY,
    turn    INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    at      INTEGER NOT NULL,
    body    TEXT NOT NULL,                  -- an Event, as JSON
    journal TEXT                            -- a JournalMark, as JSON
) STRICT;
CREATE INDEX events_turn ON events (turn);

-- Format 1 journalled calls under the oldest inbox row of their turn. Each such row gets one turn
-- that is still open, with the same number. The daemon marks it as interrupted when it starts.
-- It made at least one model call, whose cost is not known.
INSERT INTO turns (number, id, grp, chat, task, started, outcome, unpriced_calls)
SELECT id, printf('%012x', id), grp, chat, task, received, 'running', 1
FROM inbox WHERE id IN (SELECT job FROM journal);

INSERT INTO turn_messages (message, turn) SELECT number, number FROM turns;

-- Format 1 did not note where a call ran, but the tool's name tells.
CREATE TEMP VIEW journalled AS
SELECT journal.*, turns.started,
       instr(tool, '__') > 0 OR tool IN (
           'send_message', 'send_file', 'schedule_task', 'pause_task', 'resume_task', 'cancel_task',
           'save_state', 'delete_state', 'register_group', 'unregister_group'
       ) AS on_host
FROM journal JOIN turns ON turns.number = journal.job;

INSERT INTO events (id, turn, at, body, journal)
SELECT 2 * id, job, started,
       json_object('type', 'call', 'call', id, 'tool', tool, 'arguments', arguments,
                   'place', iif(on_host, 'host', 'sandbox')),
       iif(on_host, json_object('effect', json_object('digest', digest)), NULL)
FROM journalled;

INSERT INTO events (id, turn, at, body, journal)
SELECT 2 * id + 1, job, started,
       json_object('type', 'result', 'call', id, 'output', result,
                   'failed', json(iif(json_valid(result) AND result -> '$.isError' = 'true', 'true', 'false'))),
       json_object('replay', result)
FROM journalled WHERE result IS NOT NULL;

DROP VIEW journalled;
DROP TABLE journal;

ALTER TABLE usage RENAME TO old_usage;

CREATE TABLE usage (
    day            TEXT NOT NULL,
    grp            TEXT NOT NULL,
    model          TEXT NOT NULL,           -- empty if it is not known
    task           TEXT NOT NULL,           -- empty outside a run of a schedule, or if not known
    calls          INTEGER NOT NULL,
    input          INTEGER NOT NULL,
    cached         INTEGER NOT NULL,
    cache_write    INTEGER NOT NULL,
    output         INTEGER NOT NULL,
    cost           REAL NOT NULL,           -- in dollars, of the calls that had a price
    unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (day, grp, model, task)
) STRICT, WITHOUT ROWID;

INSERT INTO usage SELECT day, grp, '', '', calls, input, 0, 0, output, 0, calls FROM old_usage;

-- The last day on which each group was told that its budget is spent.
CREATE TABLE budget_notices (
    grp TEXT PRIMARY KEY,
    day TEXT NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO budget_notices SELECT grp, max(day) FROM old_usage WHERE warned GROUP BY grp;

DROP TABLE old_usage;
