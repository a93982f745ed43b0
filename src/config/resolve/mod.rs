//! Resolves a config of the right shape: follows every name, fills in every default, and collects
//! every problem. After an error, the result is only good for finding more errors.
//!
//! In this folder, a variable called `keys` holds a table as it is written (a type from
//! `config::types`), as opposed to what it resolves to (a type from `config::desired`).

mod asserts;
mod ban;
mod container;
mod container_checks;
mod group;
mod group_checks;
mod group_files;
mod group_models;
mod group_settings;
mod hook;
mod host_needs;
mod lock_checks;
mod mapping;
mod model;
mod model_checks;
mod oauth;
mod packages;
mod reach;
mod registration;
mod renames;
mod running;
mod schedule;
mod scope;
mod scope_checks;
mod secrets;
mod server;
mod settings;
mod shared_path_checks;
mod skill;
mod skill_checks;
mod transcription;
mod unused;
mod values;

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;

pub use self::mapping::{FilterCache, check_mappings};
use self::{group_settings::GroupBuilder, secrets::SecretReader};
use super::{
    desired::{Desired, Skill},
    group_files::GroupFiles,
    problem::Problems,
    registered,
    source::Source,
    types::Config,
};
use crate::domain::names::Name;

pub struct Resolved {
    pub desired: Desired,
    /// Every enabled skill, even one that nothing uses.
    pub skills: BTreeMap<Name, Skill>,
    pub group_files: GroupFiles,
}

/// `files` and `globs` are those of the layers. Each further file that is looked at is added to
/// `files`. If `group_files` are given, those that the config names are not read.
pub fn resolve(
    config: &Config,
    source: &Source,
    globs: &[PathBuf],
    now: Timestamp,
    group_files: Option<GroupFiles>,
    files: &mut Vec<PathBuf>,
    problems: &mut Problems,
) -> Resolved {
    let mut secrets = SecretReader::new(source, config.daemon.env_file.as_deref());
    let mut settings = settings::resolve(config, &source.file, problems);
    let state_dir = &settings.state_dir;

    let mut skills = skill::resolve_all(config, state_dir, &mut secrets, problems);
    for (name, skill) in &skills {
        container_checks::check_container_keys(name, &skill.keys, problems);
    }
    let models = model::resolve_all(config, now, &mut secrets, problems);
    let scopes = scope::resolve_all(config, &skills, state_dir, &mut secrets, problems);
    let transcriber = transcription::resolve(config, &mut secrets, problems);

    let group_files =
        group_files.unwrap_or_else(|| group_files::read_all(config, state_dir, problems));
    let builder = GroupBuilder::new(config, &models, transcriber, &scopes, &group_files);
    let mut groups = group::resolve_declared(config, &builder, &mut secrets, problems);
    hook::add_to_groups(config, &mut groups, &mut secrets, problems);
    let future_group = registration::future_group(config, &builder, problems);
    groups.extend(registration::resolve_registered(
        config, &builder, &settings, problems,
    ));
    group_checks::check_approvers(&groups, &scopes, problems);

    let schedules = schedule::resolve_all(config, &groups, &models, &settings.zone, now, problems);
    asserts::check_all(config, &groups, &schedules, future_group.as_ref(), problems);
    // `future_group` is used for all registered groups, so that a new one restarts no skill.
    let declared = groups.values().filter(|group| !group.registered);
    let all_groups: Vec<_> = declared.map(AsRef::as_ref).chain(&future_group).collect();
    let scope_servers = container::confine_all(config, &mut skills, &scopes, &all_groups, problems);
    unused::warn_of_unused(config, problems);

    files.push(settings.lock_file.clone());
    let secret_files = secrets.into_files();
    for (name, skill) in &skills {
        container_checks::refuse_secret_files(name, &skill.keys, &secret_files, problems);
    }
    files.extend(secret_files);
    files.extend(group_files.instruction_files.iter().cloned());
    settings.private_paths = settings::private_paths(files, globs);
    files.extend(group_files.playbook_files.iter().cloned());
    files.push(registered::file(&settings.state_dir));

    let desired = running::assemble(config, settings, &skills, &scope_servers, groups, schedules);
    lock_checks::warn_of_unlocked_tools(&desired, problems);
    Resolved {
        desired,
        skills,
        group_files,
    }
}
