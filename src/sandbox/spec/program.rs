//! Runs this program inside a container.

use std::io;

use super::container::{Access, Bind};
use crate::{
    platform::{libraries::loaded_libraries, process::own_binary},
    wire::paths,
};

/// Where a container sees this program's libraries.
const LIBRARY_DIR: &str = "/opt/nonnaclaw/lib";

/// Mounts this program with the loader and the libraries that it runs on, so that it works in any
/// image. Returns the command that starts it, to which the caller adds the arguments.
pub fn add_own_program(binds: &mut Vec<Bind>) -> io::Result<Vec<String>> {
    binds.push(Bind::new(own_binary(), paths::BINARY, Access::ReadOnly));
    let mut command = Vec::new();
    for library in loaded_libraries()? {
        let target = format!("{LIBRARY_DIR}/{}", library.file_name);
        if library.is_loader() {
            command = vec![target.clone(), "--library-path".into(), LIBRARY_DIR.into()];
        }
        binds.push(Bind::new(library.path, target, Access::ReadOnly));
    }
    command.push(paths::BINARY.into());
    Ok(command)
}
