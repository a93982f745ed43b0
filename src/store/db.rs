//! An open transaction, and the conversions between columns and our types.

use std::{cell::Cell, error::Error, str::FromStr};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{
    Connection, OptionalExtension, Params, Row, ToSql,
    types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, Type, ValueRef},
};
use serde::de::DeserializeOwned;
use strum::EnumCount;

/// A kind of row that something waits for.
#[derive(Clone, Copy, EnumCount)]
pub enum Topic {
    Inbox,
    /// A message that a running turn may be able to take.
    Arrivals,
    /// A progress message, or the end of a turn.
    Progress,
    Commands,
    Outbox,
    Tasks,
    Audit,
}

/// An open transaction. Each file of the store adds the queries for its own tables.
pub struct Db<'a> {
    connection: &'a Connection,
    now: Timestamp,
    changed_topics: [Cell<bool>; Topic::COUNT],
}

impl<'a> Db<'a> {
    pub(super) fn new(connection: &'a Connection, now: Timestamp) -> Self {
        Self {
            connection,
            now,
            changed_topics: Default::default(),
        }
    }

    /// When the transaction began.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Has the commit wake whoever watches `topic`.
    pub(super) fn wake(&self, topic: Topic) {
        self.changed_topics[topic as usize].set(true);
    }

    /// For each topic, whether its watchers are to be woken.
    pub(super) fn into_changed_topics(self) -> [bool; Topic::COUNT] {
        self.changed_topics.map(Cell::into_inner)
    }

    /// Runs a statement, and returns how many rows it changed.
    pub(super) fn exec(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Runs an INSERT, and returns the new row's id.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.connection.prepare_cached(sql)?.insert(params)?)
    }

    /// As [`Self::all`], but a row that cannot be decoded is given to `unreadable` with the reason,
    /// and left out. So one damaged row stops nothing else.
    pub(super) fn all_readable<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
        unreadable: impl Fn(&Row, &str) -> Result<()>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        let mut values = Vec::new();
        while let Some(row) = rows.next()? {
            match read(row) {
                Ok(value) => values.push(value),
                Err(error) => unreadable(row, &format!("its row cannot be read: {error}"))?,
            }
        }
        Ok(values)
    }

    /// As [`Self::all`], but a row that cannot be decoded is left out.
    pub(super) fn all_skipping_unreadable<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.all_readable(sql, params, read, |_, _| Ok(()))
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map(params, read)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_row(params, read).optional()?)
    }

    /// The first column of the first row, unless there is no row or that column is null.
    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.get(0))?.flatten())
    }

    /// Whether a query yields any row.
    pub(super) fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }

    /// Lets a test damage rows.
    #[cfg(test)]
    pub fn execute_for_test(&self, sql: &str) -> Result<usize> {
        self.exec(sql, [])
    }
}

/// A time as the database keeps it: milliseconds since the epoch.
pub(super) struct Millis(pub Timestamp);

impl ToSql for Millis {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.0.as_millisecond().into())
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let millis = value.as_i64()?;
        let time =
            Timestamp::from_millisecond(millis).map_err(|_| FromSqlError::OutOfRange(millis))?;
        Ok(Self(time))
    }
}

/// Reads a column as a time.
pub(super) fn time(row: &Row, column: usize) -> rusqlite::Result<Timestamp> {
    Ok(row.get::<_, Millis>(column)?.0)
}

pub(super) fn optional_time(row: &Row, column: usize) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<Millis>>(column)?.map(|millis| millis.0))
}

/// Reads a column that is never negative.
pub(super) fn count(row: &Row, column: usize) -> rusqlite::Result<u64> {
    Ok(row.get::<_, i64>(column)?.unsigned_abs())
}

/// Reads a text column as a name, an id or an enum.
pub(super) fn parsed<T>(row: &Row, column: usize) -> rusqlite::Result<T>
where
    T: FromStr<Err: Error + Send + Sync + 'static>,
{
    let text = row.get_ref(column)?.as_str()?;
    text.parse().map_err(|error| unreadable(column, error))
}

pub(super) fn optional_parsed<T>(row: &Row, column: usize) -> rusqlite::Result<Option<T>>
where
    T: FromStr<Err: Error + Send + Sync + 'static>,
{
    match row.get_ref(column)? {
        ValueRef::Null => Ok(None),
        _ => parsed(row, column).map(Some),
    }
}

/// Reads a text column that holds JSON. SQL's null is read as JSON's.
pub(super) fn decoded<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text).map_err(|error| unreadable(column, error))
}

fn unreadable(column: usize, error: impl Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error))
}
