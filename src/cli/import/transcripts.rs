//! Adds the transcripts that an import has copied to what `recall` searches.
//!
//! The daemon indexes a group's `conversations/` only when it first runs the group. So this is
//! needed only for a group that has an index already.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::report::Report;
use crate::{
    domain::{
        names::{ChatId, Name, TERMINAL},
        state_dir::StateDir,
    },
    sandbox::workspace::{MAX_FILE_BYTES, Workspace},
    store::{Db, passages::Passage},
    wire::paths,
};

/// The folder of a workspace that holds transcripts, both here and in the original.
pub const FOLDER: &str = "conversations";

pub struct Transcript {
    pub group: Name,
    /// Inside the group's workspace.
    pub path: PathBuf,
}

/// The original's transcripts have no fixed form for a message, so each is indexed as one text.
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
        let time = day_of(path, zone).unwrap_or(db.now());
        let passage = Passage {
            file: Some(format!("{}/{}", paths::GROUP, path.display())),
            ..Passage::by_assistant(&ChatId::new(TERMINAL, group), time, &text)
        };
        db.remember(group, &passage)?;
    }
    Ok(())
}

/// The start of the day with which the file's name begins.
fn day_of(path: &Path, zone: &TimeZone) -> Option<Timestamp> {
    let name = path.file_name()?.to_str()?;
    let day: Date = name.get(.."2027-03-01".len())?.parse().ok()?;
    Some(day.to_zoned_datetime(zone.clone()).ok()?.timestamp())
}
