//! SQLite and its migrations. All SQL lives here.
//!
//! One thread owns the connection. Each [`Store::run`] is one transaction, on disk before it
//! returns; its commit wakes whoever waits for the rows that it wrote.

pub mod audit;
pub mod chats;
pub mod inbox;
pub mod journal;
pub mod memory;
pub mod original;
pub mod outbox;
mod reserve;
mod retention;
pub mod tasks;
pub mod usage;

use std::{
    cell::Cell,
    path::Path,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, types::Type};
use rusqlite_migration::{M, Migrations};
use tokio::sync::{Notify, oneshot, watch};

use crate::host::{backoff, layout::private_file, lock};

/// Never edit one of these once it is released: add another.
const MIGRATIONS: &[M<'_>] = &[M::up(include_str!("v1.sql"))];

const DAMAGED: &str = "it is damaged, and was left as it is; restore a backup";

/// A kind of row that something waits for.
#[derive(Clone, Copy)]
pub enum Topic {
    Inbox,
    Commands,
    Outbox,
    Tasks,
    Audit,
}

type Job = Box<dyn FnOnce(&mut Connection) + Send>;

#[derive(Clone)]
pub struct Store {
    /// Callers await their jobs, which bounds this.
    jobs: mpsc::Sender<Job>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    topics: [watch::Sender<()>; 5],
    unwritten: Mutex<Vec<audit::Entry>>,
    counts: Mutex<std::collections::BTreeMap<&'static str, u64>>,
    audited: Notify,
    fault: Mutex<Option<String>>,
}

/// An open transaction.
pub struct Db<'a> {
    sql: &'a Connection,
    woken: [Cell<bool>; 5],
}

impl Store {
    /// Opens the database, creating or migrating it. One that is damaged or newer is left as it is.
    pub fn open(path: &Path) -> Result<Self> {
        private_file()
            .append(true)
            .open(path)
            .with_context(|| format!("cannot open {}", path.display()))?;
        let mut connection =
            connect(path).with_context(|| format!("cannot use the database {}", path.display()))?;
        let reserve = reserve::Reserve::open(path);
        let (jobs, queue) = mpsc::channel::<Job>();
        let serve = move || {
            let (mut changes, mut writes) = (0, 0u64);
            for job in queue {
                job(&mut connection);
                if connection.total_changes() != changes {
                    changes = connection.total_changes();
                    writes += 1;
                    if writes % 64 == 1 {
                        reserve.top_up();
                    }
                }
            }
            drop(connection);
        };
        std::thread::Builder::new()
            .name("store".into())
            .spawn(serve)?;
        Ok(Self {
            jobs,
            shared: Arc::default(),
        })
    }

    /// The work is queued at once, and is done even if nobody waits for it.
    pub fn run<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Db) -> Result<T> + Send + 'static,
    {
        let ((answer, answered), shared) = (oneshot::channel(), self.shared.clone());
        let _ = self.jobs.send(Box::new(move |connection| {
            drop(answer.send(shared.transact(connection, work)))
        }));
        async { answered.await.context("the store has stopped")? }
    }

    /// As [`Self::run`], for what must not be lost: it outwaits a full disk.
    pub async fn insist<T: Send + 'static>(
        &self,
        work: impl Fn(&Db) -> Result<T> + Send + Sync + 'static,
    ) -> T {
        let work = Arc::new(work);
        let mut failures = 0;
        loop {
            let work = work.clone();
            match self.run(move |db| work(db)).await {
                Ok(value) => return value,
                Err(error) if failures == 0 => {
                    tracing::error!(error = format!("{error:#}"), "cannot use the store")
                }
                Err(_) => {}
            }
            failures += 1;
            tokio::time::sleep(backoff::after(failures, Duration::from_secs(5))).await;
        }
    }

    /// Changes whenever a commit writes rows of this kind.
    pub fn watch(&self, topic: Topic) -> watch::Receiver<()> {
        self.shared.topics[topic as usize].subscribe()
    }

    /// Why the last write failed, if none has worked since.
    pub fn fault(&self) -> Option<String> {
        lock(&self.shared.fault).clone()
    }
}

impl Shared {
    fn transact<T>(
        &self,
        connection: &mut Connection,
        work: impl FnOnce(&Db) -> Result<T>,
    ) -> Result<T> {
        let before = connection.total_changes();
        let outcome = (|| {
            let transaction = connection.transaction()?;
            let db = Db {
                sql: &transaction,
                woken: Default::default(),
            };
            let (value, woken) = (work(&db)?, db.woken);
            transaction.commit()?;
            for (topic, woken) in self.topics.iter().zip(woken) {
                if woken.get() {
                    topic.send_replace(());
                }
            }
            anyhow::Ok(value)
        })();
        match outcome
            .as_ref()
            .map_err(|error| error.downcast_ref::<rusqlite::Error>())
        {
            Err(Some(error)) => *lock(&self.fault) = Some(error.to_string()),
            Ok(_) if connection.total_changes() != before => *lock(&self.fault) = None,
            _ => {}
        }
        outcome
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(96);
    let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
    let version = version.context(DAMAGED)? as usize;
    ensure!(
        version <= MIGRATIONS.len(),
        "a newer nonnaclaw wrote it (format {version}); upgrade this one"
    );
    connection
        .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608")
        .context("it is damaged or cannot be written, and was left as it is")?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut connection)?;
    // Reading all of it would take too long for a start; `doctor` and `backup` do.
    let db = Db {
        sql: &connection,
        woken: Default::default(),
    };
    let tables = db.all(
        "SELECT name FROM sqlite_schema WHERE type = 'table'",
        [],
        |row| row.get::<_, String>(0),
    )?;
    for table in tables {
        db.first(&format!("SELECT * FROM {table}"), [], |_| Ok(()))
            .context(DAMAGED)?;
    }
    Ok(connection)
}

/// Copies the database as of one moment, even while a daemon writes to it, and checks the copy.
pub fn backup(from: &Path, to: &Path) -> Result<()> {
    private_file().write(true).create_new(true).open(to)?;
    let source = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    source.execute(
        "VACUUM INTO ?",
        [to.to_str().context("the path is not UTF-8")?],
    )?;
    verify(to)
}

/// Reads the whole database for damage.
pub fn verify(path: &Path) -> Result<()> {
    let verdict: String =
        Connection::open(path)?.pragma_query_value(None, "quick_check", |row| row.get(0))?;
    ensure!(verdict == "ok", "{} is damaged: {verdict}", path.display());
    Ok(())
}

impl Db<'_> {
    fn wake(&self, topic: Topic) {
        self.woken[topic as usize].set(true);
    }

    fn exec(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .sql
            .prepare_cached(sql)?
            .query_map(params, read)?
            .collect::<Result<_, _>>()?)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self
            .sql
            .prepare_cached(sql)?
            .query_row(params, read)
            .optional()?)
    }

    /// The first column of the first row, unless there is none or it is null.
    fn value<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.get(0))?.flatten())
    }
}

/// A text column as a name or an id.
fn parsed<T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    row: &Row,
    column: usize,
) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str()?;
    text.parse().map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error))
    })
}

/// A text column that holds JSON.
fn decoded<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error))
    })
}
