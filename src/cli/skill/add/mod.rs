//! `nonnaclaw skill add`. It prints config, and runs nothing of a skill.
//!
//! A skill that has a manifest is read by `manifests`, and described by `summary`. A folder
//! with only a SKILL.md is described by `playbooks`. Any other takes these steps:
//!
//! 1. `pasted` finds the servers in a README's JSON.
//! 2. `convert` makes a `draft` of each, with `launcher` and `docker` to read its command line, and
//!    `secrets` to say what must not be printed.
//! 3. `registry` finds the version of a package that names none.

pub mod convert;
mod docker;
pub mod draft;
mod launcher;
mod manifests;
pub mod names;
mod pasted;
mod playbooks;
mod registry;
mod secrets;
mod summary;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use self::{
    draft::{Addition, Draft},
    manifests::Contents,
    names::TakenNames,
    registry::Requirement,
};
use crate::{
    cli::{global::Global, output},
    config,
    domain::text::one_line,
    wire::playbook,
};

const MAX_JSON_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// npm:NAME[@VERSION], pypi:NAME[==VERSION], builtin:NAME, a git URL, a directory, or a README's
    /// mcpServers JSON: as a file, as - for standard input, or as the text itself
    source: String,
    /// Where to clone to [default: skills/REPOSITORY beside the config]
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
}

pub async fn run(mut args: Args, global: &Global) -> Result<()> {
    // A SKILL.md stands for its folder.
    if Path::new(&args.source).ends_with(playbook::FILE) && Path::new(&args.source).is_file() {
        args.source = format!("{}.", args.source.trim_end_matches(playbook::FILE));
    }
    let source = global.source();
    let drafts = if let Some(requirement) = Requirement::from_source(&args.source) {
        vec![Draft::of_package(requirement?)]
    } else if let Some(json) = read_json(&args.source)? {
        convert::all(&json)?
    } else {
        let config_dir = source.file.parent().unwrap_or(&source.file);
        let contents = manifests::read(&args.source, args.into.as_deref(), config_dir)?;
        return print_contents(&contents, &source.file, global);
    };

    let merged = config::load(&source).merged;
    if merged.is_null() && source.file.exists() {
        output::note(
            "warning: the config cannot be read, so it may use these names and variables already; see `nonnaclaw check`",
        );
    }
    let mut taken = TakenNames::of_config(&merged);
    let mut additions = Vec::new();
    for draft in drafts {
        let package = match &draft.requirement {
            Some(requirement) => Some(requirement.resolve(&merged).await?),
            None => None,
        };
        additions.push(Addition::new(&draft, package.as_ref(), &mut taken)?);
    }
    if global.json {
        return output::json(&additions);
    }
    // Only TOML goes to the standard output, so that it can be added to a file as it is.
    output::note(&format!(
        "Nothing was run. Add this to {}. A command runs in a container of its own, which sees the \
         paths that are named here, and reaches the public internet unless `network` says \
         otherwise. It can do all that its secrets allow.",
        source.file.display()
    ));
    additions
        .iter()
        .try_for_each(|addition| output::line(&format!("\n{}", addition.config)))
}

fn print_contents(contents: &Contents, config_file: &Path, global: &Global) -> Result<()> {
    match contents {
        Contents::Skills(summaries) if global.json => output::json(summaries),
        Contents::Skills(summaries) => {
            let mut texts = summaries.iter().map(|each| each.render(config_file));
            texts.try_for_each(|text| output::line(&text))
        }
        Contents::Playbooks(playbooks) if global.json => output::json(playbooks),
        Contents::Playbooks(playbooks) => {
            output::note(&playbooks.introduction(config_file));
            output::line(playbooks.config())
        }
    }
}

/// `None` if `source` is neither JSON nor a file.
fn read_json(source: &str) -> Result<Option<String>> {
    let path = Path::new(source);
    let reader: Box<dyn Read> = if source == "-" {
        Box::new(io::stdin())
    } else if path.exists() && !path.is_dir() {
        Box::new(File::open(path).with_context(|| format!("cannot open {}", one_line(source)))?)
    } else {
        return Ok((!path.exists() && source.contains(['{', '"'])).then(|| source.into()));
    };
    let mut text = String::new();
    let read = reader.take(MAX_JSON_BYTES).read_to_string(&mut text);
    let length = read.context("cannot read the JSON, which must be text in UTF-8")?;
    ensure!(
        (length as u64) < MAX_JSON_BYTES,
        "the JSON is longer than the limit of {} MiB",
        MAX_JSON_BYTES >> 20
    );
    Ok(Some(text))
}
