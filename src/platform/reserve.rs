//! Keeps disk space allocated past the end of an SQLite database and its write-ahead log, so that
//! the database still works when something else has filled the disk.

use std::{fs::File, path::Path};

use rustix::fs::{FallocateFlags, fallocate};

/// How much is kept allocated past the end of each file.
const RESERVED_BYTES: u64 = 16 << 20;

/// This must outlive the connection, because closing any descriptor of the database would drop
/// SQLite's locks.
pub struct Reserve {
    files: Vec<File>,
}

impl Reserve {
    pub fn open(database: &Path) -> Self {
        let log = database.with_extension("db-wal");
        let files = [database, &log]
            .into_iter()
            .filter_map(|path| File::options().write(true).open(path).ok())
            .collect();
        Self { files }
    }

    /// Allocates the space again after the files have grown. A full file system cannot do this, and
    /// some never can. The database works without it, so failure is ignored.
    pub fn top_up(&self) {
        for file in &self.files {
            if let Ok(metadata) = file.metadata() {
                let end = metadata.len();
                let _ = fallocate(file, FallocateFlags::KEEP_SIZE, end, RESERVED_BYTES);
            }
        }
    }
}
