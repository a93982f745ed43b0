//! Copies the groups' folders. An agent wrote them, so no symlink is followed and only regular
//! files are opened.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cap_std::{
    ambient_authority,
    fs::{Dir, DirEntry},
};

use super::{
    install::Install,
    names::{GLOBAL_FOLDER, GroupNames},
    outdated,
    record::{Item, LEFT_OUT_REASON, Record},
    report::Report,
    transcripts::Transcript,
};
use crate::{
    domain::state_dir::StateDir,
    memory::archive,
    platform::files::{private_dir, sync_file_system},
    sandbox::workspace::copy_tree,
};

const MAX_DEPTH: usize = 64;

/// How much of a file is searched, or compared with a file of the same size.
const MAX_READ_BYTES: u64 = 1 << 20;

/// What to do with one entry of a source directory.
enum Action {
    /// Copy this new file or symlink. For a file, `content` is how it starts.
    Copy { content: Vec<u8> },
    /// Merge this directory into the one of the same name.
    Merge(Dir),
    /// Do nothing, because the same file is already in the target.
    Skip,
    /// Do not copy it, for this reason.
    LeaveBehind(String),
}

/// Returns the transcripts among the files that it has copied.
pub fn copy(
    install: &Install,
    names: &GroupNames,
    state_dir: &StateDir,
    record: &mut Record,
    report: &mut Report,
) -> Result<Vec<Transcript>> {
    let mut new_transcripts = Vec::new();
    let groups = match Dir::open_ambient_dir(install.dir.join("groups"), ambient_authority()) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(new_transcripts),
        opened => opened.context("cannot read the original's groups/")?,
    };
    for entry in groups.entries()? {
        let entry = entry?;
        let folder = entry.file_name().to_string_lossy().into_owned();
        let path = Path::new("groups").join(&folder);
        let is_dir = entry.file_type()?.is_dir();
        let Some(target) = target_of(&folder, names, state_dir) else {
            if is_dir {
                let note = format!("{}: no group has this folder", path.display());
                report.left_behind.add(note);
            }
            continue;
        };
        if !is_dir {
            report.left_behind.add(format!(
                "{}: it is no plain directory; copy what it leads to into {}",
                path.display(),
                target.display()
            ));
            continue;
        }
        private_dir(&target)?;
        let to = Dir::open_ambient_dir(&target, ambient_authority())?;
        let mut copied = merge(install, &entry.open_dir()?, &to, &path, record, report)
            .with_context(|| format!("cannot copy {} to {}", path.display(), target.display()))?;
        if let Some(group) = names.get(&folder) {
            copied.sort();
            let in_workspace = copied
                .iter()
                .filter_map(|file| file.strip_prefix(&path).ok());
            for file in in_workspace.filter(|file| file.starts_with(archive::FOLDER)) {
                new_transcripts.push(Transcript {
                    group: group.clone(),
                    path: file.to_owned(),
                });
            }
        }
    }
    sync_file_system(state_dir.path())?;
    Ok(new_transcripts)
}

/// Where a folder of the original belongs in the state directory.
fn target_of(folder: &str, names: &GroupNames, state_dir: &StateDir) -> Option<PathBuf> {
    match names.get(folder) {
        Some(name) => Some(state_dir.workspace(name)),
        None if folder == GLOBAL_FOLDER => Some(state_dir.global()),
        None => None,
    }
}

/// Copies everything in `from` that is missing in `to`. `dir_path` names `from` in the report.
/// Returns the regular files that it has copied, as paths that start with `dir_path`.
fn merge(
    install: &Install,
    from: &Dir,
    to: &Dir,
    dir_path: &Path,
    record: &mut Record,
    report: &mut Report,
) -> Result<Vec<PathBuf>> {
    let mut to_copy = HashSet::new();
    let mut files = Vec::new();
    for entry in from.entries()? {
        let entry = entry?;
        let name = entry.file_name();
        let path = dir_path.join(&name);
        match choose_action(&entry, from, to, &path, record)? {
            Action::Copy { content } => {
                if is_memory(&path) {
                    let text = String::from_utf8_lossy(&content);
                    outdated::report_lines(install, &path.to_string_lossy(), &text, report);
                }
                if entry.file_type()?.is_file() {
                    files.push(path.clone());
                }
                to_copy.insert(name);
            }
            Action::Merge(subdirectory) => {
                to.create_dir_all(&name)?;
                let target = to.open_dir(&name)?;
                files.extend(merge(
                    install,
                    &subdirectory,
                    &target,
                    &path,
                    record,
                    report,
                )?);
            }
            Action::Skip => {}
            Action::LeaveBehind(reason) => {
                let note = format!("{}: {reason}", path.display());
                report.left_behind.add(note);
                continue;
            }
        }
        record.add(Item::Path(&path));
    }
    report.files += to_copy.len();
    copy_tree(from, to, &|name| to_copy.contains(name))?;
    Ok(files)
}

fn choose_action(
    entry: &DirEntry,
    from: &Dir,
    to: &Dir,
    path: &Path,
    record: &Record,
) -> Result<Action> {
    let name = entry.file_name();
    let source = entry.metadata()?;
    if !(source.is_file() || source.is_dir() || source.is_symlink()) {
        return Ok(Action::LeaveBehind("a FIFO, socket or device".into()));
    }
    if path.iter().count() > MAX_DEPTH {
        return Ok(Action::LeaveBehind("it is nested too deep".into()));
    }

    let existing = to.symlink_metadata(&name).ok();
    if existing.is_none() && record.is_left_out(Item::Path(path)) {
        return Ok(Action::LeaveBehind(LEFT_OUT_REASON.into()));
    }
    if source.is_dir() && existing.as_ref().is_none_or(|existing| existing.is_dir()) {
        return Ok(match entry.open_dir() {
            Ok(dir) => Action::Merge(dir),
            Err(error) => Action::LeaveBehind(error.to_string()),
        });
    }

    let content = if source.is_file() {
        match read_start(from, &name) {
            Ok(content) => content,
            Err(error) => return Ok(Action::LeaveBehind(error.to_string())),
        }
    } else {
        vec![]
    };
    let Some(existing) = existing else {
        return Ok(Action::Copy { content });
    };
    let differs = existing.file_type() != source.file_type()
        || existing.len() != source.len()
        || (existing.is_file() && read_start(to, &name)? != content);
    if differs {
        let reason = "another of that name is already here";
        return Ok(Action::LeaveBehind(reason.into()));
    }
    Ok(Action::Skip)
}

/// Whether the file at `groups/FOLDER/...` may hold instructions for an agent. Transcripts do not
/// count: they are full of the reply prefix, and instruct nobody.
fn is_memory(path: &Path) -> bool {
    let mut parts_inside_folder = path.iter().skip(2);
    let is_transcript = parts_inside_folder.any(|part| part == archive::FOLDER);
    path.extension() == Some(OsStr::new("md")) && !is_transcript
}

fn read_start(dir: &Dir, name: &OsStr) -> io::Result<Vec<u8>> {
    let mut content = vec![];
    let file = dir.open(name)?;
    file.take(MAX_READ_BYTES).read_to_end(&mut content)?;
    Ok(content)
}
