//! Checks the skills' packages, and installs them for the lock file.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result};

use super::check::Check;
use crate::{
    config::{
        desired::Desired,
        install::{Dependencies, LockedPackages},
        package::Package,
    },
    domain::{names::Name, state_dir::StateDir},
    mcp::Standalone,
    packages::{Tools, is_installed},
};

/// Each package must be installed, or have the programs that install it.
pub async fn check(desired: &Desired) -> Vec<Check> {
    let state_dir = StateDir::new(&desired.settings.state_dir);
    let mut checks = Vec::new();
    for skill in skills_with_packages(desired) {
        let name = format!("skill {skill}");
        let request = &desired.settings.packages[&skill];
        let package = &request.package;
        if is_installed(&state_dir, &skill, request) {
            checks.push(Check::ok(&name, format!("{package} is installed")));
            continue;
        }
        let detail = format!("{package} is not installed");
        checks.push(match Tools::find(request).await {
            Ok(_) => Check::warning(&name, detail, "run `nonnaclaw check --live`, or the daemon"),
            Err(error) => Check::failed(&name, detail, &format!("{error:#}")),
        });
    }
    checks
}

/// Installs each package in use, and locks it in `desired`. What the lock file has for a package is
/// kept, unless that cannot be installed here.
pub async fn lock(desired: &mut Desired) -> Result<LockedPackages> {
    let mut locked = LockedPackages::new();
    for skill in skills_with_packages(desired) {
        let request = desired.settings.packages[&skill].clone();
        let mut outcome = install(desired, &skill).await;
        if outcome.is_err() && request.locked.is_some() {
            set_locked(desired, &request.package, None);
            outcome = install(desired, &skill).await;
        }
        let dependencies = outcome.with_context(|| format!("the skill `{skill}`"))?;
        set_locked(desired, &request.package, Some(&dependencies));
        locked.insert(request.package.clone(), dependencies);
    }
    Ok(locked)
}

async fn install(desired: &Desired, skill: &Name) -> Result<Dependencies> {
    let standalone = Standalone::new(desired.clone().into())?;
    let installation = standalone.supervision.packages.installation(skill).await;
    standalone.stop().await;
    Ok(installation?.record.dependencies.clone())
}

fn set_locked(desired: &mut Desired, package: &Package, locked: Option<&Dependencies>) {
    let requests = Arc::make_mut(&mut desired.settings).packages.values_mut();
    for request in requests.filter(|request| request.package == *package) {
        Arc::make_mut(request).locked = locked.cloned();
    }
}

fn skills_with_packages(desired: &Desired) -> BTreeSet<Name> {
    let processes = desired.processes();
    let skills = processes.filter_map(|(_, process)| process.package_of.clone());
    skills.collect()
}
