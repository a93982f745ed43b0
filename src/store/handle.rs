//! The handle to the database, and the thread that owns its connection.

use std::{
    path::Path,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use strum::EnumCount;
use tokio::sync::{oneshot, watch};

use super::{
    audit_buffer::AuditBuffer,
    db::{Db, Topic},
    file,
};
use crate::{
    domain::{clock::Clock, sync::lock},
    platform::reserve::Reserve,
    policy::backoff,
};

/// The disk reserve is topped up once in this many writes.
const WRITES_PER_TOP_UP: u64 = 64;

const MAX_RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Store {
    worker: Worker,
    shared: Arc<Shared>,
}

struct Shared {
    clock: Clock,
    topics: [watch::Sender<()>; Topic::COUNT],
    audit: AuditBuffer,
    /// Why the last write failed, if none has worked since.
    fault: Mutex<Option<String>>,
}

type Job = Box<dyn FnOnce(&mut Database) + Send>;

#[derive(Clone)]
enum Worker {
    /// Callers wait for their jobs, which bounds this queue.
    Thread(mpsc::Sender<Job>),
    /// Runs each job at once. On paused time, tokio would skip ahead while a thread is at work.
    #[cfg(test)]
    Inline(Arc<Mutex<Database>>),
}

struct Database {
    connection: Connection,
    durability: Durability,
}

#[derive(Clone, Copy, PartialEq)]
enum Durability {
    /// The commit waits for the disk.
    Synced,
    /// The commit is only handed to the kernel.
    Unsynced,
}

impl Store {
    /// Opens the database, creating or migrating it. One that is damaged or newer is left as it is.
    pub fn open(path: &Path, clock: Clock) -> Result<Self> {
        Self::start(file::connect(path)?, path, clock)
    }

    /// Opens a database that exists, and leaves it in the format that it has.
    pub fn open_for_reading(path: &Path, clock: Clock) -> Result<Self> {
        Self::start(file::connect_for_reading(path)?, path, clock)
    }

    fn start(connection: Connection, path: &Path, clock: Clock) -> Result<Self> {
        let database = Database::new(connection);
        let reserve = Reserve::open(path);
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || database.serve(queue, &reserve))?;
        Ok(Self::new(Worker::Thread(jobs), clock))
    }

    /// An empty store that needs no thread and no file.
    #[cfg(test)]
    pub fn in_memory(clock: Clock) -> Self {
        let connection = file::prepare(Connection::open_in_memory().unwrap()).unwrap();
        let database = Mutex::new(Database::new(connection));
        Self::new(Worker::Inline(Arc::new(database)), clock)
    }

    /// The same database, as a daemon finds it after a crash.
    #[cfg(test)]
    pub fn reopened(&self, clock: Clock) -> Self {
        Self::new(self.worker.clone(), clock)
    }

    fn new(worker: Worker, clock: Clock) -> Self {
        let shared = Shared {
            clock,
            topics: Default::default(),
            audit: AuditBuffer::default(),
            fault: Mutex::default(),
        };
        Self {
            worker,
            shared: Arc::new(shared),
        }
    }

    /// The clock that dates the rows.
    pub fn clock(&self) -> Clock {
        self.shared.clock
    }

    /// Runs one transaction, which is on disk when the future ends. The work is queued at once, in
    /// order, and is done even if nobody waits for it.
    pub fn run<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Db) -> Result<T> + Send + 'static,
    {
        self.submit(Durability::Synced, work)
    }

    /// As [`Self::run`], but without waiting for the disk. The rows survive a crash of the daemon.
    /// They survive a power cut once any later [`Self::run`] has written something.
    pub fn run_unsynced<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Db) -> Result<T> + Send + 'static,
    {
        self.submit(Durability::Unsynced, work)
    }

    /// As [`Self::run`], for what must not be lost. It tries until it succeeds, so it waits for as
    /// long as the disk is full.
    pub async fn run_with_retry<T, W>(&self, work: W) -> T
    where
        T: Send + 'static,
        W: Fn(&Db) -> Result<T> + Send + Sync + 'static,
    {
        self.submit_with_retry(Durability::Synced, work).await
    }

    /// As [`Self::run_unsynced`], but it tries until it succeeds.
    pub async fn run_unsynced_with_retry<T, W>(&self, work: W) -> T
    where
        T: Send + 'static,
        W: Fn(&Db) -> Result<T> + Send + Sync + 'static,
    {
        self.submit_with_retry(Durability::Unsynced, work).await
    }

    /// Writes the database anew and empties its log, so that neither file holds any removed row.
    /// It needs as much free space as the database takes.
    pub async fn rewrite_file(&self) -> Result<()> {
        self.on_database(|database| {
            let connection = &database.connection;
            connection.execute_batch("VACUUM")?;
            let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
            let is_busy: bool = connection.query_row(checkpoint, [], |row| row.get(0))?;
            ensure!(!is_busy, "another program is reading the database");
            Ok(())
        })
        .await
    }

    /// Moves all that is in the log into the database, so that the next start need not read it.
    pub async fn checkpoint(&self) -> Result<()> {
        let sql = "PRAGMA wal_checkpoint(PASSIVE)";
        self.on_database(|database| Ok(database.connection.execute_batch(sql)?))
            .await
    }

    /// Changes whenever a commit writes rows of this kind.
    pub fn watch(&self, topic: Topic) -> watch::Receiver<()> {
        self.shared.topics[topic as usize].subscribe()
    }

    /// Why the last write failed, if none has worked since.
    pub fn fault(&self) -> Option<String> {
        lock(&self.shared.fault).clone()
    }

    pub(super) fn audit_buffer(&self) -> &AuditBuffer {
        &self.shared.audit
    }

    fn submit<T, W>(
        &self,
        durability: Durability,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Db) -> Result<T> + Send + 'static,
    {
        let shared = self.shared.clone();
        self.on_database(move |database| shared.run(database, durability, work))
    }

    fn on_database<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&mut Database) -> Result<T> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |database| {
            let _ = sender.send(work(database));
        });
        match &self.worker {
            Worker::Thread(jobs) => drop(jobs.send(job)),
            #[cfg(test)]
            Worker::Inline(database) => job(&mut lock(database)),
        }
        async { receiver.await.context("the store has stopped")? }
    }

    async fn submit_with_retry<T, W>(&self, durability: Durability, work: W) -> T
    where
        T: Send + 'static,
        W: Fn(&Db) -> Result<T> + Send + Sync + 'static,
    {
        let work = Arc::new(work);
        let mut failures = 0;
        loop {
            let work = work.clone();
            let error = match self.submit(durability, move |db| work(db)).await {
                Ok(value) => return value,
                Err(error) => error,
            };
            if failures == 0 {
                tracing::error!(error = format!("{error:#}"), "cannot use the store");
            }
            failures += 1;
            tokio::time::sleep(backoff::after(failures, MAX_RETRY_PAUSE)).await;
        }
    }
}

impl Shared {
    /// Runs a transaction, and keeps [`Store::fault`] up to date.
    fn run<T>(
        &self,
        database: &mut Database,
        durability: Durability,
        work: impl FnOnce(&Db) -> Result<T>,
    ) -> Result<T> {
        let changes_before = database.connection.total_changes();
        let outcome = self.transact(database, durability, work);
        match &outcome {
            Ok(_) if database.connection.total_changes() != changes_before => {
                *lock(&self.fault) = None
            }
            Ok(_) => {}
            Err(error) => {
                if let Some(error) = error.downcast_ref::<rusqlite::Error>() {
                    *lock(&self.fault) = Some(error.to_string());
                }
            }
        }
        outcome
    }

    fn transact<T>(
        &self,
        database: &mut Database,
        durability: Durability,
        work: impl FnOnce(&Db) -> Result<T>,
    ) -> Result<T> {
        database.set_durability(durability)?;
        let transaction = database.connection.transaction()?;
        let db = Db::new(&transaction, self.clock.now());
        let value = work(&db)?;
        let changed_topics = db.into_changed_topics();
        transaction.commit()?;
        for (topic, changed) in self.topics.iter().zip(changed_topics) {
            if changed {
                topic.send_replace(());
            }
        }
        Ok(value)
    }
}

impl Database {
    fn new(connection: Connection) -> Self {
        Self {
            connection,
            durability: Durability::Synced,
        }
    }

    /// Runs jobs until the last [`Store`] is dropped. `reserve` outlives the connection, as it
    /// must.
    fn serve(mut self, jobs: mpsc::Receiver<Job>, reserve: &Reserve) {
        let mut writes = 0;
        for job in jobs {
            let changes_before = self.connection.total_changes();
            job(&mut self);
            if self.connection.total_changes() != changes_before {
                if writes % WRITES_PER_TOP_UP == 0 {
                    reserve.top_up();
                }
                writes += 1;
            }
        }
    }

    fn set_durability(&mut self, durability: Durability) -> rusqlite::Result<()> {
        if durability != self.durability {
            self.connection.execute_batch(match durability {
                Durability::Synced => "PRAGMA synchronous = FULL",
                Durability::Unsynced => "PRAGMA synchronous = NORMAL",
            })?;
            self.durability = durability;
        }
        Ok(())
    }
}
