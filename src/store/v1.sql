-- Times are milliseconds since the epoch. A chat is "skill:id".

CREATE TABLE chats (
    chat        TEXT PRIMARY KEY,
    name        TEXT,
    last_at     INTEGER,
    declared_at INTEGER,                    -- null while no group has it
    primed      INTEGER NOT NULL DEFAULT 0, -- its first poll is done
    pruned_to   INTEGER NOT NULL DEFAULT 0, -- `seen` has forgotten messages up to this time
    recent      TEXT,                       -- digests of the last poll's messages with no id or time
    reply       TEXT                        -- $reply for a message that answers none
) STRICT, WITHOUT ROWID;

-- A feed is a chat, or a skill whose one poll serves all its chats.
CREATE TABLE feeds (
    feed   TEXT PRIMARY KEY,
    cursor TEXT,
    newest INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE seen (
    chat    TEXT NOT NULL,
    key     TEXT NOT NULL,
    at      INTEGER NOT NULL,
    time    INTEGER,
    ack_due INTEGER NOT NULL,
    PRIMARY KEY (chat, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE inbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    grp        TEXT NOT NULL,
    chat       TEXT NOT NULL,
    kind       TEXT NOT NULL CHECK (kind IN ('turn', 'context', 'command')),
    task       TEXT,
    sender     TEXT NOT NULL,
    time       INTEGER NOT NULL,
    body       TEXT NOT NULL,
    received   INTEGER NOT NULL,
    attempts   INTEGER NOT NULL DEFAULT 0,
    noticed    INTEGER NOT NULL DEFAULT 0,  -- the chat knows that this is waiting
    not_before INTEGER NOT NULL DEFAULT 0,
    handled    INTEGER,
    outcome    TEXT,
    error      TEXT
) STRICT;
CREATE INDEX inbox_waiting ON inbox (kind, grp, chat, id) WHERE handled IS NULL;
CREATE INDEX inbox_answered ON inbox (chat, sender, handled) WHERE outcome = 'answered';
CREATE INDEX inbox_runs ON inbox (task, id) WHERE task IS NOT NULL;
CREATE INDEX inbox_set_aside ON inbox (id) WHERE outcome = 'set aside';

-- The tool calls made for an inbox row that is not handled yet.
CREATE TABLE journal (
    id        INTEGER PRIMARY KEY,
    job       INTEGER NOT NULL,
    tool      TEXT NOT NULL,
    digest    TEXT NOT NULL,
    arguments TEXT NOT NULL,
    result    TEXT
) STRICT;
CREATE INDEX journal_job ON journal (job);

CREATE TABLE outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    chat       TEXT NOT NULL,
    text       TEXT NOT NULL,
    reply      TEXT,
    file       TEXT,
    created    INTEGER NOT NULL,
    attempts   INTEGER NOT NULL DEFAULT 0,
    tried      INTEGER,
    not_before INTEGER NOT NULL DEFAULT 0,
    echoed     INTEGER NOT NULL DEFAULT 0,
    outcome    TEXT CHECK (outcome IN ('sent', 'set aside')),
    error      TEXT
) STRICT;
CREATE INDEX outbox_waiting ON outbox (chat, id) WHERE outcome IS NULL;
CREATE INDEX outbox_unechoed ON outbox (chat, tried) WHERE NOT echoed;
CREATE INDEX outbox_set_aside ON outbox (id) WHERE outcome = 'set aside';

CREATE TABLE conversations (
    grp   TEXT PRIMARY KEY,
    fresh INTEGER NOT NULL DEFAULT 0,       -- archive it at the next turn
    body  TEXT NOT NULL
) STRICT;

CREATE TABLE tasks (
    name     TEXT PRIMARY KEY,
    grp      TEXT NOT NULL,
    declared INTEGER NOT NULL,
    plan     TEXT NOT NULL,
    start    INTEGER NOT NULL,
    next     INTEGER,
    paused   INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX tasks_due ON tasks (next) WHERE NOT paused;
CREATE INDEX tasks_group ON tasks (grp);

CREATE TABLE state (
    grp   TEXT NOT NULL,
    key   TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (grp, key)
) STRICT;

CREATE TABLE usage (
    day    TEXT NOT NULL,
    grp    TEXT NOT NULL,
    input  INTEGER NOT NULL DEFAULT 0,
    output INTEGER NOT NULL DEFAULT 0,
    calls  INTEGER NOT NULL DEFAULT 0,
    warned INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (day, grp)
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    id      INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    grp     TEXT NOT NULL,
    kind    TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail  TEXT NOT NULL
) STRICT;
CREATE INDEX audit_group ON audit (grp);
