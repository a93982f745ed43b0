//! Adds the text of attachments to the passages, once a sandbox has read it.

use anyhow::Result;
use rusqlite::params;

use super::{
    db::Db,
    passages::{COLUMNS, Passage, read_passage},
};
use crate::domain::ids::MessageId;

/// Files of these types have no text to read.
const TYPES_WITHOUT_TEXT: [&str; 3] = ["image", "audio", "video"];

fn may_have_text(path: &str) -> bool {
    let mime = mime_guess::from_path(path).first();
    mime.is_none_or(|mime| !TYPES_WITHOUT_TEXT.contains(&mime.type_().as_str()))
}

impl Db<'_> {
    /// Has a later turn read a message's attachments for the index.
    pub fn add_unindexed_files(&self, message: MessageId, paths: &[String]) -> Result<()> {
        for path in paths.iter().filter(|path| may_have_text(path)) {
            let sql = "INSERT OR IGNORE INTO unindexed_files VALUES (?, ?)";
            self.exec(sql, params![message.0, path])?;
        }
        Ok(())
    }

    /// Newest first.
    pub fn unindexed_files(&self, group: &str, limit: u32) -> Result<Vec<String>> {
        let sql = "SELECT path FROM unindexed_files CROSS JOIN inbox ON id = message
                   WHERE grp = ? ORDER BY message DESC LIMIT ?";
        self.all(sql, params![group, limit], |row| row.get(0))
    }

    /// Does nothing unless the file is one of [`Self::unindexed_files`].
    pub fn remember_file(&self, group: &str, path: &str, text: &str) -> Result<()> {
        let sql = "DELETE FROM unindexed_files
                   WHERE path = ? AND (SELECT grp FROM inbox WHERE id = message) = ?
                   RETURNING message";
        let Some(message) = self.value::<i64>(sql, [path, group])? else {
            return Ok(());
        };
        let sql = format!("SELECT {COLUMNS} FROM passages WHERE message = ?");
        let Some(of_message) = self.first(&sql, [message], read_passage)? else {
            return Ok(());
        };
        let passage = Passage {
            text: text.into(),
            file: Some(path.into()),
            ..of_message
        };
        self.remember(group, &passage)
    }
}
