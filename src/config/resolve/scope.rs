//! Resolves `[scopes]`.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use super::{
    oauth,
    scope_checks::{check_against_skill, check_ceiling_pins, check_overrides, check_scope},
    secrets::SecretReader,
    server::ServerBuilder,
    skill::Skills,
    values::report_unavailable_skill,
};
use crate::{
    config::{
        desired::Scope,
        problem::Problems,
        types::{self, Config},
    },
    domain::names::{BridgeId, Name},
    policy::scope::Policy,
};

pub type Scopes = BTreeMap<Name, Arc<Scope>>;

/// Resolves every enabled scope whose skill is enabled too.
pub fn resolve_all(
    config: &Config,
    skills: &Skills,
    state_dir: &Path,
    secrets: &mut SecretReader,
    problems: &mut Problems,
) -> Scopes {
    for (name, skill) in skills {
        check_ceiling_pins(name, &skill.keys, problems);
    }
    let mut builder = ServerBuilder::new(config, secrets);
    let mut scopes = Scopes::new();
    for (name, keys) in &config.scopes {
        if !keys.enable {
            continue;
        }
        if let Some(scope) = resolve(
            config,
            name,
            keys,
            skills,
            state_dir,
            &mut builder,
            problems,
        ) {
            scopes.insert(name.clone(), Arc::new(scope));
        }
    }
    scopes
}

fn resolve(
    config: &Config,
    name: &str,
    keys: &types::Scope,
    skills: &Skills,
    state_dir: &Path,
    builder: &mut ServerBuilder,
    problems: &mut Problems,
) -> Option<Scope> {
    check_scope(name, keys, problems);
    let Some(skill_name) = &keys.skill else {
        problems.missing_key(&["scopes", name], "skill", "\"NAME\"");
        return None;
    };
    let Some(skill) = skills.get(skill_name) else {
        report_unavailable_skill(config, &["scopes", name, "skill"], skill_name, problems);
        return None;
    };
    let policy = Policy {
        tools: keys.tools.clone(),
        pin: keys.pin.clone(),
        rules: keys.rules.clone(),
        ceiling: skill.keys.tools.clone(),
        reserved: reserved_tools(&skill.keys),
    };
    check_against_skill(name, &policy, problems);

    let needs_own_server = !keys.env.is_empty() || !keys.headers.is_empty() || keys.oauth.is_some();
    let (bridge, server) = if needs_own_server {
        check_overrides(name, keys, &skill.keys, problems);
        let home = state_dir.join("scopes").join(name);
        let own_keys = with_overrides(&skill.keys, keys);
        let server = builder.server(skill_name, &own_keys, &home, problems);
        (BridgeId::of_scope(skill_name, name), Arc::new(server))
    } else {
        (BridgeId::of_skill(skill_name), skill.server.clone())
    };
    Some(Scope {
        skill: skill_name.clone(),
        bridge,
        server,
        description: keys.description.clone(),
        policy,
        resources: keys.resources.clone(),
        prompts: keys.prompts.clone(),
    })
}

/// The tools that no scope gets: those that send as the owner of a shared account, and one that
/// would take messages away from the channel.
fn reserved_tools(skill: &types::Skill) -> Vec<String> {
    let mut reserved = Vec::new();
    if let Some(outbound) = &skill.outbound
        && skill.shared_account
    {
        reserved.extend(outbound.tools().cloned());
    }
    if let Some(inbound) = &skill.inbound
        && inbound.consumes
    {
        reserved.extend(inbound.tool.clone());
    }
    reserved
}

/// The keys for a scope's own server: the skill's, with the scope's variables and headers on top.
fn with_overrides(skill: &types::Skill, scope: &types::Scope) -> types::Skill {
    let mut keys = skill.clone();
    keys.inbound = None;
    keys.env.extend(scope.env.clone());
    if let Some(scope_oauth) = &scope.oauth {
        oauth::apply_scope(&mut keys, scope_oauth);
    }
    for name in scope.headers.keys() {
        keys.headers
            .retain(|existing, _| !existing.eq_ignore_ascii_case(name));
    }
    keys.headers.extend(scope.headers.clone());
    keys
}
