//! Works out the container of each confined skill, and puts the skill's programs in it.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    group_settings::{DEFAULT_LIMITS, parse_memory, resolve_network},
    scope::Scopes,
    skill::Skills,
};
use crate::{
    config::{
        container::{NamedPath, Naming, Program, SkillContainer},
        desired::{Limits, Process, Server, Skill, Transport},
        key,
        types::Place,
    },
    domain::names::{BridgeId, Name},
    policy::address::Network,
};

/// The servers that scopes have of their own, each in its container.
pub type ScopeServers = BTreeMap<BridgeId, Arc<Server>>;

/// A scope's own server gets its own container, unless it has to reach the skill's services.
pub fn confine_all(skills: &mut Skills, scopes: &Scopes) -> ScopeServers {
    let mut scope_servers = ScopeServers::new();
    for (name, skill) in skills {
        if skill.keys.place() != Place::Container {
            continue;
        }
        let id = BridgeId::of_skill(name);
        let own_servers: BTreeMap<_, _> = scopes
            .values()
            .filter(|scope| scope.skill == *name && scope.bridge != id)
            .map(|scope| (&scope.bridge, &scope.server))
            .collect();
        let is_shared = !skill.services.is_empty();
        let mut processes = Vec::from_iter(skill.server.process());
        processes.extend(skill.services.values().map(Arc::as_ref));
        processes.extend(&skill.setup);
        if is_shared {
            processes.extend(own_servers.values().filter_map(|server| server.process()));
        }
        let container = resolve(name, &id, skill, &processes);
        for (id, server) in own_servers {
            let container = if is_shared {
                container.clone()
            } else {
                resolve(name, id, skill, &Vec::from_iter(server.process()))
            };
            let mut server = server.clone();
            confine_server(&mut server, &container);
            scope_servers.insert(id.clone(), server);
        }
        confine_server(&mut skill.server, &container);
        let services = skill.services.values_mut().map(Arc::make_mut);
        for process in services.chain(&mut skill.setup) {
            process.container = Some(container.clone());
        }
    }
    scope_servers
}

fn confine_server(server: &mut Arc<Server>, container: &Arc<SkillContainer>) {
    if let Transport::Stdio(process) = &mut Arc::make_mut(server).transport {
        process.container = Some(container.clone());
    }
}

fn resolve(
    name: &Name,
    id: &BridgeId,
    skill: &Skill,
    processes: &[&Process],
) -> Arc<SkillContainer> {
    let keys = &skill.keys;
    let mut homes: Vec<_> = processes.iter().map(|each| each.home.clone()).collect();
    homes.dedup();
    let paths = keys.paths.iter().enumerate().map(|(at, path)| NamedPath {
        host: path.host.clone(),
        naming: Naming::Declared { write: path.write },
        key: key::join(&["skills", name], &["paths", &at.to_string()]),
    });
    let memory_bytes = keys.memory.as_deref().and_then(parse_memory);
    Arc::new(SkillContainer {
        skill: name.clone(),
        id: id.clone(),
        homes,
        image: keys.image.clone(),
        programs: processes.iter().copied().map(program).collect(),
        paths: paths.collect(),
        network: match &keys.network {
            Some(network) => resolve_network(Some(network)),
            None => Network::Public,
        },
        run_by: Vec::new(),
        limits: Limits {
            memory_bytes: memory_bytes.unwrap_or(DEFAULT_LIMITS.memory_bytes),
            ..DEFAULT_LIMITS
        },
    })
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
