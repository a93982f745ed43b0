//! Reads the database of the TypeScript NonnaClaw.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Result, ensure};
use rusqlite::{Connection, Row, types::ValueRef};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::platform::files::private_file;

/// What follows a database's path in the name of each file that holds its data.
const FILE_SUFFIXES: [&str; 3] = ["", "-wal", "-journal"];

/// The rows of the database. A table or a column that an older version lacks is empty here.
pub struct Tables {
    pub groups: Vec<Group>,
    pub mappings: Vec<Mapping>,
    pub tasks: Vec<Task>,
    pub saved_values: Vec<SavedValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Group {
    pub jid: String,
    pub folder: String,
    pub requires_trigger: Option<String>,
    /// This column and the next two hold JSON.
    pub container_config: String,
    pub authorized_skills: String,
    pub authorized_mcp_servers: String,
}

/// Assigns a skill's chat to the group that has `jid`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Mapping {
    pub channel: String,
    pub chat_id: String,
    pub jid: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub group_folder: String,
    pub prompt: String,
    pub schedule_type: String,
    pub schedule_value: String,
    pub context_mode: String,
    pub next_run: String,
    pub status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SavedValue {
    pub group_folder: String,
    pub key: String,
    pub value: String,
}

/// Reads a copy of the database, so that the original is left as it is. Even a read-only connection
/// writes to the -shm file, and an immutable one misses what is in the -wal file.
pub fn read(path: &Path) -> Result<Tables> {
    let path = path.canonicalize()?;
    let temp_dir = tempfile::tempdir()?;
    let copy = temp_dir.path().join("copy");
    copy_database(&path, &copy)?;

    let connection = Connection::open(copy)?;
    ensure!(
        connection.table_exists(None, "registered_groups")?
            || connection.table_exists(None, "scheduled_tasks")?,
        "it has none of NonnaClaw's tables"
    );
    Ok(Tables {
        groups: read_table(&connection, "registered_groups")?,
        mappings: read_table(&connection, "channel_mappings")?,
        tasks: read_table(&connection, "scheduled_tasks")?,
        saved_values: read_table(&connection, "kv_store")?,
    })
}

fn copy_database(from: &Path, to: &Path) -> Result<()> {
    let times_before = modification_times(from);
    for suffix in FILE_SUFFIXES {
        let source = with_suffix(from, suffix);
        if source.is_file() {
            let mut target = private_file().write(true).open(with_suffix(to, suffix))?;
            io::copy(&mut fs::File::open(source)?, &mut target)?;
        }
    }
    ensure!(
        modification_times(from) == times_before,
        "it changed while it was read; stop the original first"
    );
    Ok(())
}

fn modification_times(database: &Path) -> [Option<SystemTime>; FILE_SUFFIXES.len()] {
    FILE_SUFFIXES.map(|suffix| {
        let metadata = fs::metadata(with_suffix(database, suffix)).ok()?;
        metadata.modified().ok()
    })
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    PathBuf::from(name)
}

fn read_table<T: DeserializeOwned>(connection: &Connection, table: &str) -> Result<Vec<T>> {
    if !connection.table_exists(None, table)? {
        return Ok(vec![]);
    }
    let mut query = connection.prepare(&format!("SELECT * FROM {table} ORDER BY 1"))?;
    let columns: Vec<String> = query.column_names().map(Into::into).collect();
    let rows = query.query_and_then([], |row| read_row(row, &columns))?;
    rows.collect()
}

/// Every value is read as text, because these tables can hold any type in any column.
fn read_row<T: DeserializeOwned>(row: &Row, columns: &[String]) -> Result<T> {
    let mut fields = Map::new();
    for (index, column) in columns.iter().enumerate() {
        let text = match row.get_ref(index)? {
            ValueRef::Null => continue,
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
        };
        fields.insert(column.clone(), text.into());
    }
    Ok(serde_json::from_value(Value::Object(fields))?)
}
