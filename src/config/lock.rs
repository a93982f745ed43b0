//! The file nonnaclaw.lock, which records each granted tool as it was reviewed.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

use super::{desired::Lock, json_file};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    bridges: Lock,
}

/// Returns `None` if there is no lock file.
pub fn read(file: &Path) -> io::Result<Option<Lock>> {
    let Some(File { version, bridges }) = json_file::read(file)? else {
        return Ok(None);
    };
    if version != VERSION {
        return Err(io::Error::other(format!(
            "it has format {version}, and this program reads format {VERSION}"
        )));
    }
    Ok(Some(bridges))
}

pub fn write(file: &Path, bridges: Lock) -> io::Result<()> {
    let content = File {
        version: VERSION,
        bridges,
    };
    json_file::write(file, &content)
}
