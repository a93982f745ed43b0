//! Opens files that may turn out to be anything. A FIFO or a device must not hang the agent.

use std::{
    fs::{self, DirEntry, File},
    io::{self, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use rustix::fs::{Mode, OFlags};

/// Anyone may read and write a new file, as far as the umask allows.
const NEW_FILE_MODE: u32 = 0o666;

/// Opens a regular file, and refuses anything else.
pub fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::from(NEW_FILE_MODE))?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(file)
}

/// Reads at most `max_bytes` from the file's current position.
pub fn read_up_to(file: &File, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads the whole file, or fails if it holds more than `max_bytes`.
pub fn read_whole(path: &Path, flags: OFlags, max_bytes: usize) -> io::Result<Vec<u8>> {
    let file = open(path, flags)?;
    if file.metadata()?.len() > max_bytes as u64 {
        let message = format!("too large: the limit is {max_bytes} bytes");
        return Err(io::Error::other(message));
    }
    read_up_to(&file, max_bytes)
}

/// Adds all of `bytes` to the end of the file, or none of them.
pub fn append_whole(file: &File, bytes: &[u8]) -> io::Result<()> {
    let length = file.metadata()?.len();
    file.write_all_at(bytes, length).or_else(|error| {
        file.set_len(length)?;
        Err(error)
    })
}

/// The entries of a directory that can be read. A missing directory has none.
pub fn entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    entries.filter_map(Result::ok)
}
