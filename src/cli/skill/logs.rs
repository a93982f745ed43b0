//! `nonnaclaw skill logs`.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use crate::{
    cli::{global::Global, output},
    domain::{log_file::last_lines, names::Name},
};

/// How often `--follow` looks for new lines.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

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

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let path = global.state_dir().log(&args.name);
    let mut bytes = Vec::new();
    let mut file = open_if_exists(&path)?;
    if let Some(file) = &mut file {
        file.read_to_end(&mut bytes)?;
    }
    let last_lines = last_lines(&path, &bytes, args.lines);
    if file.is_none() && last_lines.is_empty() && !args.follow {
        bail!(
            "`{}` has logged nothing: there is no {}",
            args.name,
            path.display()
        );
    }
    if global.json {
        output::json(&last_lines)?;
    } else {
        for line in &last_lines {
            output::line(line)?;
        }
    }
    if args.follow {
        follow(&path, file).await?;
    }
    Ok(())
}

fn open_if_exists(path: &Path) -> Result<Option<File>> {
    match File::open(path) {
        Ok(file) => Ok(Some(file)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Prints the lines that are added to `file`, and changes to the new file after a rotation.
async fn follow(path: &Path, mut file: Option<File>) -> Result<()> {
    while !output::is_stdout_closed() {
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        // This is opened before the read, so that a rotated file is read to its end.
        let newest = File::open(path).ok();
        if let Some(file) = &mut file {
            let mut added = Vec::new();
            file.read_to_end(&mut added)?;
            for line in String::from_utf8_lossy(&added).lines() {
                output::line(line)?;
            }
        }
        if inode(newest.as_ref()) != inode(file.as_ref()) {
            file = newest;
        }
    }
    Ok(())
}

fn inode(file: Option<&File>) -> Option<u64> {
    let metadata = file?.metadata().ok()?;
    Some(metadata.ino())
}
