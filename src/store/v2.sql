-- Format 2 adds the record of turns. The journal becomes part of it. Usage gains models,
-- schedules and money. The rest is for late messages, the queue, renames, alerts, restores,
-- replies, edits, signs of life and memory.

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

-- The last day on which each chat was told that its group's budget is spent.
CREATE TABLE budget_notices (
    grp  TEXT NOT NULL,
    chat TEXT NOT NULL,                     -- empty if it is not known
    day  TEXT NOT NULL,
    PRIMARY KEY (grp, chat)
) STRICT, WITHOUT ROWID;

INSERT INTO budget_notices SELECT grp, '', max(day) FROM old_usage WHERE warned GROUP BY grp;

DROP TABLE old_usage;

-- New messages whose body or files are still to be fetched, and those behind them in their chat.
CREATE TABLE incomplete (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    chat TEXT NOT NULL,
    key  TEXT,                              -- its key in `seen`
    item TEXT NOT NULL,                     -- what `inbound.messages` yielded
    postponed INTEGER NOT NULL DEFAULT 0,   -- its voice note takes long, so later messages pass it
    error     TEXT                          -- why that cannot be transcribed now
) STRICT;
CREATE INDEX incomplete_chat ON incomplete (chat, id);

-- Format 1 did not read all of a chat's recent history, so looking back must not take it for new.
-- This holds for the chats that were declared up to the time in the table's one row.
CREATE TABLE unread_history (declared_by INTEGER) STRICT;
INSERT INTO unread_history SELECT max(declared_at) FROM chats WHERE primed;

-- A terminal has shown its user why the message was set aside. In format 1 that was the only way
-- in which a terminal's message was set aside.
ALTER TABLE inbox ADD COLUMN shown INTEGER NOT NULL DEFAULT 0;
UPDATE inbox SET shown = 1 WHERE outcome = 'set aside' AND task IS NULL AND chat GLOB 'terminal:*';

-- The piece has been given to the server, which has not answered yet.
ALTER TABLE outbox ADD COLUMN sending INTEGER NOT NULL DEFAULT 0;

-- An operator has dropped the piece. Its row stays, so that a late echo is still recognised.
ALTER TABLE outbox ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0;

-- The row is the notice about this failing piece. It never waits, and is kept only for its echo.
ALTER TABLE outbox ADD COLUMN notice_for INTEGER;
CREATE UNIQUE INDEX outbox_notices ON outbox (notice_for) WHERE notice_for NOT NULL;

-- Renames whose rows have moved, and whose files may not have. The next start finishes them.
CREATE TABLE unfinished_renames (
    kind     TEXT NOT NULL CHECK (kind IN ('group', 'skill')),
    old_name TEXT NOT NULL,
    new_name TEXT NOT NULL
) STRICT;

-- At most one row: the time that ages are counted up to, and the clock's jump away from it.
CREATE TABLE trusted_time (
    id            INTEGER PRIMARY KEY CHECK (id = 0),
    time          INTEGER NOT NULL,
    jumped_to     INTEGER,
    doubted_until INTEGER
) STRICT;

INSERT INTO trusted_time (id, time) SELECT 0, at FROM audit ORDER BY id DESC LIMIT 1;

-- What the owner has been told of, and has not yet been told is over.
CREATE TABLE alerts (
    key     TEXT PRIMARY KEY,
    level   INTEGER NOT NULL,               -- the owner is told again when it rises
    ending  TEXT NOT NULL                   -- what to say when it is over
) STRICT, WITHOUT ROWID;

-- When the daemon first started on this database after it had been a backup. At most one row.
CREATE TABLE restored (at INTEGER NOT NULL) STRICT;

-- Digests of the mapping and of the text with which a message was first listed.
ALTER TABLE seen ADD COLUMN version TEXT;

-- The id on its service of the message, or of the one that it edits.
ALTER TABLE inbox ADD COLUMN remote_id TEXT;
CREATE INDEX inbox_remote ON inbox (chat, remote_id) WHERE remote_id NOT NULL;

-- `outbound.seen` has been tried for it.
ALTER TABLE inbox ADD COLUMN receipted INTEGER NOT NULL DEFAULT 0;

-- The piece is to be shown to the next turn in its chat.
ALTER TABLE outbox ADD COLUMN unknown_to_model INTEGER NOT NULL DEFAULT 0;
CREATE INDEX outbox_unknown ON outbox (chat, id) WHERE unknown_to_model;

-- What is sent in place of `text` once the piece is late.
ALTER TABLE outbox ADD COLUMN late_text TEXT;

ALTER TABLE outbox ADD COLUMN is_alert INTEGER NOT NULL DEFAULT 0;

-- The code of the approval that the piece asks for.
ALTER TABLE outbox ADD COLUMN approval TEXT;
CREATE INDEX outbox_approvals ON outbox (chat, id) WHERE approval NOT NULL;

-- The assistant's messages, by their ids on their services.
CREATE TABLE own_messages (
    chat  TEXT NOT NULL,
    id    TEXT NOT NULL,
    text  TEXT NOT NULL,
    piece INTEGER,                          -- its row in the outbox, if that is known
    at    INTEGER NOT NULL,
    UNIQUE (chat, id)
) STRICT;
CREATE INDEX own_messages_at ON own_messages (at);

-- What is left of a piece that was erased before its echo came.
CREATE TABLE erased_pieces (
    id          INTEGER PRIMARY KEY,
    chat        TEXT NOT NULL,
    fingerprint TEXT,                       -- null if the piece had no letters
    tried       INTEGER NOT NULL
) STRICT;
CREATE INDEX erased_pieces_chat ON erased_pieces (chat, tried);

-- The message in which a long turn shows its progress. All tries at one inbox row share it.
CREATE TABLE progress (
    message    INTEGER PRIMARY KEY,         -- the turn's oldest inbox row
    chat       TEXT NOT NULL,
    reply      TEXT,
    text       TEXT NOT NULL,               -- what it is to show while the turn runs
    shown      TEXT,                        -- what it shows; null until it is sent
    sent       TEXT,                        -- $sent; null if that is not known
    tried      INTEGER NOT NULL,            -- when the last call for it ended
    edits      INTEGER NOT NULL DEFAULT 0,
    failures   INTEGER NOT NULL DEFAULT 0,  -- in a row
    unanswered INTEGER NOT NULL DEFAULT 0,  -- calls that may yet take effect
    piece      INTEGER                      -- the piece of the reply that is to take its place
) STRICT;

-- The groups whose past can be searched.
CREATE TABLE recall_groups (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    grp      TEXT NOT NULL UNIQUE,
    imported INTEGER NOT NULL DEFAULT 0     -- what it had before it had a number is in `passages`
) STRICT;

-- What groups have said and heard. A long text takes several rows.
CREATE TABLE passages (
    id        INTEGER PRIMARY KEY,          -- the group's number << 32, plus a position that rises
    chat      TEXT NOT NULL,
    sender    TEXT,                         -- null for the assistant
    name      TEXT,
    time      INTEGER NOT NULL,
    text      TEXT NOT NULL,
    file      TEXT,                         -- the attachment that the text is from
    continues INTEGER NOT NULL,             -- its text follows on that of the row before
    message   INTEGER,                      -- its row in the inbox, which may be gone
    overheard INTEGER                       -- when it came, if it was not addressed to the assistant
) STRICT;
CREATE INDEX passages_time ON passages (id >> 32, time);
CREATE INDEX passages_message ON passages (message) WHERE message NOT NULL;
CREATE INDEX passages_overheard ON passages (overheard) WHERE overheard NOT NULL;

-- The terms of each passage, as policy/terms.rs makes them.
CREATE VIRTUAL TABLE passage_index USING fts5(
    terms, content = '', contentless_delete = 1, detail = none, tokenize = "ascii tokenchars '+@#='"
);

-- Which passages each chat has, in blocks of 64. The index is slow to tell that of a large chat.
CREATE TABLE passage_blocks (
    block INTEGER NOT NULL,                 -- a passage's id >> 6
    chat  TEXT NOT NULL,                    -- its term in the index
    bits  INTEGER NOT NULL,
    PRIMARY KEY (block, chat)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER passage_removed AFTER DELETE ON passages BEGIN
    DELETE FROM passage_index WHERE rowid = old.id;
    UPDATE passage_blocks SET bits = bits & ~(1 << (old.id & 63)) WHERE block = old.id >> 6;
    DELETE FROM passage_blocks WHERE block = old.id >> 6 AND bits = 0;
END;

-- The attachments whose text a sandbox has yet to read for the index.
CREATE TABLE unindexed_files (
    message INTEGER NOT NULL REFERENCES inbox ON DELETE CASCADE,
    path    TEXT NOT NULL,
    PRIMARY KEY (message, path)
) STRICT, WITHOUT ROWID;

-- What each memory file has held.
CREATE TABLE memory_versions (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    grp  TEXT NOT NULL,                     -- empty for the one that all groups share
    at   INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX memory_versions_group ON memory_versions (grp);

-- The ids of the events that each hook has taken, and of the messages from the web page.
CREATE TABLE hook_events (
    hook TEXT NOT NULL,
    id   TEXT NOT NULL,                     -- a digest
    at   INTEGER NOT NULL,
    UNIQUE (hook, id)
) STRICT;

-- The links that may sign a browser in to the web page, and the browsers that are signed in.
CREATE TABLE web_secrets (
    digest  TEXT PRIMARY KEY,
    is_link INTEGER NOT NULL,
    expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- For the history of the web page's chats.
CREATE INDEX inbox_terminals ON inbox (chat, id) WHERE chat GLOB 'terminal:*';
CREATE INDEX outbox_terminals ON outbox (chat, id) WHERE chat GLOB 'terminal:*';
