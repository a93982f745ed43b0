//! `read_file`, `write_file` and `edit_file`. The sandbox is the boundary, so any path is allowed.

use std::{
    io::{Seek, SeekFrom, Write as _},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use rustix::fs::OFlags;
use serde::Deserialize;

use crate::{
    agent::{builtin::conversation::Content, file, image::Image},
    wire::paths,
};

const MAX_EDITED: usize = 8 << 20;

#[derive(Deserialize)]
pub struct Read {
    path: PathBuf,
    offset: Option<u64>,
}

#[derive(Deserialize)]
pub struct Write {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize)]
pub struct Edit {
    path: PathBuf,
    old: String,
    new: String,
    all: Option<bool>,
}

fn resolve(path: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(
        |_| Path::new(paths::GROUP).join(path),
        |rest| Path::new(paths::HOME).join(rest),
    )
}

pub fn read(Read { path, offset }: Read, max: usize) -> anyhow::Result<Content> {
    let (path, offset) = (resolve(&path), offset.unwrap_or_default());
    let mut file = file::open(&path, OFlags::RDONLY)
        .with_context(|| format!("cannot read {}", path.display()))?;
    if Image::new(&file::start(&file, 12)?).is_some() {
        let image = Image::read(&path).context("cannot show the image")?;
        return Ok(Content {
            text: format!("The image {}", path.display()),
            images: vec![image],
        });
    }
    file.seek(SeekFrom::Start(offset))?;
    let bytes = file::start(&file, max)?;
    ensure!(
        !bytes.contains(&0),
        "{} is not text; convert it with bash",
        path.display()
    );
    Ok(super::page(&bytes, offset, file.metadata()?.len()))
}

pub fn write(Write { path, content }: Write) -> anyhow::Result<Content> {
    let path = resolve(&path);
    let written = path
        .parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| {
            file::open(&path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?
                .write_all(content.as_bytes())
        });
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("Wrote {} bytes to {}.", content.len(), path.display()).into())
}

pub fn edit(
    Edit {
        path,
        old,
        new,
        all,
    }: Edit,
) -> anyhow::Result<Content> {
    let path = resolve(&path);
    let bytes = file::read(&path, OFlags::RDONLY, MAX_EDITED)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let text = String::from_utf8(bytes).context("the file is not UTF-8 text")?;
    ensure!(!old.is_empty(), "`old` is empty");
    match text.matches(&old).count() {
        0 => bail!("`old` does not occur in {}", path.display()),
        count @ 2.. if all != Some(true) => {
            bail!("`old` occurs {count} times; give more of the text, or set `all`")
        }
        _ => write(Write {
            path,
            content: text.replace(&old, &new),
        }),
    }
}
