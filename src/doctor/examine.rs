//! Runs every check, in the order in which the results are shown.

use std::{collections::BTreeSet, env, ffi::OsString, path::Path};

use indicatif::HumanBytes;
use tokio::task::spawn_blocking;

use super::{check::Check, models, mounts, packages, runtime, sandbox_servers, transcription};
use crate::{
    config::{
        self, Source,
        desired::{Desired, Process},
        diagnostics::Severity,
    },
    domain::state_dir::StateDir,
    mcp::process::program,
    platform::{
        disk::{MIN_FREE_BYTES, space},
        files::private_dir,
    },
    policy::disk::DiskProblem,
    sandbox::disk::measure,
    store,
};

/// Whether a daemon runs. If one does, it makes the checks itself, so that they see what it sees.
#[derive(Clone, Copy)]
pub enum Daemon {
    ThisProcess,
    NotRunning,
}

pub async fn examine(source: &Source, daemon: Daemon) -> Vec<Check> {
    let Some(desired) = config::load(source).desired else {
        let fix = "run `nonnaclaw check` to see them; `nonnaclaw init` writes a first config";
        let invalid = Check::failed("config", "it has errors", fix);
        return vec![invalid, check_daemon(daemon)];
    };
    let mut checks = vec![Check::ok("config", "valid"), check_daemon(daemon)];

    let state_dir = StateDir::new(&desired.settings.state_dir);
    checks.push(check_state_dir(state_dir.path()));
    if state_dir.database().exists() {
        checks.push(check_database(&state_dir.database()));
    }
    checks.push(check_disk(state_dir.path()));
    checks.extend(check_group_sizes(&desired).await);
    checks.push(check_secrets(&desired));
    for (id, process) in desired.processes() {
        let is_in_image = process
            .container
            .as_ref()
            .is_some_and(|it| it.image.is_some());
        if process.package_of.is_none() && !is_in_image {
            checks.push(check_program(&format!("skill {id}"), process));
        }
    }
    checks.extend(packages::check(&desired).await);
    checks.extend(sandbox_servers::check(&desired));
    checks.extend(runtime::check(&desired).await);
    checks.extend(check_mounts(&desired));
    checks.extend(
        models::check(&desired, models::DEADLINE)
            .await
            .into_values(),
    );
    checks.extend(transcription::check(&desired).await);
    checks
}

fn check_daemon(daemon: Daemon) -> Check {
    let name = "daemon";
    match daemon {
        Daemon::ThisProcess => {
            Check::ok(name, format!("running as process {}", std::process::id()))
        }
        Daemon::NotRunning => Check::warning(name, "not running", "start it with `nonnaclaw run`"),
    }
}

/// Checks that a file can be created in the state directory.
fn check_state_dir(path: &Path) -> Check {
    let name = "state directory";
    match private_dir(path).and_then(|()| tempfile::tempfile_in(path)) {
        Ok(_) => Check::ok(name, path.display().to_string()),
        Err(error) => Check::failed(
            name,
            format!("{}: {error}", path.display()),
            "run this as the daemon's user, or set `daemon.state_dir`",
        ),
    }
}

fn check_disk(path: &Path) -> Check {
    let name = "disk";
    let fix = format!("free some space on the disk that holds {}", path.display());
    let space = match space(path) {
        Ok(space) => space,
        Err(error) => return Check::warning(name, format!("cannot be measured: {error}"), &fix),
    };
    let free = HumanBytes(space.free);
    if space.free < MIN_FREE_BYTES {
        Check::failed(name, format!("it is full, with {free} free"), &fix)
    } else if DiskProblem::of_disk(space).is_some() {
        let detail = format!("only {free} is free, so groups can write only small files");
        Check::warning(name, detail, &fix)
    } else {
        Check::ok(name, format!("{free} free"))
    }
}

/// One failed check for each group that is over its limit.
async fn check_group_sizes(desired: &Desired) -> Vec<Check> {
    let mut checks = Vec::new();
    for group in desired.groups.values() {
        let state_dir = StateDir::new(&desired.settings.state_dir);
        let measured = group.clone();
        let usage = spawn_blocking(move || measure(&state_dir, &measured)).await;
        if let Some(problem) = DiskProblem::of_files(usage.unwrap_or_default(), group.disk_bytes) {
            checks.push(Check::failed(
                &format!("group {}", group.name),
                problem.to_string(),
                "remove some of its files, or raise its `disk`",
            ));
        }
    }
    checks
}

fn check_database(path: &Path) -> Check {
    let name = "database";
    match store::verify(path) {
        Ok(()) => Check::ok(name, "sound"),
        Err(error) => Check::failed(
            name,
            format!("{error:#}"),
            "restore a backup; see docs/reliability.md",
        ),
    }
}

fn check_secrets(desired: &Desired) -> Check {
    let name = "secrets";
    let problems: BTreeSet<_> = desired
        .secrets()
        .filter_map(|secret| secret.expose().err())
        .collect();
    if problems.is_empty() {
        return Check::ok(name, "all readable");
    }
    Check::failed(
        name,
        Vec::from_iter(problems).join("; "),
        "set the variable or create the file, for the daemon's user",
    )
}

/// Checks that the program of `process` is installed.
fn check_program(name: &str, process: &Process) -> Check {
    let own_search_path = process.env.get("PATH").and_then(|path| path.expose().ok());
    let search_path = own_search_path
        .map(OsString::from)
        .or_else(|| env::var_os("PATH"));
    match which::which_in(program(process), search_path, &process.cwd) {
        Ok(path) => Check::ok(name, path.display().to_string()),
        Err(_) => Check::failed(
            name,
            format!("`{}` is not found", process.command),
            "install it, or set `command` to its path",
        ),
    }
}

fn check_mounts(desired: &Desired) -> impl Iterator<Item = Check> {
    let fix = "mount another directory, or change its owner or mode";
    mounts::check(desired).into_iter().map(move |finding| {
        let name = finding.key.join(".");
        match finding.severity {
            Severity::Error => Check::failed(&name, finding.message, fix),
            Severity::Warning => Check::warning(&name, finding.message, fix),
        }
    })
}
