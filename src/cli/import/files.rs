//! Group folders. An agent wrote them, so no symlink is followed and only regular files are opened.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::{ErrorKind, Read},
    path::Path,
    sync::LazyLock,
};

use anyhow::{Context, Result};
use cap_std::{ambient_authority, fs::Dir};
use regex::Regex;

use super::{Install, Names, Report};
use crate::{
    domain::state_dir::StateDir, platform::files::private_dir, sandbox::workspace::copy_tree,
};

const MAX_DEPTH: usize = 64;

/// How much of a file is searched, or compared with one of the same size.
const MAX_READ: u64 = 1 << 20;

static OLD_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"/workspace/project|/home/node|/workspace/ipc/(messages|tasks|state|input|\w+\.json)";
    Regex::new(pattern).expect("the pattern is a constant")
});

pub fn copy(
    install: &Install,
    names: &Names,
    layout: &StateDir,
    report: &mut Report,
) -> Result<()> {
    let groups = match Dir::open_ambient_dir(install.dir.join("groups"), ambient_authority()) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        groups => groups.context("cannot read the original's groups/")?,
    };
    for entry in groups.entries()? {
        let entry = entry?;
        let folder = entry.file_name().to_string_lossy().into_owned();
        let path = Path::new("groups").join(&folder);
        let target = names.get(&folder).map(|name| layout.workspace(name));
        match (
            target.or_else(|| (folder == "global").then(|| layout.global())),
            entry.file_type()?.is_dir(),
        ) {
            (Some(target), true) => {
                private_dir(&target)?;
                let to = Dir::open_ambient_dir(&target, ambient_authority())?;
                let copied = merge(install, &entry.open_dir()?, &to, &path, report);
                copied.with_context(|| {
                    format!("cannot copy {} to {}", path.display(), target.display())
                })?;
            }
            (Some(target), false) => report.left_behind.add(format!(
                "{}: it is no plain directory; copy what it leads to into {}",
                path.display(),
                target.display()
            )),
            (None, true) => report
                .left_behind
                .add(format!("{}: no group has this folder", path.display())),
            (None, false) => {}
        }
    }
    Ok(rustix::fs::syncfs(std::fs::File::open(layout.path())?)?)
}

/// Copies what `to` lacks.
fn merge(install: &Install, from: &Dir, to: &Dir, path: &Path, report: &mut Report) -> Result<()> {
    let mut new = HashSet::new();
    for entry in from.entries()? {
        let entry = entry?;
        let (name, theirs) = (entry.file_name(), entry.metadata()?);
        let (path, ours) = (path.join(&name), to.symlink_metadata(&name).ok());
        let mut leave = |why: &str| report.left_behind.add(format!("{}: {why}", path.display()));
        let content = if theirs.is_file() {
            start_of(from, &name)
        } else {
            Ok(vec![])
        };
        match (ours, content) {
            _ if !(theirs.is_file() || theirs.is_dir() || theirs.is_symlink()) => {
                leave("a FIFO, socket or device")
            }
            _ if path.iter().count() > MAX_DEPTH => leave("it is nested too deep"),
            (_, Err(error)) => leave(&error.to_string()),
            (ours, _) if theirs.is_dir() && ours.as_ref().is_none_or(|ours| ours.is_dir()) => {
                match entry.open_dir() {
                    Ok(from) => {
                        to.create_dir_all(&name)?;
                        merge(install, &from, &to.open_dir(&name)?, &path, report)?;
                    }
                    Err(error) => leave(&error.to_string()),
                }
            }
            (Some(ours), Ok(content)) => {
                let alike = ours.file_type() == theirs.file_type() && ours.len() == theirs.len();
                if !alike || (ours.is_file() && start_of(to, &name)? != content) {
                    leave("another of that name is already here");
                }
            }
            (None, Ok(content)) => {
                // Transcripts are full of the prefix, and instruct nobody.
                if path.extension() == Some("md".as_ref())
                    && !path.iter().skip(2).any(|part| part == "conversations")
                {
                    cite(
                        install,
                        &path.to_string_lossy(),
                        &String::from_utf8_lossy(&content),
                        report,
                    );
                }
                new.insert(name);
            }
        }
    }
    report.files += new.len();
    copy_tree(from, to, &|name| new.contains(name))
}

fn start_of(dir: &Dir, name: &OsStr) -> std::io::Result<Vec<u8>> {
    let mut content = vec![];
    dir.open(name)?
        .take(MAX_READ)
        .read_to_end(&mut content)
        .map(|_| content)
}

/// Notes the lines of `text` that tell an agent what is no longer so.
pub fn cite(install: &Install, what: &str, text: &str, report: &mut Report) {
    let mut note = |problem: &str, cites: &dyn Fn(&str) -> bool| {
        let lines = text.lines().zip(1..).filter(|(line, _)| cites(line));
        let lines: Vec<_> = lines
            .map(|(_, number): (_, u64)| number.to_string())
            .take(20)
            .collect();
        if !lines.is_empty() {
            report
                .outdated
                .add(format!("{what}, line {}: {problem}", lines.join(", ")));
        }
    };
    let (dir, prefix) = (
        install.dir.to_string_lossy(),
        format!("{}:", install.assistant()),
    );
    note("an old path", &|line| {
        OLD_PATH.is_match(line) || line.contains(&*dir)
    });
    // The memory that the original ships names a prefix of its own, whatever the assistant is called.
    note("the reply prefix, which the host now adds", &|line| {
        line.contains(&prefix) || line.to_lowercase().contains("prefix your")
    });
}
