//! Checks that this machine can run a config, and says how to mend what cannot.

pub mod live;

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    config::{
        Source,
        desired::{Desired, Process},
        {self},
    },
    domain::state_dir::StateDir,
    mcp::process::program,
    platform::files::private_dir,
    sandbox::Runtime,
    store,
};

#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub level: Level,
    pub detail: String,
    pub fix: Option<String>,
}

fn check(name: &str, outcome: Result<String, String>, bad: Level, fix: &str) -> Check {
    let (level, fix) = if outcome.is_ok() {
        (Level::Ok, None)
    } else {
        (bad, Some(fix.into()))
    };
    Check {
        name: name.into(),
        level,
        detail: outcome.unwrap_or_else(|why| why),
        fix,
    }
}

pub async fn examine(source: &Source, in_daemon: bool) -> Vec<Check> {
    let loaded = config::load(source);
    let valid = loaded
        .desired
        .as_ref()
        .map(|_| "valid".into())
        .ok_or_else(|| "it has errors".into());
    let running = if in_daemon {
        Ok(format!("running as process {}", std::process::id()))
    } else {
        Err("not running".into())
    };
    let mut checks = vec![
        check(
            "config",
            valid,
            Level::Failed,
            "run `nonnaclaw check` to see them; `nonnaclaw init` writes a first config",
        ),
        check(
            "daemon",
            running,
            Level::Warning,
            "start it with `nonnaclaw run`",
        ),
    ];
    let Some(desired) = &loaded.desired else {
        return checks;
    };
    let layout = StateDir::new(&desired.settings.state_dir);
    let writable = private_dir(layout.path())
        .and_then(|()| tempfile::tempfile_in(layout.path()))
        .map(|_| layout.path().display().to_string());
    let writable = writable.map_err(|error| format!("{}: {error}", layout.path().display()));
    checks.push(check(
        "state directory",
        writable,
        Level::Failed,
        "run this as the daemon's user, or set `daemon.state_dir`",
    ));
    if layout.database().exists() {
        let sound = store::verify(&layout.database())
            .map(|()| "sound".into())
            .map_err(|error| format!("{error:#}"));
        checks.push(check(
            "database",
            sound,
            Level::Failed,
            "restore a backup; see docs/reliability.md",
        ));
    }
    let mut unreadable: Vec<_> = desired
        .secrets()
        .filter_map(|secret| secret.expose().err())
        .collect();
    unreadable.sort();
    unreadable.dedup();
    let secrets = if unreadable.is_empty() {
        Ok("all readable".into())
    } else {
        Err(unreadable.join("; "))
    };
    checks.push(check(
        "secrets",
        secrets,
        Level::Failed,
        "set the variable or create the file, for the daemon's user",
    ));
    checks.extend(programs(desired));
    checks.extend(runtime(desired).await);
    for finding in live::paths(desired) {
        let level = if finding.error {
            Level::Failed
        } else {
            Level::Warning
        };
        checks.push(check(
            &finding.key.join("."),
            Err(finding.message),
            level,
            "mount another directory, or change its owner or mode",
        ));
    }
    checks.extend(models(desired).await);
    checks
}

fn programs(desired: &Desired) -> impl Iterator<Item = Check> {
    desired.processes().map(|(id, process)| {
        check(
            &format!("skill {id}"),
            locate(process),
            Level::Failed,
            "install it, or set `command` to its path",
        )
    })
}

fn locate(process: &Process) -> Result<String, String> {
    let own_path = process
        .env
        .get("PATH")
        .and_then(|path| path.expose().ok().map(Into::into));
    let found = which::which_in(
        program(process),
        own_path.or_else(|| std::env::var_os("PATH")),
        &process.cwd,
    );
    found
        .map(|path| path.display().to_string())
        .map_err(|_| format!("`{}` is not found", process.command))
}

async fn runtime(desired: &Desired) -> Vec<Check> {
    // A directory of its own, so that a running daemon's service and containers are left alone.
    let Ok(scratch) = tempfile::tempdir() else {
        return vec![];
    };
    let layout = StateDir::new(scratch.path());
    let _ = private_dir(&layout.run());
    let runtime = Runtime::new(&desired.settings.sandbox, layout);
    let facts = runtime.prepare().await.cloned();
    let described = facts.as_ref().map(|facts| {
        format!(
            "{:?} {}{}",
            runtime.kind,
            facts.version,
            if facts.rootless { ", rootless" } else { "" }
        )
    });
    let fix = "install podman and runc (rootless also needs uidmap and an entry in /etc/subuid), or start Docker";
    let mut checks = vec![check(
        "container runtime",
        described.map_err(|error| format!("{error:#}")),
        Level::Failed,
        fix,
    )];
    if let Ok(facts) = facts {
        let unenforced = facts.unenforced();
        let limits = if unenforced.is_empty() {
            Ok("all enforced".into())
        } else {
            Err(format!("not enforced: {}", unenforced.join(", ")))
        };
        checks.push(check(
            "sandbox limits",
            limits,
            Level::Warning,
            "use cgroups v2, and delegate its controllers to the daemon's user",
        ));
        let images: BTreeSet<_> = desired
            .groups
            .values()
            .filter_map(|group| group.image.as_ref())
            .collect();
        for image in images {
            let present = runtime.has_image(image).await.unwrap_or(false);
            let there = if present {
                Ok("present".into())
            } else {
                Err("missing".into())
            };
            checks.push(check(
                &format!("image {image}"),
                there,
                Level::Failed,
                "pull or build it as the daemon's user",
            ));
        }
    }
    runtime.stop().await;
    checks
}

/// Any HTTP answer will do: no key is sent, and nothing is spent.
async fn models(desired: &Desired) -> Vec<Check> {
    let urls: BTreeSet<_> = desired
        .groups
        .values()
        .filter_map(|group| Some(&group.model.as_ref()?.url))
        .collect();
    let reach = async |url: &url::Url| {
        let answer = async {
            crate::http::client::builder_for(url)
                .timeout(Duration::from_secs(5))
                .build()?
                .head(url.clone())
                .send()
                .await
        };
        let outcome = answer
            .await
            .map(|_| "answers".into())
            .map_err(|error| anyhow::Error::from(error).root_cause().to_string());
        check(
            &format!("model server {}", url.origin().ascii_serialization()),
            outcome,
            Level::Failed,
            "start it, or mend the model's `url`",
        )
    };
    futures::future::join_all(urls.into_iter().map(reach)).await
}
