//! Keeps disk space set aside past the end of the database and its log. A sandbox that fills the
//! disk through its workspace then stops no other group's messages.

use std::{fs::File, path::Path};

use rustix::fs::{FallocateFlags, fallocate};

const ROOM: u64 = 16 << 20;

/// Closing any descriptor of the database would drop SQLite's locks, so this must outlive the connection.
pub struct Reserve(Vec<File>);

impl Reserve {
    pub fn open(database: &Path) -> Self {
        let files = [database.into(), database.with_extension("db-wal")];
        Self(
            files
                .iter()
                .filter_map(|path: &std::path::PathBuf| File::options().write(true).open(path).ok())
                .collect(),
        )
    }

    /// Not every file system can do this, and a full one cannot; the store works all the same.
    pub fn top_up(&self) {
        for file in &self.0 {
            let _ = file
                .metadata()
                .map(|metadata| fallocate(file, FallocateFlags::KEEP_SIZE, metadata.len(), ROOM));
        }
    }
}
