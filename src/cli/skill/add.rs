//! `nonnaclaw skill add`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::output;
use crate::{
    cli::global::Global,
    config::{manifest, types::Skill},
    domain::{names::Name, text::one_line},
    policy::pin,
};

const MANIFESTS: [&str; 2] = ["skill.toml", "skill.json"];
const GUIDE: &str = "SKILL.md";

/// The keys that say what runs, and what it is given.
const POWERS: &[&str] = &[
    "command", "args", "cwd", "place", "url", "headers", "env", "pass_env", "secrets", "services",
    "setup",
];

#[derive(clap::Args)]
pub struct Args {
    /// A git URL, a skill's directory, a directory of skills, or builtin:NAME
    source: String,
    /// Where to clone to [default: skills/REPOSITORY beside the config]
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
}

#[derive(Serialize)]
struct Found {
    name: Name,
    guide: Option<String>,
    runs: Map<String, Value>,
    /// Absent when it has none.
    ceiling: Option<Vec<String>>,
    config: String,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let file = global.source(false).file;
    let base = file.parent().unwrap_or(&file);
    let found = if let Some(preset) = args.source.strip_prefix(manifest::BUILTIN) {
        let guide = manifest::preset_file(preset, GUIDE).map(String::from);
        vec![Found::new(
            preset,
            &args.source,
            &manifest::read(&args.source)?,
            guide,
        )?]
    } else if Path::new(&args.source).is_dir() {
        inspect(&std::path::absolute(&args.source)?, base)?
    } else {
        ensure!(
            args.source.contains(':'),
            "{} is neither a directory nor a git URL",
            one_line(&args.source)
        );
        let repository = args
            .source
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .rsplit(['/', ':'])
            .next();
        let usual = || {
            anyhow::Ok(
                base.join("skills")
                    .join(&*name_for(repository.unwrap_or_default())?),
            )
        };
        fetch(
            &args.source,
            &args
                .into
                .map_or_else(usual, |into| Ok(std::path::absolute(into)?))?,
            base,
        )?
    };
    if global.json {
        return output::json(&found);
    }
    found
        .iter()
        .try_for_each(|found| output::line(&found.describe(&file)))
}

/// Keeps the clone only if all its skills are valid.
fn fetch(url: &str, into: &Path, base: &Path) -> Result<Vec<Found>> {
    ensure!(
        !into.exists(),
        "{} already exists; remove it, or choose another place with --into",
        into.display()
    );
    let mut git = Command::new("git");
    // A link could pass one of the user's files off as the manifest or the guide.
    git.args([
        "clone",
        "--quiet",
        "--depth=1",
        "--config=core.symlinks=false",
        "--",
        url,
    ])
    .arg(into);
    // Other transports run a program that the URL names.
    git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")
        .stdout(Stdio::null());
    ensure!(
        git.status().context("cannot run git")?.success(),
        "git could not clone {}",
        one_line(url)
    );
    inspect(into, base).inspect_err(|_| drop(fs::remove_dir_all(into)))
}

/// The skill in `dir`, or else those in its subdirectories.
fn inspect(dir: &Path, base: &Path) -> Result<Vec<Found>> {
    let is_skill = |dir: &PathBuf| {
        MANIFESTS
            .iter()
            .any(|manifest| dir.join(manifest).is_file())
    };
    let mut dirs = vec![dir.canonicalize()?];
    if !is_skill(&dirs[0]) {
        dirs = fs::read_dir(&dirs[0])?
            .flatten()
            .map(|entry| entry.path())
            .filter(is_skill)
            .collect();
        dirs.sort();
    }
    if dirs.is_empty() {
        bail!(
            "neither {} nor a directory in it holds {}",
            dir.display(),
            MANIFESTS.join(" or ")
        );
    }
    let base = base.canonicalize().unwrap_or_else(|_| base.into());
    let read = |dir: &PathBuf| {
        let skill = manifest::read(dir.to_str().context("the directory's name is not UTF-8")?)?;
        let from = dir
            .strip_prefix(&base)
            .map_or_else(|_| dir.clone(), |inside| Path::new(".").join(inside));
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        Found::new(
            &name,
            &from.to_string_lossy(),
            &skill,
            fs::read_to_string(dir.join(GUIDE)).ok(),
        )
    };
    dirs.iter().map(read).collect()
}

fn name_for(text: &str) -> Result<Name> {
    let words = text
        .trim_start_matches("nonnaclaw-")
        .split(|c: char| !c.is_ascii_alphanumeric());
    Ok(words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
        .parse()?)
}

impl Found {
    fn new(name: &str, from: &str, skill: &Skill, guide: Option<String>) -> Result<Self> {
        let (name, keys, usual) = (name_for(name)?, json!(skill), json!(Skill::default()));
        let given = POWERS.iter().filter(|key| keys[**key] != usual[**key]);
        let mut runs: Map<_, _> = given
            .map(|key| (String::from(*key), keys[*key].clone()))
            .collect();
        let roots = skill
            .inbound
            .as_ref()
            .map(|inbound| &inbound.file_roots)
            .filter(|roots| !roots.is_empty());
        runs.extend(roots.map(|roots| ("inbound.file_roots".into(), json!(roots))));

        let key = |key: &str| toml_edit::Key::new(key).to_string();
        let mut config = format!("[skills.{name}]\nfrom = {}\n", toml::Value::from(from));
        let table = if skill.url.is_some() {
            "headers"
        } else {
            "env"
        };
        for secret in &skill.secrets {
            config += &format!(
                "{table}.{} = {{ env = {} }}\n",
                key(secret),
                toml::Value::from(&**secret)
            );
        }
        for (var, _) in skill.vars.iter().filter(|(_, value)| pin::is_empty(value)) {
            config += &format!("vars.{} = \"\"  # fill this in\n", key(var));
        }
        let ceiling = skill
            .tools
            .as_ref()
            .map(|tools| tools.keys().cloned().collect());
        Ok(Self {
            name,
            guide,
            runs,
            ceiling,
            config,
        })
    }

    /// The guide is its author's word, so it is set off, and comes before what we found.
    fn describe(&self, config_file: &Path) -> String {
        let Self {
            name,
            guide,
            runs,
            ceiling,
            config,
        } = self;
        let guide: String = guide
            .iter()
            .flat_map(|guide| guide.lines())
            .map(|line| format!("│ {line}\n"))
            .collect();
        let runs: String = runs
            .iter()
            .map(|(key, value)| format!("  {key} = {value}\n"))
            .collect();
        let ceiling = match ceiling.as_deref() {
            None => "any of its tools, since it has no ceiling".into(),
            Some([]) => "none of its tools".into(),
            Some(tools) => one_line(&tools.join(", ")),
        };
        format!(
            "{guide}\nNothing was run. Once it is in the config, `{name}` runs as the daemon's user, with:\n{runs}\n\
             Scopes may grant {ceiling}.\n\nAdd to {}:\n\n{config}",
            config_file.display()
        )
    }
}
