//! The groups that an admin added from a chat. The daemon keeps them in its state directory.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use super::store;
use crate::domain::names::{ChatId, Name};

/// Each group's chats. All else comes from `[registration]`.
pub type Registered = BTreeMap<Name, Vec<ChatId>>;

/// Its name in the state directory.
pub const FILE: &str = "registered.json";

pub fn file(state_dir: &Path) -> PathBuf {
    state_dir.join(FILE)
}

pub fn read(state_dir: &Path) -> io::Result<Registered> {
    Ok(store::read(&file(state_dir))?.unwrap_or_default())
}

pub fn write(state_dir: &Path, registered: &Registered) -> io::Result<()> {
    store::write(&file(state_dir), registered)
}
