//! Warns of scopes, skills and models that nothing uses.

use std::collections::BTreeSet;

use super::model::DEFAULT_MODEL;
use crate::config::{
    problem::Problems,
    types::{Config, GroupSettings},
};

pub fn warn_of_unused(config: &Config, problems: &mut Problems) {
    warn_of_unused_scopes(config, problems);
    warn_of_unused_skills(config, problems);
    warn_of_unused_models(config, problems);
}

fn warn_of_unused_scopes(config: &Config, problems: &mut Problems) {
    let used: BTreeSet<_> = all_group_settings(config)
        .flat_map(|settings| settings.scopes.iter().flatten())
        .collect();
    for (name, scope) in &config.scopes {
        if scope.enable && !used.contains(name) {
            problems
                .warn(&["scopes", name], "no group has this scope")
                .fix("add it to a group's `scopes`");
        }
    }
}

fn warn_of_unused_skills(config: &Config, problems: &mut Problems) {
    let used: BTreeSet<_> = config
        .scopes
        .values()
        .filter_map(|scope| scope.skill.as_ref())
        .collect();
    for (name, skill) in &config.skills {
        if skill.enable && skill.inbound.is_none() && !used.contains(name) {
            problems
                .warn(&["skills", name], "nothing uses this skill")
                .fix("give a group a scope of it");
        }
    }
}

fn warn_of_unused_models(config: &Config, problems: &mut Problems) {
    let of_groups = all_group_settings(config).map(|settings| &settings.model);
    let of_schedules = config.schedules.values().map(|schedule| &schedule.model);
    let mut used: BTreeSet<&str> = of_groups
        .chain(of_schedules)
        .filter_map(Option::as_deref)
        .collect();
    used.insert(DEFAULT_MODEL);
    // A fallback's own fallbacks are not asked.
    for name in used.clone() {
        let fallbacks = config.models.get(name).map(|model| &model.fallback);
        used.extend(fallbacks.into_iter().flatten().map(|name| &**name));
    }
    for name in config.models.keys() {
        if !used.contains(&**name) {
            problems
                .warn(&["models", name], "no group uses this model")
                .fix("name it as the `model` of a group or a schedule, or as a `fallback`");
        }
    }
}

fn all_group_settings(config: &Config) -> impl Iterator<Item = &GroupSettings> {
    let of_groups = config.groups.values().map(|group| &group.settings);
    of_groups.chain([&config.defaults, &config.registration])
}
