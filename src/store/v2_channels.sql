-- Part of format 2.

-- New messages whose body or files are still to be fetched, and those behind them in their chat.
CREATE TABLE incomplete (
    id   INTEGER PRIMARY KEY AUTOINCREMENT,
    chat TEXT NOT NULL,
    key  TEXT,                              -- its key in `seen`
    item TEXT NOT NULL                      -- what `inbound.messages` yielded
) STRICT;
CREATE INDEX incomplete_chat ON incomplete (chat, id);

-- Format 1 did not read all of a chat's recent history, so looking back must not take it for new.
-- This holds for the chats that were declared up to the time in the table's one row.
CREATE TABLE unread_history (declared_by INTEGER) STRICT;
INSERT INTO unread_history SELECT max(declared_at) FROM chats WHERE primed;
