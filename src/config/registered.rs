//! The groups that an admin added from a chat. The daemon keeps them in its state directory.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use super::{json_file, rename::Rename};
use crate::domain::names::{ChatId, Name};

/// The chats of each group. All its other settings come from `[registration]`.
pub type Registered = BTreeMap<Name, Vec<ChatId>>;

/// The name of the file in the state directory.
pub const FILE: &str = "registered.json";

pub fn file(state_dir: &Path) -> PathBuf {
    state_dir.join(FILE)
}

pub fn read(state_dir: &Path) -> io::Result<Registered> {
    Ok(json_file::read(&file(state_dir))?.unwrap_or_default())
}

pub fn write(state_dir: &Path, registered: &Registered) -> io::Result<()> {
    json_file::write(&file(state_dir), registered)
}

pub fn rename_chats(registered: &mut Registered, rename: &Rename) {
    for chat in registered.values_mut().flatten() {
        rename.apply_to_chat(chat);
    }
}
