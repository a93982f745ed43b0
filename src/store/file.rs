//! The database as a file: opening, migrating, checking and copying it.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, backup::Backup, config::DbConfig};
use rusqlite_migration::{M, Migrations};

use crate::platform::files::private_file;

/// One step for each format. Never edit a step once it is released: add another.
const MIGRATIONS: &[M<'_>] = &[M::up(include_str!("v1.sql")), M::up(include_str!("v2.sql"))];

/// Tables that must never reach the disk. They take part in transactions like any other.
const IN_MEMORY: &str = "
    ATTACH ':memory:' AS in_memory;
    CREATE TABLE in_memory.erased_texts (
        id    INTEGER PRIMARY KEY, -- a row of erased_pieces
        text  TEXT NOT NULL,
        until INTEGER              -- when it is no longer compared with messages
    ) STRICT;
    -- Who had been answered in a chat before `forget` erased messages.
    CREATE TABLE in_memory.known_people (
        chat   TEXT NOT NULL,
        sender TEXT NOT NULL,
        UNIQUE (chat, sender)
    ) STRICT";

/// How long to wait for another process that has locked the database.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const BUSY_PAUSE: Duration = Duration::from_millis(10);

const CACHED_STATEMENTS: usize = 128;

/// After a checkpoint, the write-ahead log is cut back to this size.
const MAX_LOG_BYTES: u64 = 8 << 20;

const DAMAGED: &str = "it is damaged, and was left as it is; restore a backup";

/// Opens the database, creating or migrating it. One that is damaged or newer is left as it is.
pub(super) fn connect(path: &Path) -> Result<Connection> {
    private_file()
        .append(true)
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))?;
    let connection = Connection::open(path).map_err(Into::into).and_then(prepare);
    connection.with_context(|| format!("cannot use the database {}", path.display()))
}

/// Opens the database for a command that only reads. One of an older format is migrated in a
/// temporary copy, so that the release that wrote it can still open it.
pub(super) fn connect_for_reading(path: &Path) -> Result<Connection> {
    let open = || {
        let original = Connection::open(path)?;
        if format_of(&original)? >= MIGRATIONS.len() {
            return prepare(original);
        }
        // With an empty path, SQLite makes a private file, and removes it when it is closed.
        let mut copy = Connection::open("")?;
        Backup::new(&original, &mut copy)?.run_to_completion(i32::MAX, BUSY_PAUSE, None)?;
        prepare(copy)
    };
    open().with_context(|| format!("cannot use the database {}", path.display()))
}

fn format_of(connection: &Connection) -> Result<usize> {
    let format: u32 = connection
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .context(DAMAGED)?;
    Ok(format as usize)
}

/// Configures a new connection, and brings its database to the current format.
pub(super) fn prepare(mut connection: Connection) -> Result<Connection> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Otherwise SQLite plans many statements anew whenever their parameters change.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    let format = format_of(&connection)?;
    ensure!(
        format <= MIGRATIONS.len(),
        "a newer nonnaclaw wrote it (format {format}); upgrade this one"
    );
    // This comes before the migration, so that a damaged database is not written to.
    read_each_table(&connection).context(DAMAGED)?;
    connection
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = {MAX_LOG_BYTES}"
        ))
        .context("it is damaged or cannot be written, and was left as it is")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut connection)?;
    connection.execute_batch(IN_MEMORY)?;
    Ok(connection)
}

/// Reads the first row of each table. Reading everything would make a start too slow, so that is
/// left to [`verify`].
fn read_each_table(connection: &Connection) -> rusqlite::Result<()> {
    let mut tables = connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
    for table in tables.query_map([], |row| row.get::<_, String>(0))? {
        connection
            .prepare(&format!("SELECT * FROM {}", table?))?
            .exists([])?;
    }
    Ok(())
}

/// Copies the database as of one moment, even while a daemon writes to it, and checks the copy.
/// The copy is marked with the time, so that a daemon that starts from it knows of the restore.
pub fn backup(from: &Path, to: &Path, now: Timestamp) -> Result<()> {
    private_file().write(true).create_new(true).open(to)?;
    let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    source.execute(
        "VACUUM INTO ?",
        [to.to_str().context("the path is not UTF-8")?],
    )?;
    let copy = Connection::open(to)?;
    copy.execute_batch("CREATE TABLE IF NOT EXISTS backup_mark (made INTEGER NOT NULL)")?;
    copy.execute(
        "INSERT INTO backup_mark (made) VALUES (?)",
        [now.as_millisecond()],
    )?;
    drop(copy);
    verify(to)
}

/// Reads the whole database, and fails if any of it is damaged.
pub fn verify(path: &Path) -> Result<()> {
    let result: String =
        Connection::open(path)?.pragma_query_value(None, "quick_check", |row| row.get(0))?;
    ensure!(result == "ok", "{} is damaged: {result}", path.display());
    Ok(())
}
