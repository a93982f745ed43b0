//! Resolves `[skills]`.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    mapping::{FilterCache, check_mappings},
    secrets::SecretReader,
    server::ServerBuilder,
    skill_checks::{check_helper, check_skill},
};
use crate::{
    config::{
        desired::{Channel, Skill},
        paths::expand_state_in_path,
        problem::Problems,
        types::{self, Config, Helper, Inbound},
    },
    domain::{
        names::{Name, ServiceId},
        state_dir::StateDir,
    },
    policy::jq,
};

pub type Skills = BTreeMap<Name, Skill>;

/// Resolves every enabled skill.
pub fn resolve_all(
    config: &Config,
    state_dir: &Path,
    secrets: &mut SecretReader,
    problems: &mut Problems,
) -> Skills {
    let mut builder = ServerBuilder::new(config, secrets);
    let mut filter_cache = FilterCache::default();
    let mut skills = Skills::new();
    for (name, keys) in &config.skills {
        if !keys.enable {
            continue;
        }
        check_mappings(name, keys, &mut filter_cache, problems);
        check_skill(config, name, keys, problems);
        let home = StateDir::new(state_dir).skill_home(name);
        let skill = resolve(
            name,
            keys,
            &home,
            &config.assistant.name,
            &mut builder,
            problems,
        );
        skills.insert(name.clone(), skill);
    }
    skills
}

fn resolve(
    name: &str,
    keys: &types::Skill,
    home: &Path,
    assistant_name: &str,
    builder: &mut ServerBuilder,
    problems: &mut Problems,
) -> Skill {
    let mut services = BTreeMap::new();
    for (service_name, service) in &keys.services {
        if only_turns_off_logging(service) {
            continue;
        }
        let table = ["skills", name, "services", service_name];
        check_helper(&table, service, problems);
        let process = builder.process(name, keys, service, home);
        services.insert(ServiceId::new(name, service_name), Arc::new(process));
    }
    let setup = keys.setup.as_ref().map(|setup| {
        check_helper(&["skills", name, "setup"], setup, problems);
        builder.process(name, keys, setup, home)
    });
    Skill {
        keys: keys.clone(),
        server: Arc::new(builder.server(name, keys, home, problems)),
        channel: resolve_channel(keys, home, assistant_name),
        services,
        setup,
    }
}

/// A manifest may keep a service's output out of the log, and leave it to the config whether to
/// declare that service at all.
fn only_turns_off_logging(service: &Helper) -> bool {
    let without_logging = Helper {
        log_stdout: false,
        ..Helper::default()
    };
    *service == without_logging
}

/// The skill as a channel, if it is one. Its chats are filled in once the groups are known.
fn resolve_channel(keys: &types::Skill, home: &Path, assistant_name: &str) -> Option<Channel> {
    if keys.inbound.is_none() && keys.outbound.is_none() {
        return None;
    }
    let mut vars = keys.vars.clone();
    vars.entry("assistant").or_insert(assistant_name.into());
    let mut inbound = keys.inbound.clone();
    if let Some(inbound) = &mut inbound {
        for root in &mut inbound.file_roots {
            *root = expand_state_in_path(root, home);
        }
    }
    Some(Channel {
        polls_each_chat: inbound.as_ref().is_some_and(polls_each_chat),
        file_roots: file_roots(keys, home),
        prefix: prefix(keys, assistant_name),
        outbound: keys.outbound.clone(),
        chats: HashMap::new(),
        inbound,
        vars,
        home: home.into(),
    })
}

fn polls_each_chat(inbound: &Inbound) -> bool {
    inbound.tool.is_some() && jq::polls_each_chat(&inbound.args)
}

fn file_roots(keys: &types::Skill, home: &Path) -> Vec<PathBuf> {
    let expand = |root: &PathBuf| expand_state_in_path(root, home);
    if let Some(inbound) = &keys.inbound
        && !inbound.file_roots.is_empty()
    {
        return inbound.file_roots.iter().map(expand).collect();
    }
    let mut roots = vec![home.to_path_buf()];
    if !keys.runs_in_image() {
        roots.extend(keys.cwd.as_ref().map(expand));
    }
    roots
}

fn prefix(keys: &types::Skill, assistant_name: &str) -> Option<String> {
    if !keys.shared_account {
        return None;
    }
    Some(match keys.outbound_prefix() {
        Some(prefix) => prefix.into(),
        None => format!("{assistant_name}: "),
    })
}
