//! The JSON files that nonnaclaw itself writes.

use std::{
    fs::{File, Permissions},
    io::{
        Write, {self},
    },
    os::unix::fs::PermissionsExt,
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

/// Absent when there is no such file.
pub fn read<T: DeserializeOwned>(file: &Path) -> io::Result<Option<T>> {
    match super::layers::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => Ok(Some(serde_json::from_str(&text?)?)),
    }
}

/// A reader sees the old file or the new one, also after a crash.
pub fn write(file: &Path, value: &impl Serialize) -> io::Result<()> {
    let dir = file.parent().unwrap_or(file);
    let mut new = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(dir)?;
    new.write_all((serde_json::to_string_pretty(value)? + "\n").as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(file)?;
    File::open(dir)?.sync_all()
}
