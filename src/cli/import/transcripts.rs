//! Adds the transcripts that an import has copied to what `recall` searches.
//!
//! The daemon indexes a group's `conversations/` only when it first runs the group. So this is
//! needed only for a group that has an index already.

use std::path::PathBuf;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::report::Report;
use crate::{
    domain::{names::Name, state_dir::StateDir},
    memory::archive::TranscriptReader,
    sandbox::workspace::{MAX_FILE_BYTES, Workspace},
    store::Db,
};

pub struct Transcript {
    pub group: Name,
    /// Inside the group's workspace.
    pub path: PathBuf,
}

pub fn index(
    db: &Db,
    state_dir: &StateDir,
    transcripts: &[Transcript],
    zone: &TimeZone,
    report: &mut Report,
) -> Result<()> {
    for Transcript { group, path } in transcripts {
        if db.group_ids(group)?.is_none() {
            continue;
        }
        let workspace = Workspace::open(&state_dir.workspace(group))?;
        let text = match workspace.read_text(path, MAX_FILE_BYTES) {
            Ok(text) => text,
            Err(error) => {
                report.review.add(format!(
                    "group {group}: `recall` will not find {}: {error:#}",
                    path.display()
                ));
                continue;
            }
        };
        let mut reader = TranscriptReader::new(group, db.now(), zone);
        reader.read_file(path, &text);
        for passage in &reader.passages {
            db.remember(group, passage)?;
        }
    }
    Ok(())
}
