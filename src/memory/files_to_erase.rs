//! Finds what `forget` changes in files.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;

use super::{archive, versions};
use crate::{
    domain::state_dir::StateDir,
    policy::erasure::{Erasure, times_in},
    sandbox::workspace::{ATTACHMENTS_DIR, MAX_FILE_BYTES, Workspace},
    wire::paths,
};

/// Where Claude Code keeps its conversations and what belongs to them, in the agent's `HOME`.
const CLAUDE_CODE_FOLDERS: [&str; 4] = [
    ".claude/projects",
    ".claude/file-history",
    ".claude/tasks",
    ".claude/debug",
];

/// Bounds on the search for the agent's own files that hold a text.
const MAX_OTHER_FILES: usize = 10_000;
const MAX_OTHER_FILE_BYTES: u64 = 1 << 20;

pub struct FileChange {
    /// A directory that a sandbox may control, and a path inside it.
    root: PathBuf,
    path: PathBuf,
    /// With none, the file is removed.
    new_content: Option<Vec<u8>>,
}

impl FileChange {
    pub fn full_path(&self) -> PathBuf {
        self.root.join(&self.path)
    }

    pub fn is_below(&self, root: &Path) -> bool {
        self.root == root
    }

    pub fn removes_file(&self) -> bool {
        self.new_content.is_none()
    }

    pub fn apply(&self) -> Result<()> {
        let workspace = Workspace::open(&self.root)?;
        let applied = match &self.new_content {
            Some(content) => workspace.replace(&self.path, content),
            None => workspace.remove(&self.path),
        };
        applied.with_context(|| format!("cannot change {}", self.full_path().display()))
    }
}

pub struct FileSearch<'a> {
    pub state_dir: &'a StateDir,
    pub group: &'a str,
    pub erasure: &'a Erasure,
    pub zone: &'a TimeZone,
}

impl FileSearch<'_> {
    /// The archives lose whole exchanges.
    pub fn in_archives(&self) -> Result<Vec<FileChange>> {
        let root = self.state_dir.workspace(self.group);
        changes_below(&root, archive::FOLDER, |path, text| {
            let day = archive::day_of(path, self.zone);
            let is_erased = |exchange: &str| {
                let time = day.filter(|_| times_in(exchange).next().is_none());
                !archive::is_only_heading(exchange) && self.erasure.covers(time, exchange)
            };
            let mut kept = archive::exchanges(text);
            kept.retain(|exchange| !is_erased(exchange));
            let is_empty = kept.iter().all(|it| archive::is_only_heading(it));
            (!is_empty).then(|| kept.concat())
        })
    }

    /// These files are Claude Code's own, so each goes whole.
    pub fn of_claude_code(&self) -> Result<Vec<FileChange>> {
        let root = self.state_dir.home(self.group);
        let mut changes = Vec::new();
        for folder in CLAUDE_CODE_FOLDERS {
            changes.extend(changes_below(&root, folder, |_, text| {
                (!self.erasure.covers(None, text)).then(|| text.into())
            })?);
        }
        Ok(changes)
    }

    /// The group's memory file, the shared one, and what was typed at terminals lose lines.
    pub fn by_line(&self) -> Result<Vec<FileChange>> {
        let memory_file = Path::new(versions::FILE_NAME);
        let history = self.state_dir.chat_history();
        let files = [
            (self.state_dir.workspace(self.group), memory_file),
            (self.state_dir.global(), memory_file),
            (
                self.state_dir.path().into(),
                history.strip_prefix(self.state_dir.path())?,
            ),
        ];
        let mut changes = Vec::new();
        for (root, path) in files {
            let edit = |_: &Path, text: &str| Some(self.erasure.without_lines(text));
            changes.extend(change_of(&root, path, edit)?);
        }
        Ok(changes)
    }

    /// `named` are paths inside the sandbox. Only those of attachments count.
    pub fn attachments<'n>(&self, named: impl Iterator<Item = &'n str>) -> Result<Vec<FileChange>> {
        let relative = named.filter_map(|path| Path::new(path).strip_prefix(paths::GROUP).ok());
        let attachments = relative.filter(|path| path.parent() == Some(ATTACHMENTS_DIR.as_ref()));
        let root = self.state_dir.workspace(self.group);
        removals(&root, attachments.map(PathBuf::from).collect())
    }

    pub fn pictures(&self, paths: Vec<PathBuf>) -> Result<Vec<FileChange>> {
        removals(
            &self.state_dir.home(self.group),
            paths.into_iter().collect(),
        )
    }

    /// The files that the agent can have written and that hold the text, less those of `changes`.
    pub fn other_files(&self, changes: &[FileChange]) -> Result<Vec<PathBuf>> {
        let mut files = self.files_with_text(&self.state_dir.workspace(self.group))?;
        files.extend(self.files_with_text(&self.state_dir.home(self.group))?);
        files.extend(self.files_with_text(&self.state_dir.global())?);
        let changed: BTreeSet<_> = changes.iter().map(FileChange::full_path).collect();
        files.retain(|path| !changed.contains(path));
        Ok(files)
    }

    fn files_with_text(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let workspace = Workspace::open_existing(root)?;
        let (Erasure::Matching(_), Some(workspace)) = (self.erasure, workspace) else {
            return Ok(Vec::new());
        };
        let holds_text = |path: &PathBuf| {
            let text = workspace.read_text(path, MAX_OTHER_FILE_BYTES);
            text.is_ok_and(|text| self.erasure.covers(None, &text))
        };
        let files = workspace.files_in(Path::new("")).unwrap_or_default();
        let holding = files.into_iter().take(MAX_OTHER_FILES).filter(holds_text);
        Ok(holding.map(|path| root.join(path)).collect())
    }
}

/// `edit` gives each file's new text, or `None` to have it removed.
fn changes_below(
    root: &Path,
    folder: &str,
    edit: impl Fn(&Path, &str) -> Option<String>,
) -> Result<Vec<FileChange>> {
    let Some(workspace) = Workspace::open_existing(root)? else {
        return Ok(Vec::new());
    };
    let files = workspace.files_in(folder.as_ref());
    let files = files.with_context(|| format!("cannot list {}", root.join(folder).display()))?;
    let changes = files.iter().map(|path| change_of(root, path, &edit));
    changes.filter_map(Result::transpose).collect()
}

fn change_of(
    root: &Path,
    path: &Path,
    edit: impl Fn(&Path, &str) -> Option<String>,
) -> Result<Option<FileChange>> {
    let Some(workspace) = Workspace::open_existing(root)? else {
        return Ok(None);
    };
    let bytes = workspace.read_bytes(path, MAX_FILE_BYTES);
    let bytes = bytes.with_context(|| format!("cannot read {}", root.join(path).display()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let new_text = edit(path, &text);
    Ok((new_text.as_deref() != Some(&text)).then(|| FileChange {
        root: root.into(),
        path: path.into(),
        new_content: new_text.map(|text| with_old_bytes(&text, &bytes)),
    }))
}

/// A line of `text` that was read from bytes which are not UTF-8 gets those bytes back.
fn with_old_bytes(text: &str, old: &[u8]) -> Vec<u8> {
    let old_lines = old.split_inclusive(|byte| *byte == b'\n');
    let as_read: HashMap<_, _> = old_lines
        .filter(|line| str::from_utf8(line).is_err())
        .map(|line| (String::from_utf8_lossy(line), line))
        .collect();
    let lines = text.split_inclusive('\n');
    let bytes = lines.flat_map(|line| as_read.get(line).copied().unwrap_or(line.as_bytes()));
    bytes.copied().collect()
}

fn removals(root: &Path, paths: BTreeSet<PathBuf>) -> Result<Vec<FileChange>> {
    let Some(workspace) = Workspace::open_existing(root)? else {
        return Ok(Vec::new());
    };
    let present = paths.into_iter().filter(|path| workspace.has_file(path));
    let changes = present.map(|path| FileChange {
        root: root.into(),
        path,
        new_content: None,
    });
    Ok(changes.collect())
}
