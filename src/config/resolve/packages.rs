//! Resolves `[packages]` and each skill's `package`, and checks `package` and `image`.

use std::{collections::BTreeMap, sync::Arc};

use super::values::parse_url;
use crate::{
    config::{
        install::{InstallRequest, LockedPackages},
        package::{Registry, is_constraint},
        problem::Problems,
        types::{Config, Place, Skill},
    },
    domain::names::Name,
};

/// What to install for each enabled skill that has a `package`.
pub fn resolve_all(
    config: &Config,
    locked: &LockedPackages,
    problems: &mut Problems,
) -> BTreeMap<Name, Arc<InstallRequest>> {
    let keys = &config.packages;
    let mut parse_registry =
        |name, text: Option<&str>| parse_url(&["packages", name], text?, problems);
    let npm_registry = parse_registry("npm_registry", keys.npm_registry.as_deref());
    let pypi_index = parse_registry("pypi_index", keys.pypi_index.as_deref());
    let mut hosts = Vec::new();
    for (index, text) in keys.network.iter().enumerate() {
        match text.parse() {
            Ok(pattern) => hosts.push(pattern),
            Err(message) => {
                let key = ["packages", "network", &index.to_string()];
                problems.error(&key, message).fix("correct the value");
            }
        }
    }

    let mut requests = BTreeMap::new();
    for (name, skill) in config.skills.iter().filter(|(_, skill)| skill.enable) {
        check_conflicts(name, skill, problems);
        let Some(package) = &skill.package else {
            continue;
        };
        check_constraints(name, skill, package.registry, problems);
        let request = InstallRequest {
            package: package.clone(),
            constraints: skill.constraints.clone(),
            locked: locked.get(package).cloned(),
            registry: match package.registry {
                Registry::Npm => npm_registry.clone(),
                Registry::Pypi => pypi_index.clone(),
            },
            hosts: hosts.clone(),
            python: keys.python.clone(),
            timeout: keys.timeout.0,
        };
        requests.insert(name.clone(), Arc::new(request));
    }
    requests
}

fn check_constraints(name: &str, skill: &Skill, registry: Registry, problems: &mut Problems) {
    for (index, constraint) in skill.constraints.iter().enumerate() {
        let key = ["skills", name, "constraints", &index.to_string()];
        if registry != Registry::Pypi {
            problems
                .error(&key, "only a package from PyPI takes constraints")
                .fix("remove this key");
        } else if !is_constraint(constraint) {
            problems
                .error(&key, format!("{constraint:?} is not a constraint"))
                .fix("write a name and its versions, such as \"mcp>=1.8,<2\"");
        }
    }
}

fn check_conflicts(name: &str, skill: &Skill, problems: &mut Problems) {
    let has_helpers = !skill.services.is_empty() || skill.setup.is_some();
    let conflict = if skill.image.is_some() {
        "`image`"
    } else if skill.place() == Place::Sandbox {
        "place = \"sandbox\""
    } else if skill.url.is_some() && !has_helpers {
        "`url`"
    } else {
        return;
    };
    if skill.package.is_some() {
        let message = format!("the skill has both `package` and {conflict}");
        problems
            .error(&["skills", name, "package"], message)
            .fix("remove one, or unset it with null");
    }
}
