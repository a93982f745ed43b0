//! Opens files that may turn out to be anything: a FIFO or a device must not hang the agent.

use std::{
    fs::File,
    io::{
        Read, {self},
    },
    path::Path,
};

use rustix::fs::{Mode, OFlags};

pub fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let file = File::from(rustix::fs::open(
        path,
        flags | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::from(0o666),
    )?);
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("not a regular file"))
    }
}

/// At most the first `max` bytes.
pub fn start(file: &File, max: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(max as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The whole file, or an error if it holds more than `max` bytes.
pub fn read(path: &Path, flags: OFlags, max: usize) -> io::Result<Vec<u8>> {
    let file = open(path, flags)?;
    if file.metadata()?.len() > max as u64 {
        return Err(io::Error::other(format!(
            "too large: the limit is {max} bytes"
        )));
    }
    start(&file, max)
}
