//! Makes searchable what a group had before it had an index: its archives, its conversation and
//! its messages.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::value::RawValue;

use super::archive::{self, TranscriptReader};
use crate::{
    agent::stored_transcript,
    domain::state_dir::StateDir,
    sandbox::workspace::{MAX_FILE_BYTES, Workspace},
    store::{
        Db,
        inbox::{InboxRow, Kind},
        passages::Passage,
    },
};

enum Item {
    Archived(Passage),
    Row(Box<InboxRow>),
}

/// Does nothing if it has been done for the group.
pub fn import_once(db: &Db, state_dir: &StateDir, group: &str, zone: &TimeZone) -> Result<()> {
    if !db.begin_import(group)? {
        return Ok(());
    }
    let mut reader = TranscriptReader::new(group, db.now(), zone);
    if let Err(error) = read_archives(&state_dir.workspace(group), &mut reader) {
        let error = format!("{error:#}");
        tracing::warn!(group, error, "cannot index conversations/");
    }
    let stored = db.conversation(group)?.map(|it| it.json);
    if let Some(Ok(stored)) = stored.map(RawValue::from_string) {
        reader.read_transcript(&stored_transcript(&stored));
    }

    for item in merge(reader.passages, db.messages_without_passage(group)?) {
        match item {
            Item::Archived(passage) => db.remember(group, &passage)?,
            Item::Row(row) => db.remember_message(row.id, row.kind, &row.message, row.received)?,
        }
    }
    Ok(())
}

/// After an error, it goes on with the other files.
fn read_archives(workspace: &Path, reader: &mut TranscriptReader) -> Result<()> {
    let Some(workspace) = Workspace::open_existing(workspace)? else {
        return Ok(());
    };
    let mut outcome = Ok(());
    for path in workspace.files_in(archive::FOLDER.as_ref())? {
        let text = workspace.read_text(&path, MAX_FILE_BYTES);
        outcome = outcome.and(text.map(|text| reader.read_file(&path, &text)));
    }
    outcome
}

/// Puts all in order. A transcript gives times only to the minute, so a row takes the place of the
/// same message in a transcript.
fn merge(archived: Vec<Passage>, rows: Vec<InboxRow>) -> Vec<Item> {
    let mut rows_by_key = HashMap::<_, Vec<InboxRow>>::new();
    for row in rows.into_iter().rev() {
        let message = &row.message;
        let text = Passage::text_with_files(&message.body.text, &message.body.files);
        let key = (minute_of(message.time), text);
        rows_by_key.entry(key).or_default().push(row);
    }

    let mut items = Vec::new();
    for passage in archived {
        let key = (minute_of(passage.time), passage.text.clone());
        let same = rows_by_key
            .get_mut(&key)
            .filter(|_| passage.sender.is_some());
        items.push(match same.and_then(Vec::pop) {
            // What the assistant has read is kept, as its archive is.
            Some(row) => Item::Row(Box::new(InboxRow {
                kind: Kind::Turn,
                ..row
            })),
            None => Item::Archived(passage),
        });
    }
    let mut other_rows: Vec<_> = rows_by_key.into_values().flatten().collect();
    other_rows.sort_by_key(|row| row.id);
    items.extend(other_rows.into_iter().map(Box::new).map(Item::Row));
    items.sort_by_key(|item| match item {
        Item::Archived(passage) => minute_of(passage.time),
        Item::Row(row) => minute_of(row.message.time),
    });
    items
}

fn minute_of(time: Timestamp) -> i64 {
    time.as_second() / 60
}
