
-- What the owner has been told of, and has not yet been told is over.
CREATE TABLE alerts (
    key     TEXT PRIMARY KEY,
    level   INTEGER NOT NULL,               -- the owner is told again when it rises
    ending  TEXT NOT NULL                   -- what to say when it is over
) STRICT, WITHOUT ROWID;

-- When the daemon first started on this database after it had been a backup. At most one row.
CREATE TABLE restored (at INTEGER NOT NULL) STRICT;
