//! Works out the container of each confined skill, and puts the skill's programs in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use super::{
    group_settings::{DEFAULT_LIMITS, parse_size},
    host_needs::warn_of_host_needs,
    reach::{Members, Reach, WritableMounts, network_of},
    scope::Scopes,
    shared_path_checks::{check_between_skills, check_writers},
    skill::Skills,
};
use crate::{
    config::{
        container::{Program, SkillContainer},
        desired::{Group, Limits, Process, Server, Skill, Transport},
        problem::Problems,
        types::{Config, Place},
    },
    domain::names::{BridgeId, Name},
};

/// The servers that scopes have of their own, each in its container.
pub type ScopeServers = BTreeMap<BridgeId, Arc<Server>>;

/// `groups` has a stand-in for those that may be registered later.
pub fn confine_all(
    config: &Config,
    skills: &mut Skills,
    scopes: &Scopes,
    groups: &[&Group],
    problems: &mut Problems,
) -> ScopeServers {
    let used_scopes = groups.iter().flat_map(|it| it.scopes.keys()).collect();
    let mut scope_servers = ScopeServers::new();
    let writable_mounts = WritableMounts::of(groups);
    let mut reaches = Vec::new();
    for (name, skill) in skills {
        if skill.keys.place() == Place::Sandbox {
            continue;
        }
        let mut containers = BTreeMap::new();
        for (id, members) in divide(config, name, skill, scopes, &used_scopes) {
            let reach = Reach::of(&members, &writable_mounts);
            check_writers(&members, &reach, problems);
            if reach.is_confined {
                warn_of_host_needs(&members, &reach, problems);
                containers.insert(id.clone(), Arc::new(resolve(id, &members, &reach)));
            }
            reaches.push(reach);
        }
        let id = BridgeId::of_skill(name);
        let Some(container) = containers.get(&id) else {
            continue;
        };
        for scope in scopes.values() {
            if scope.skill == *name && scope.bridge != id {
                let mut server = scope.server.clone();
                confine_server(
                    &mut server,
                    containers.get(&scope.bridge).unwrap_or(container),
                );
                scope_servers.insert(scope.bridge.clone(), server);
            }
        }
        confine_server(&mut skill.server, container);
        let services = skill.services.values_mut().map(Arc::make_mut);
        for process in services.chain(&mut skill.setup) {
            process.container = Some(container.clone());
        }
    }
    check_between_skills(&reaches, problems);
    scope_servers
}

/// Divides a skill's programs among containers. A scope's own server gets its own container, unless
/// it has to reach the skill's services.
fn divide<'a>(
    config: &Config,
    name: &'a Name,
    skill: &'a Skill,
    scopes: &'a Scopes,
    used_scopes: &BTreeSet<&Name>,
) -> BTreeMap<BridgeId, Members<'a>> {
    let id = BridgeId::of_skill(name);
    let mut divided = BTreeMap::from([(id.clone(), Members::of_skill(config, name, skill))]);
    for (scope_name, scope) in scopes.iter().filter(|(_, scope)| scope.skill == *name) {
        let is_alone = scope.bridge != id && skill.services.is_empty();
        let members = divided
            .entry(if is_alone { &scope.bridge } else { &id }.clone())
            .or_insert_with(|| Members::none(name, skill));
        members.add_server_of(config, scope_name, scope);
        if is_alone || used_scopes.contains(scope_name) {
            members.scopes.push((scope_name, scope));
        }
    }
    divided
}

fn confine_server(server: &mut Arc<Server>, container: &Arc<SkillContainer>) {
    if let Transport::Stdio(process) = &mut Arc::make_mut(server).transport {
        process.container = Some(container.clone());
    }
}

fn resolve(id: BridgeId, members: &Members, reach: &Reach) -> SkillContainer {
    let keys = &members.skill.keys;
    let mut homes: Vec<_> = members.homes().map(PathBuf::from).collect();
    homes.dedup();
    let processes = members.programs.iter().map(|member| member.process);
    let writers = reach.writers.iter();
    let gains_hosts = reach.writers.is_empty() && !keys.has_exact_network();
    let secret = members.secrets().next().filter(|_| gains_hosts);
    let memory_bytes = keys.memory.as_deref().and_then(parse_size);
    SkillContainer {
        skill: members.name.clone(),
        id,
        homes,
        image: keys.image.clone(),
        package_dir: None,
        programs: match keys.image {
            Some(_) => Vec::new(),
            None => processes.map(program).collect(),
        },
        paths: reach.paths.clone(),
        network: network_of(&reach.hosts),
        hosts: reach.hosts.clone(),
        secret_with_hosts: secret.map(|variable| variable.key.clone()),
        run_by: writers.map(|writer| writer.group.name.clone()).collect(),
        limits: Limits {
            memory_bytes: memory_bytes.unwrap_or(DEFAULT_LIMITS.memory_bytes),
            ..DEFAULT_LIMITS
        },
    }
}

fn program(process: &Process) -> Program {
    let search_path = process.env.get("PATH").and_then(|path| path.expose().ok());
    Program {
        command: process.command.clone(),
        args: process.args.clone(),
        cwd: process.cwd.clone(),
        search_path: search_path.map(String::from),
    }
}
