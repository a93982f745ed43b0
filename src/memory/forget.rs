//! `forget`: erases a text, or all before a time, from everything that a group has stored.

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::{
    files_to_erase::{FileChange, FileSearch},
    import::import_once,
    search::Recalled,
    versions::MemoryFile,
};
use crate::{
    agent::erase::{Remainder, without_exchanges},
    domain::{names::Name, state_dir::StateDir},
    policy::erasure::Erasure,
    store::{
        Db, Store,
        erase::{Rows, Text},
    },
};

/// A report shows this many of the newest messages that are erased.
const MAX_SHOWN_MESSAGES: usize = 20;

#[derive(Clone)]
pub struct Forgetting {
    pub state_dir: StateDir,
    pub group: Name,
    pub erasure: Erasure,
    pub zone: TimeZone,
}

/// What is erased.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub message_count: usize,
    /// The newest of those messages, oldest first.
    pub messages: Vec<Recalled>,
    /// The other kinds of things in the database.
    pub records: Vec<RecordCount>,
    pub removed_files: Vec<PathBuf>,
    pub changed_files: Vec<PathBuf>,
    /// The agent's own files that hold the text. They stay as they are.
    pub kept_files: Vec<PathBuf>,
    /// The shared memory file holds the text, so other groups may have it too.
    pub is_shared: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RecordCount {
    pub kind: String,
    pub count: usize,
}

/// What changes in the database.
struct StorePlan {
    texts: Vec<Text>,
    rows: Vec<Rows>,
    /// The id of each version of a memory file, and its new text if it stays.
    versions: Vec<(i64, Option<String>)>,
    conversation: ConversationChange,
}

enum ConversationChange {
    None,
    Shorten(Remainder),
    /// Its engine keeps it in files of its own. It stays unless one of them goes.
    OfOtherEngine,
    Remove,
}

struct Plan {
    store: StorePlan,
    files: Vec<FileChange>,
    kept_files: Vec<PathBuf>,
    is_shared: bool,
}

impl Forgetting {
    pub async fn preview(&self, store: &Store) -> Result<Report> {
        Ok(self.plan(store).await?.report())
    }

    /// The group must have no turn and no sandbox meanwhile. If this is cut short, a second run
    /// finishes it.
    pub async fn erase(&self, store: &Store) -> Result<Report> {
        let plan = self.plan(store).await?;
        let report = plan.report();
        // The rows are erased last, since a second run needs them to find the attachments.
        let files = plan.files;
        spawn_blocking(move || files.iter().try_for_each(FileChange::apply)).await??;
        let group = self.group.clone();
        store.run(move |db| plan.store.apply(db, &group)).await?;
        store.rewrite_file().await.context(
            "it is erased, but its bytes may be left in the database's file; run this again",
        )?;
        Ok(report)
    }

    async fn plan(&self, store: &Store) -> Result<Plan> {
        store.flush_audit().await;
        let forgetting = self.clone();
        let in_store = store.run(move |db| forgetting.plan_for_store(db)).await?;
        let forgetting = self.clone();
        spawn_blocking(move || forgetting.add_files(in_store)).await?
    }

    fn plan_for_store(&self, db: &Db) -> Result<StorePlan> {
        import_once(db, &self.state_dir, &self.group, &self.zone)?;
        let texts = db.texts_to_erase(&self.group, &self.erasure)?;
        Ok(StorePlan {
            rows: db.rows_to_erase(&self.group, &self.erasure)?,
            versions: self.changed_versions(db)?,
            conversation: self.conversation_change(db, !texts.is_empty())?,
            texts,
        })
    }

    fn changed_versions(&self, db: &Db) -> Result<Vec<(i64, Option<String>)>> {
        let mut versions = MemoryFile::of(&self.state_dir, Some(&self.group)).versions(db)?;
        if let Erasure::Before(cutoff, _) = self.erasure {
            let old = versions.iter().filter(|version| version.time < cutoff);
            return Ok(old.map(|version| (version.id, None)).collect());
        }
        versions.extend(MemoryFile::of(&self.state_dir, None).versions(db)?);
        versions.retain(|version| self.erasure.covers(None, &version.text));
        let shortened = |text| Some(self.erasure.without_lines(text));
        let changes = versions.iter().map(|it| (it.id, shortened(&it.text)));
        Ok(changes.collect())
    }

    fn conversation_change(&self, db: &Db, erases_messages: bool) -> Result<ConversationChange> {
        let Some(stored) = db.conversation(&self.group)? else {
            return Ok(ConversationChange::None);
        };
        let is_erased = |json: &str| self.erasure.covers_json(None, json);
        // A summary has no times, and may tell of any earlier message.
        let loses_summary = erases_messages && matches!(self.erasure, Erasure::Before(..));
        let is_affected = is_erased(&stored.json);
        let change_summary = |summary: &str| {
            if loses_summary {
                String::new()
            } else {
                self.erasure.without_lines(summary)
            }
        };
        let stored = RawValue::from_string(stored.json).unwrap_or_default();
        let change = match without_exchanges(&stored, is_erased, change_summary) {
            Some(remainder) if is_affected || loses_summary => {
                ConversationChange::Shorten(remainder)
            }
            Some(_) => ConversationChange::None,
            None if is_affected => ConversationChange::Remove,
            None => ConversationChange::OfOtherEngine,
        };
        Ok(change)
    }

    fn add_files(&self, mut store: StorePlan) -> Result<Plan> {
        let search = FileSearch {
            state_dir: &self.state_dir,
            group: &self.group,
            erasure: &self.erasure,
            zone: &self.zone,
        };
        let mut files = search.of_claude_code()?;
        match &store.conversation {
            ConversationChange::Shorten(remainder) => {
                files.extend(search.pictures(remainder.pictures.clone())?);
            }
            ConversationChange::OfOtherEngine if !files.is_empty() => {
                store.conversation = ConversationChange::Remove;
            }
            _ => {}
        }
        files.extend(search.in_archives()?);
        files.extend(search.by_line()?);
        let passages = store.texts.iter().map(|text| &text.found.passage);
        let received = passages.filter(|passage| passage.sender.is_some());
        files.extend(search.attachments(received.flat_map(|passage| passage.files()))?);
        Ok(Plan {
            kept_files: search.other_files(&files)?,
            is_shared: files.iter().any(|it| it.is_below(&self.state_dir.global())),
            store,
            files,
        })
    }
}

impl StorePlan {
    fn apply(&self, db: &Db, group: &str) -> Result<()> {
        match &self.conversation {
            ConversationChange::None | ConversationChange::OfOtherEngine => {}
            ConversationChange::Shorten(rest) => {
                db.rewrite_conversation(group, Some(&rest.json))?
            }
            ConversationChange::Remove => db.rewrite_conversation(group, None)?,
        }
        for (id, text) in &self.versions {
            db.rewrite_memory_version(*id, text.as_deref())?;
        }
        db.erase(group, &self.rows, &self.texts)
    }

    fn record_counts(&self) -> Vec<RecordCount> {
        let rows = self.rows.iter().map(|rows| (rows.name, rows.count()));
        let mut counts: Vec<_> = rows.collect();
        counts.push(("versions of CLAUDE.md", self.versions.len()));
        counts.extend(match &self.conversation {
            ConversationChange::None | ConversationChange::OfOtherEngine => None,
            ConversationChange::Shorten(rest) => {
                Some(("exchanges of the conversation", rest.erased_exchanges))
            }
            ConversationChange::Remove => Some(("conversations of Claude Code", 1)),
        });
        counts.retain(|(_, count)| *count > 0);
        let record = |(kind, count): (&str, usize)| RecordCount {
            kind: kind.into(),
            count,
        };
        counts.into_iter().map(record).collect()
    }
}

impl Plan {
    fn report(&self) -> Report {
        let texts = &self.store.texts;
        let shown = &texts[texts.len().saturating_sub(MAX_SHOWN_MESSAGES)..];
        let paths = |is_removed| {
            let files = self
                .files
                .iter()
                .filter(|it| it.removes_file() == is_removed);
            files.map(FileChange::full_path).collect()
        };
        Report {
            message_count: texts.len(),
            messages: shown.iter().map(|text| text.found.clone().into()).collect(),
            records: self.store.record_counts(),
            removed_files: paths(true),
            changed_files: paths(false),
            kept_files: self.kept_files.clone(),
            is_shared: self.is_shared,
        }
    }
}
