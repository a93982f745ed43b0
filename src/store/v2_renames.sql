-- Part of format 2.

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
