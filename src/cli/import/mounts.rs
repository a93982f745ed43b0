//! A group's mounts. An agent could write these rows, so only what the allowlist let through counts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Install, Report, install::text_of, name};
use crate::policy::mount::refusal;

const ALLOWLIST: &str = "~/.config/nonnaclaw/mount-allowlist.json";

/// What the original blocks in any part of a path, whatever its allowlist says.
const BLOCKED: &str =
    ".ssh .gnupg .gpg .aws .azure .gcloud .kube .docker credentials .env .netrc .npmrc .pypirc
    id_rsa id_ed25519 private_key .secret";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    additional_mounts: Option<Vec<Mount>>,
    /// In milliseconds.
    pub timeout: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mount {
    host_path: PathBuf,
    container_path: Option<String>,
    readonly: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Allowlist {
    allowed_roots: Vec<Root>,
    blocked_patterns: Vec<String>,
    non_main_read_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Root {
    path: PathBuf,
    #[serde(default)]
    allow_read_write: bool,
}

pub fn carry(
    install: &Install,
    group: &str,
    main: bool,
    container: &Container,
    report: &mut Report,
) -> Vec<Value> {
    if main {
        report.left_behind.add(format!(
            "group {group}: /workspace/project, which showed it every secret and group"
        ));
    }
    let mut mounts: Vec<Value> = vec![];
    for mount in container.additional_mounts.iter().flatten() {
        let about = format!("group {group}: the mount {}", mount.host_path.display());
        let last = || {
            mount
                .host_path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        };
        let old_name = mount
            .container_path
            .clone()
            .filter(|path| !path.is_empty())
            .unwrap_or_else(last);
        match allowed(install, mount, &old_name, main, report.state_dir.as_ref()) {
            Ok((host, write)) => {
                let name = name(&old_name, |name| {
                    mounts.iter().any(|other| other["name"] == name)
                });
                if *name != *old_name {
                    report
                        .review
                        .add(format!("{about} is now at /workspace/extra/{name}"));
                }
                mounts.push(json!({"host": host, "name": name, "write": write}));
            }
            Err(why) => report.left_behind.add(format!("{about}: {why:#}")),
        }
    }
    mounts
}

/// The mount's real path, and whether it was writable.
fn allowed(
    install: &Install,
    mount: &Mount,
    name: &str,
    main: bool,
    state_dir: &Path,
) -> Result<(String, bool)> {
    let real = |path: &Path| {
        let at_home = path
            .strip_prefix("~")
            .ok()
            .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        install
            .dir
            .join(at_home.as_deref().unwrap_or(path))
            .canonicalize()
    };
    let read = || {
        anyhow::Ok(serde_json::from_str::<Allowlist>(&text_of(&real(
            ALLOWLIST.as_ref(),
        )?)?)?)
    };
    let list =
        read().with_context(|| format!("the original mounts nothing without {ALLOWLIST}"))?;
    let path = real(&mount.host_path)?;
    let host = path.to_str().context("its path is not UTF-8")?;
    let mut blocked = BLOCKED
        .split_whitespace()
        .chain(list.blocked_patterns.iter().map(String::as_str));
    ensure!(
        !blocked.any(|pattern| host.contains(pattern))
            && !name.contains("..")
            && !name.starts_with('/'),
        "the original blocked it too"
    );
    let root = list
        .allowed_roots
        .iter()
        .find(|root| real(&root.path).is_ok_and(|root| path.starts_with(root)));
    let root = root.context("it is outside the original's allowlist")?;
    let manifests = install
        .skills
        .iter()
        .map(|skill| Path::new(&skill.dir).join("skill.json"));
    let private = manifests.chain([state_dir.into(), install.dir.join(".env")]);
    if let Some(why) = refusal(
        &path,
        &private
            .map(|path| path.canonicalize().unwrap_or(path))
            .collect::<Vec<_>>(),
    ) {
        bail!(why);
    }
    Ok((
        host.into(),
        mount.readonly == Some(false)
            && root.allow_read_write
            && (main || !list.non_main_read_only),
    ))
}
