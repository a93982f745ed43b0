//! Reads and writes the JSON files that nonnaclaw maintains itself, such as the lock file.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

use super::layers::read_text;

const FILE_MODE: u32 = 0o644;
const PRIVATE_FILE_MODE: u32 = 0o600;

/// Returns `None` if there is no such file.
pub fn read<T: DeserializeOwned>(file: &Path) -> io::Result<Option<T>> {
    match read_text(file) {
        Ok(text) => Ok(Some(serde_json::from_str(&text)?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Replaces the file atomically: a reader sees the old file or the new one, also after a crash.
pub fn write(file: &Path, value: &impl Serialize) -> io::Result<()> {
    write_with_mode(file, value, FILE_MODE)
}

/// Like [`write()`], for a file that only this process's user may read.
pub fn write_private(file: &Path, value: &impl Serialize) -> io::Result<()> {
    write_with_mode(file, value, PRIVATE_FILE_MODE)
}

fn write_with_mode(file: &Path, value: &impl Serialize, mode: u32) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    let mut temporary = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(dir)?;
    let text = serde_json::to_string_pretty(value)? + "\n";
    temporary.write_all(text.as_bytes())?;
    temporary.as_file().sync_all()?;
    temporary.persist(file)?;
    File::open(dir)?.sync_all()
}
