//! The file nonnaclaw.lock, which records each granted tool as it was reviewed, and each package
//! as it was installed.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

use super::{desired::Lock, install::LockedPackages, json_file};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct LockFile {
    version: u32,
    pub bridges: Lock,
    #[serde(default, skip_serializing_if = "LockedPackages::is_empty")]
    pub packages: LockedPackages,
}

/// Returns `None` if there is no lock file.
pub fn read(file: &Path) -> io::Result<Option<LockFile>> {
    let Some(content) = json_file::read::<LockFile>(file)? else {
        return Ok(None);
    };
    let version = content.version;
    if version != VERSION {
        return Err(io::Error::other(format!(
            "it has format {version}, and this program reads format {VERSION}"
        )));
    }
    Ok(Some(content))
}

pub fn write(file: &Path, bridges: Lock, packages: LockedPackages) -> io::Result<()> {
    let content = LockFile {
        version: VERSION,
        bridges,
        packages,
    };
    json_file::write(file, &content)
}
