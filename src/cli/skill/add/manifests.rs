//! Fetches and reads the skills that have a manifest, or else the playbooks in their place.

use std::{
    fs,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::{
    playbooks::Playbooks,
    summary::{Summary, name_from},
};
use crate::{config::manifest, domain::text::one_line};

const MANIFEST_FILES: [&str; 2] = ["skill.toml", "skill.json"];
const GUIDE_FILE: &str = "SKILL.md";

pub enum Contents {
    Skills(Vec<Summary>),
    Playbooks(Playbooks),
}

/// `source` is a preset, a directory or a git URL. A repository is cloned to `into`, if given.
pub fn read(source: &str, into: Option<&Path>, config_dir: &Path) -> Result<Contents> {
    if let Some(preset) = source.strip_prefix(manifest::PRESET_PREFIX) {
        let guide = manifest::preset_file(preset, GUIDE_FILE).map(String::from);
        let skill = manifest::read(source)?;
        let summary = Summary::new(preset, source, &skill, guide)?;
        return Ok(Contents::Skills(vec![summary]));
    }
    if Path::new(source).is_dir() {
        return read_skills(&path::absolute(source)?, config_dir);
    }
    ensure!(
        source.contains(':'),
        "{} is neither a directory nor a git URL, and no file has that name; a package is npm:NAME or pypi:NAME",
        one_line(source)
    );
    let clone_dir = match into {
        Some(dir) => path::absolute(dir)?,
        None => default_clone_dir(source, config_dir)?,
    };
    git_clone(source, &clone_dir)?;
    let summaries = read_skills(&clone_dir, config_dir);
    // The clone is kept only if all its skills are valid.
    if summaries.is_err() {
        let _ = fs::remove_dir_all(&clone_dir);
    }
    summaries
}

fn default_clone_dir(url: &str, config_dir: &Path) -> Result<PathBuf> {
    let repository = url
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .rsplit(['/', ':'])
        .next()
        .unwrap_or_default();
    let name = name_from(repository)?;
    Ok(config_dir.join("skills").join(&*name))
}

fn git_clone(url: &str, target: &Path) -> Result<()> {
    ensure!(
        !target.exists(),
        "{} already exists; remove it, or choose another place with --into",
        target.display()
    );
    let status = Command::new("git")
        .args(["clone", "--quiet", "--depth=1"])
        // A symlink could make one of the user's own files appear as the manifest or the guide.
        .arg("--config=core.symlinks=false")
        .args(["--", url])
        .arg(target)
        // Other transports run a program that the URL names.
        .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")
        .stdout(Stdio::null())
        .status()
        .context("cannot run git")?;
    ensure!(status.success(), "git could not clone {}", one_line(url));
    Ok(())
}

fn read_skills(dir: &Path, config_dir: &Path) -> Result<Contents> {
    let skill_dirs = find_skill_dirs(dir)?;
    let config_dir = config_dir
        .canonicalize()
        .unwrap_or_else(|_| config_dir.into());
    if skill_dirs.is_empty() {
        let dir = dir.canonicalize()?;
        let playbooks = Playbooks::find(&dir, &as_written(&dir, &config_dir))?;
        return playbooks.map(Contents::Playbooks).with_context(|| {
            format!(
                "neither {} nor a directory in it holds {}, or a playbook's {GUIDE_FILE}",
                dir.display(),
                MANIFEST_FILES.join(" or ")
            )
        });
    }
    let summaries = skill_dirs.iter().map(|it| read_skill(it, &config_dir));
    Ok(Contents::Skills(summaries.collect::<Result<_>>()?))
}

/// How a config in `config_dir` names `dir`.
fn as_written(dir: &Path, config_dir: &Path) -> PathBuf {
    match dir.strip_prefix(config_dir) {
        Ok(relative) => Path::new(".").join(relative),
        Err(_) => dir.to_owned(),
    }
}

/// `dir` itself if it holds a skill, or else those of its subdirectories that do.
fn find_skill_dirs(dir: &Path) -> Result<Vec<PathBuf>> {
    let dir = dir.canonicalize()?;
    if has_manifest(&dir) {
        return Ok(vec![dir]);
    }
    let mut skill_dirs: Vec<_> = fs::read_dir(&dir)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| has_manifest(path))
        .collect();
    skill_dirs.sort();
    Ok(skill_dirs)
}

fn has_manifest(dir: &Path) -> bool {
    MANIFEST_FILES.iter().any(|file| dir.join(file).is_file())
}

fn read_skill(dir: &Path, config_dir: &Path) -> Result<Summary> {
    let skill = manifest::read(dir.to_str().context("the directory's name is not UTF-8")?)?;
    let from = as_written(dir, config_dir);
    let dir_name = dir.file_name().unwrap_or_default().to_string_lossy();
    let guide = fs::read_to_string(dir.join(GUIDE_FILE)).ok();
    Summary::new(&dir_name, &from.to_string_lossy(), &skill, guide)
}
