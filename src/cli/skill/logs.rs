//! `nonnaclaw skill logs`.

use std::{
    fs::{
        File, {self},
    },
    io::{
        ErrorKind, Read, {self},
    },
    os::unix::fs::MetadataExt,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use super::output;
use crate::{cli::global::Global, domain::names::Name};

#[derive(clap::Args)]
pub struct Args {
    /// A skill of the config
    name: Name,
    /// How many of the last lines to print
    #[arg(short = 'n', long, default_value_t = 100)]
    lines: usize,
    /// Go on printing lines as they come
    #[arg(short, long, conflicts_with = "json")]
    follow: bool,
}

pub async fn run(
    Args {
        name,
        lines,
        follow,
    }: Args,
    global: &Global,
) -> Result<()> {
    let path = global.state_dir().log(&name);
    let mut text = fs::read_to_string(path.with_extension("log.1")).unwrap_or_default();
    let mut file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && text.is_empty() && !follow => {
            bail!(
                "`{name}` has logged nothing: there is no {}",
                path.display()
            )
        }
        // Just after a rotation there is only the older file.
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        file => Some(file.with_context(|| format!("cannot read {}", path.display()))?),
    };
    file.as_mut()
        .map(|file| file.read_to_string(&mut text))
        .transpose()?;
    let all: Vec<_> = text.lines().collect();
    let last = &all[all.len().saturating_sub(lines)..];
    if global.json {
        output::json(&last)
    } else {
        last.iter().try_for_each(|line| output::line(line))
    }?;
    if !follow {
        return Ok(());
    }
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let current = File::open(&path).ok();
        file.as_mut()
            .map(io::read_to_string)
            .transpose()?
            .unwrap_or_default()
            .lines()
            .try_for_each(output::line)?;
        let inode = |file: &Option<File>| Some(file.as_ref()?.metadata().ok()?.ino());
        if inode(&current) != inode(&file) {
            file = current;
        }
    }
}
