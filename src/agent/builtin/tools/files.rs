//! `read_file`, `write_file` and `edit_file`. The sandbox is the boundary, so any path is allowed.

use std::{
    fs,
    io::{self, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use rustix::fs::OFlags;
use serde::Deserialize;

use super::{output::ToolOutput, paging::Paging};
use crate::{
    agent::{
        disk, file,
        media::{self, Kind},
        replace::replace,
    },
    wire::paths,
};

const MAX_EDITED_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
pub struct ReadArguments {
    path: PathBuf,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Deserialize)]
pub struct WriteArguments {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize)]
pub struct EditArguments {
    path: PathBuf,
    old: String,
    new: String,
    all: Option<bool>,
}

/// A path that starts with `~` is in the home directory, and another relative one in the group's.
pub fn resolve(path: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) => Path::new(paths::HOME).join(rest),
        Err(_) => Path::new(paths::GROUP).join(path),
    }
}

pub async fn read(arguments: ReadArguments, max_bytes: usize) -> anyhow::Result<ToolOutput> {
    let path = resolve(&arguments.path);
    let cannot_read = || format!("cannot read {}", path.display());
    if let Some(kind) = media::kind_of_file(&path).with_context(cannot_read)? {
        let selection = arguments.paging.selection(max_bytes);
        let media = media::read_file(&path, kind, selection)
            .await
            .with_context(cannot_read)?;
        let title = match kind {
            Kind::Image => format!("The image {}", path.display()),
            Kind::Pdf => String::new(),
        };
        return Ok(ToolOutput::media(&title, media));
    }

    let mut file = file::open(&path, OFlags::RDONLY).with_context(cannot_read)?;
    let offset = arguments.paging.offset() as u64;
    file.seek(SeekFrom::Start(offset))?;
    let bytes = file::read_up_to(&file, max_bytes)?;
    ensure!(
        !bytes.contains(&0),
        "{} is not text; convert it with bash",
        path.display()
    );
    Ok(ToolOutput::page(&bytes, offset, file.metadata()?.len()))
}

pub fn write(arguments: WriteArguments) -> anyhow::Result<ToolOutput> {
    let path = resolve(&arguments.path);
    let content = arguments.content;
    if let Err(error) = create_or_replace(&path, &content) {
        let notice = disk::notice().map(|notice| format!("\n{notice}"));
        bail!(
            "cannot write {}: {error}{}",
            path.display(),
            notice.unwrap_or_default()
        );
    }
    let text = format!("Wrote {} bytes to {}.", content.len(), path.display());
    Ok(ToolOutput::success(text))
}

fn create_or_replace(path: &Path, content: &str) -> io::Result<()> {
    // A file that is already too large may still be made smaller.
    let old_length = fs::metadata(path).map_or(0, |metadata| metadata.len());
    if disk::max_file_bytes().is_some_and(|limit| content.len() as u64 > limit.max(old_length)) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    replace(path, content.as_bytes())
}

pub fn edit(arguments: EditArguments) -> anyhow::Result<ToolOutput> {
    let path = resolve(&arguments.path);
    let bytes = file::read_whole(&path, OFlags::RDONLY, MAX_EDITED_BYTES)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let text = String::from_utf8(bytes).context("the file is not UTF-8 text")?;

    ensure!(!arguments.old.is_empty(), "`old` is empty");
    let count = text.matches(&arguments.old).count();
    ensure!(count > 0, "`old` does not occur in {}", path.display());
    ensure!(
        count == 1 || arguments.all == Some(true),
        "`old` occurs {count} times; give more of the text, or set `all`"
    );
    let content = text.replace(&arguments.old, &arguments.new);
    write(WriteArguments { path, content })
}
