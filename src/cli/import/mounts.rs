//! Converts a group's mounts. An agent could write these rows in the original, so a mount is
//! imported only if the original's allowlist permitted it.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    install::Install,
    names::{MAIN_FOLDER, unique_name},
    report::Report,
    skills::MANIFEST_FILE,
    text_file,
};
use crate::policy::mount::refusal;

const ALLOWLIST_FILE: &str = "~/.config/nonnaclaw/mount-allowlist.json";

/// The original blocks a path that contains any of these, whatever its allowlist says.
const ALWAYS_BLOCKED: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".gpg",
    ".aws",
    ".azure",
    ".gcloud",
    ".kube",
    ".docker",
    "credentials",
    ".env",
    ".netrc",
    ".npmrc",
    ".pypirc",
    "id_rsa",
    "id_ed25519",
    "private_key",
    ".secret",
];

/// A mount as the original stores it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    host_path: PathBuf,
    container_path: Option<String>,
    readonly: Option<bool>,
}

impl Mount {
    /// The name under which the original's container saw this mount.
    fn name(&self) -> String {
        match &self.container_path {
            Some(path) if !path.is_empty() => path.clone(),
            _ => {
                let file_name = self.host_path.file_name().unwrap_or_default();
                file_name.to_string_lossy().into_owned()
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allowlist {
    allowed_roots: Vec<AllowedRoot>,
    blocked_patterns: Vec<String>,
    non_main_read_only: bool,
}

impl Allowlist {
    fn read(install: &Install) -> Result<Self> {
        let file = real_path(install, Path::new(ALLOWLIST_FILE))?;
        Ok(serde_json::from_str(&text_file::read(&file)?)?)
    }

    fn blocks(&self, path: &str) -> bool {
        let configured = self.blocked_patterns.iter().map(String::as_str);
        let mut patterns = ALWAYS_BLOCKED.iter().copied().chain(configured);
        patterns.any(|pattern| path.contains(pattern))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AllowedRoot {
    path: PathBuf,
    #[serde(default)]
    allow_read_write: bool,
}

/// The access that the original gave through a mount.
struct Access {
    real_path: String,
    writable: bool,
}

/// The `mounts` of the new config, for the group in `folder`.
pub fn convert(
    install: &Install,
    folder: &str,
    old_mounts: &[Mount],
    report: &mut Report,
) -> Vec<Value> {
    if folder == MAIN_FOLDER {
        report.left_behind.add(format!(
            "group {folder}: /workspace/project, which showed it every secret and group"
        ));
    }
    let mut mounts: Vec<Value> = vec![];
    for mount in old_mounts {
        let subject = format!("group {folder}: the mount {}", mount.host_path.display());
        let access = match check(install, folder, mount, Path::new(&report.state_dir)) {
            Ok(access) => access,
            Err(reason) => {
                report.left_behind.add(format!("{subject}: {reason:#}"));
                continue;
            }
        };
        let old_name = mount.name();
        let name = unique_name(&old_name, |name| {
            mounts.iter().any(|other| other["name"] == name)
        });
        if *name != *old_name {
            let note = format!("{subject} is now at /workspace/extra/{name}");
            report.review.add(note);
        }
        mounts.push(json!({"host": access.real_path, "name": name, "write": access.writable}));
    }
    mounts
}

/// Checks a mount against the original's rules, and then against ours.
fn check(install: &Install, folder: &str, mount: &Mount, state_path: &Path) -> Result<Access> {
    let allowlist = Allowlist::read(install)
        .with_context(|| format!("the original mounts nothing without {ALLOWLIST_FILE}"))?;
    let path = real_path(install, &mount.host_path)?;
    let path_text = path.to_str().context("its path is not UTF-8")?;
    let name = mount.name();
    let name_escapes = name.contains("..") || name.starts_with('/');
    ensure!(
        !allowlist.blocks(path_text) && !name_escapes,
        "the original blocked it too"
    );
    let root = allowlist
        .allowed_roots
        .iter()
        .find(|root| real_path(install, &root.path).is_ok_and(|root| path.starts_with(root)))
        .context("it is outside the original's allowlist")?;
    if let Some(reason) = refusal(&path, &private_paths(install, state_path)) {
        bail!(reason);
    }
    let group_may_write = folder == MAIN_FOLDER || !allowlist.non_main_read_only;
    Ok(Access {
        real_path: path_text.to_owned(),
        writable: mount.readonly == Some(false) && root.allow_read_write && group_may_write,
    })
}

/// The paths that no mount may expose.
fn private_paths(install: &Install, state_path: &Path) -> Vec<PathBuf> {
    install
        .skills
        .iter()
        .map(|skill| Path::new(&skill.dir).join(MANIFEST_FILE))
        .chain([state_path.to_owned(), install.dir.join(".env")])
        .map(|path| path.canonicalize().unwrap_or(path))
        .collect()
}

/// Resolves `~`, symlinks, and a path that is relative to the install.
fn real_path(install: &Install, path: &Path) -> io::Result<PathBuf> {
    let expanded = match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    };
    install.dir.join(expanded).canonicalize()
}
