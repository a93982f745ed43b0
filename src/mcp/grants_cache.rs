//! Remembers what each scope grants of one server's tools, so that a call need not compute it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::Value;

use crate::{
    config::desired::{Scope, Settings},
    domain::{names::Name, sync::lock},
    policy::scope::Grants,
};

#[derive(Default)]
pub struct GrantsCache {
    by_scope_name: Mutex<HashMap<Name, Entry>>,
}

/// Grants, with everything that they were computed from.
struct Entry {
    scope: Arc<Scope>,
    settings: Arc<Settings>,
    tools: Arc<Vec<Value>>,
    grants: Arc<Grants>,
}

impl GrantsCache {
    pub fn get_or_compute(
        &self,
        name: &Name,
        scope: &Arc<Scope>,
        settings: &Arc<Settings>,
        tools: Arc<Vec<Value>>,
    ) -> Arc<Grants> {
        let mut entries = lock(&self.by_scope_name);
        if let Some(entry) = entries.get(name)
            && (Arc::ptr_eq(&entry.scope, scope) || entry.scope == *scope)
            && Arc::ptr_eq(&entry.settings, settings)
            && Arc::ptr_eq(&entry.tools, &tools)
        {
            return entry.grants.clone();
        }
        let grants = Arc::new(compute_grants(scope, settings, &tools));
        let entry = Entry {
            scope: scope.clone(),
            settings: settings.clone(),
            tools,
            grants: grants.clone(),
        };
        entries.insert(name.clone(), entry);
        grants
    }
}

fn compute_grants(scope: &Scope, settings: &Settings, tools: &[Value]) -> Grants {
    let no_tools = Default::default();
    let locked_tools = match &settings.lock {
        // The lock file does not cover a server that runs in a sandbox. The `lock` command has no
        // sandbox to ask, and such a server is trusted no more than the agent is.
        Some(_) if scope.runs_in_sandbox() => None,
        Some(lock_file) => Some(lock_file.get(&scope.bridge).unwrap_or(&no_tools)),
        None => None,
    };
    scope.policy.grant(tools, locked_tools)
}
