//! The shared libraries that this process runs on.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

pub struct Library {
    pub path: PathBuf,
    pub file_name: String,
}

impl Library {
    /// Whether this is the dynamic loader, which can run a program with libraries of our choice.
    pub fn is_loader(&self) -> bool {
        self.file_name.starts_with("ld-")
    }
}

/// The libraries that are mapped into this process, sorted by path. A static program has none.
pub fn loaded_libraries() -> io::Result<Vec<Library>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let files: BTreeSet<&Path> = maps.lines().filter_map(mapped_file).collect();
    Ok(files.into_iter().filter_map(as_library).collect())
}

/// The file that one line of the memory map names, if it names one.
pub(super) fn mapped_file(line: &str) -> Option<&Path> {
    let path = &line[line.find('/')?..];
    Some(Path::new(path.trim_end_matches(" (deleted)")))
}

fn as_library(path: &Path) -> Option<Library> {
    let file_name = path.file_name()?.to_str()?;
    file_name.contains(".so").then(|| Library {
        path: path.to_owned(),
        file_name: file_name.to_owned(),
    })
}
