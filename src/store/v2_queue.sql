-- Part of format 2: what the operator's view of the queue needs.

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
