//! Reads the database of the TypeScript NonnaClaw.

use std::{fs, io, path::Path};

use anyhow::{Result, ensure};
use rusqlite::{Connection, types::ValueRef};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

/// What an older version lacks, a table or a column, is empty here.
pub struct Original {
    pub groups: Vec<Group>,
    pub mappings: Vec<Mapping>,
    pub tasks: Vec<Task>,
    pub state: Vec<Saved>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Group {
    pub jid: String,
    pub folder: String,
    pub requires_trigger: Option<String>,
    /// JSON, as are the next two.
    pub container_config: String,
    pub authorized_skills: String,
    pub authorized_mcp_servers: String,
}

/// Leads a skill's chat to the group that has `jid`.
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
pub struct Saved {
    pub group_folder: String,
    pub key: String,
    pub value: String,
}

/// Works on a copy: even a read-only connection writes to -shm, and an immutable one misses what is in -wal.
pub fn read(path: &Path) -> Result<Original> {
    let (path, scratch) = (path.canonicalize()?, tempfile::tempdir()?);
    let beside = |path: &Path, suffix: &str| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        std::path::PathBuf::from(name)
    };
    let suffixes = ["", "-wal", "-journal"];
    let stamps = || {
        suffixes.map(|suffix| {
            fs::metadata(beside(&path, suffix))
                .and_then(|file| file.modified())
                .ok()
        })
    };
    let (before, copy) = (stamps(), scratch.path().join("copy"));
    for suffix in suffixes
        .into_iter()
        .filter(|suffix| beside(&path, suffix).is_file())
    {
        let mut to = crate::platform::files::private_file()
            .write(true)
            .open(beside(&copy, suffix))?;
        io::copy(&mut fs::File::open(beside(&path, suffix))?, &mut to)?;
    }
    ensure!(
        stamps() == before,
        "it changed while it was read; stop the original first"
    );
    let sql = Connection::open(copy)?;
    ensure!(
        sql.table_exists(None, "registered_groups")?
            || sql.table_exists(None, "scheduled_tasks")?,
        "it has none of NonnaClaw's tables"
    );
    Ok(Original {
        groups: rows(&sql, "registered_groups")?,
        mappings: rows(&sql, "channel_mappings")?,
        tasks: rows(&sql, "scheduled_tasks")?,
        state: rows(&sql, "kv_store")?,
    })
}

/// Every value is read as text, since these tables hold any type in any column.
fn rows<T: DeserializeOwned>(sql: &Connection, table: &str) -> Result<Vec<T>> {
    if !sql.table_exists(None, table)? {
        return Ok(vec![]);
    }
    let mut query = sql.prepare(&format!("SELECT * FROM {table} ORDER BY 1"))?;
    let columns: Vec<String> = query.column_names().map(Into::into).collect();
    let rows = query.query_and_then([], |row| {
        let mut fields = Map::new();
        for (at, column) in columns.iter().enumerate() {
            let text = match row.get_ref(at)? {
                ValueRef::Null => continue,
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => number.to_string(),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    String::from_utf8_lossy(bytes).into()
                }
            };
            fields.insert(column.clone(), text.into());
        }
        Ok(serde_json::from_value(Value::Object(fields))?)
    })?;
    rows.collect()
}
