//! `nonnaclaw plan`.

mod compare;
mod files;
mod reach;
mod render;
mod stranded;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use serde_json::Value;

use self::{
    compare::{Plan, Version},
    render::Style,
};
use super::{
    loading::{source_for, take_desired},
    running::daemon_config,
};
use crate::{
    cli::global::Global,
    config::{self, Loaded, Source, desired::Lock, group_files::GroupFiles},
};

#[derive(clap::Args)]
pub struct Args {
    /// OLD and NEW, or only NEW to compare it with the running daemon
    #[arg(num_args = 1..=2, required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

/// A valid config file, with the lock file that is next to it.
struct ConfigFile {
    path: PathBuf,
    loaded: Loaded,
    lock: Option<Lock>,
}

impl ConfigFile {
    fn load(source: &Source) -> Result<Self> {
        let mut loaded = config::load(source);
        let lock = take_desired(&mut loaded)?.settings.lock.clone();
        Ok(Self {
            path: source.file.clone(),
            loaded,
            lock,
        })
    }

    /// Resolves the config as if it were in `location.file`, but keeps its own lock, instructions
    /// and playbooks.
    fn resolve_at(&self, location: &Source) -> Result<Version> {
        let old_dir = self.path.parent().unwrap_or(&self.path);
        let new_dir = location.file.parent().unwrap_or(&location.file);
        let files = self.loaded.group_files.moved(old_dir, new_dir);
        let mut version = resolve(self.loaded.moved_to(&location.file), files, location)?;
        Arc::make_mut(&mut version.desired.settings).lock = self.lock.clone();
        Ok(version)
    }
}

pub async fn run(args: Args, global: &Global) -> Result<String> {
    // Both versions are resolved as if they were in one location, so that two checkouts of the
    // same config do not differ in their paths.
    let mut location = source_for(global, args.files.last().map(PathBuf::as_path));
    let new_file = ConfigFile::load(&location)?;
    let old = if let [old_path, _] = &args.files[..] {
        load_old(global, old_path)?.resolve_at(&location)?
    } else {
        let merged = daemon_config(global, &mut location).await?;
        // The daemon follows its files, so they are what it runs. One that is gone counts as removed.
        let files = config::load_merged(merged.clone(), &location).group_files;
        // This changes no path. It clears the playbooks' inodes, as `resolve_at` does for the new
        // config.
        let files = files.moved(&location.file, &location.file);
        resolve(merged, files, &location)?
    };
    let new = new_file.resolve_at(&location)?;

    let plan = Plan::between(&old, &new, &new_file.loaded);
    let format = if global.json {
        Format::Json
    } else {
        args.format
    };
    Ok(match format {
        Format::Text => render::plan(&plan, Style::Text),
        Format::Markdown => render::plan(&plan, Style::Markdown),
        Format::Json => serde_json::to_string_pretty(&plan)?,
    })
}

/// Loads the old config without `--set`, which applies only to the new one.
fn load_old(global: &Global, path: &Path) -> Result<ConfigFile> {
    ConfigFile::load(&Source {
        set: vec![],
        ..source_for(global, Some(path))
    })
}

fn resolve(merged: Value, files: GroupFiles, location: &Source) -> Result<Version> {
    let desired = config::load_merged_with(merged.clone(), Some(files), location).into_desired()?;
    Ok(Version { merged, desired })
}
