//! Keeps what leaves a conversation as text in the workspace, where the agent can search it.

use std::{io::Write, path::Path};

use rustix::fs::OFlags;

use super::file;
use crate::wire::paths;

/// Appends to today's file under `conversations/`. Returns a notice if it cannot.
pub fn append(text: &str) -> Option<String> {
    let error = write(text).err()?;
    Some(format!(
        "I could not archive the earlier part of this conversation in conversations/: {error}."
    ))
}

fn write(text: &str) -> std::io::Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    let (folder, now) = (
        Path::new(paths::GROUP).join("conversations"),
        jiff::ZonedDateTime::now(),
    );
    std::fs::create_dir_all(&folder)?;
    let path = folder.join(format!("{}.md", now.date()));
    let mut file = file::open(&path, OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND)?;
    file.write_all(format!("# Archived {}\n\n{text}\n", now.strftime("%F %R %Z")).as_bytes())
}
