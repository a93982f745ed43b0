//! nonnaclaw.lock: each granted tool as it was reviewed.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

use super::{desired::Lock, store};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    bridges: Lock,
}

/// Absent when there is no lock file.
pub fn read(file: &Path) -> io::Result<Option<Lock>> {
    match store::read(file)? {
        Some(File { version, .. }) if version != VERSION => Err(io::Error::other(format!(
            "it has format {version}, and this program reads format {VERSION}"
        ))),
        read => Ok(read.map(|file| file.bridges)),
    }
}

pub fn write(file: &Path, bridges: Lock) -> io::Result<()> {
    store::write(
        file,
        &File {
            version: VERSION,
            bridges,
        },
    )
}
