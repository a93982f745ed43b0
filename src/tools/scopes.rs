//! Finds a group's scopes, and the servers behind them, in the running config.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;

use super::{
    caller::Caller,
    result::{MAX_QUOTED_NAME_BYTES, refused},
    sandbox_servers::SandboxServers,
};
use crate::{
    config::desired::{Group, Scope, Settings},
    domain::{
        names::{ChatId, Name},
        text::clip,
    },
    mcp::{Bridge, CallError, CurrentSnapshot, Session},
    policy::scope::Grants,
    turn::active::Turn,
};

/// How long a list of all scopes waits for one server on the host that is still starting.
const MAX_START_WAIT: Duration = Duration::from_secs(3);

pub struct Scopes {
    current: CurrentSnapshot,
    sandbox_servers: Arc<SandboxServers>,
}

/// One scope of one group, as one snapshot of the config has it.
pub(super) struct GroupScope {
    pub name: Name,
    pub scope: Arc<Scope>,
    /// Holding this keeps a server running, even one that a reload has replaced.
    pub bridge: Arc<Bridge>,
    group: Arc<Group>,
    settings: Arc<Settings>,
}

/// A scope whose server is up.
pub(super) struct OpenScope {
    pub scope: GroupScope,
    pub session: Arc<Session>,
}

impl Scopes {
    pub fn new(current: CurrentSnapshot, sandbox_servers: Arc<SandboxServers>) -> Self {
        Self {
            current,
            sandbox_servers,
        }
    }

    pub(super) fn group(&self, name: &str) -> Option<Arc<Group>> {
        self.current.borrow().desired.groups.get(name).cloned()
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        self.current.borrow().desired.settings.clone()
    }

    pub(super) fn find(&self, group: &Name, scope: &str) -> Result<GroupScope, CallError> {
        let snapshot = self.current.borrow();
        let no_such_scope = || {
            let name = clip(scope, MAX_QUOTED_NAME_BYTES);
            refused(format!("this group has no scope `{name}`"))
        };
        let group = snapshot
            .desired
            .groups
            .get(group)
            .ok_or_else(no_such_scope)?;
        let (name, scope) = group
            .scopes
            .get_key_value(scope)
            .ok_or_else(no_such_scope)?;
        let on_host = snapshot.bridges.get(&scope.bridge).cloned();
        let Some(bridge) = on_host.or_else(|| self.sandbox_servers.bridge(group, scope)) else {
            return Err(CallError::NotSent(format!(
                "the skill `{}` runs only while the group's sandbox does",
                scope.skill
            )));
        };
        Ok(GroupScope {
            name: name.clone(),
            scope: scope.clone(),
            bridge,
            group: group.clone(),
            settings: snapshot.desired.settings.clone(),
        })
    }

    /// The caller's scopes that are `wanted` and not withheld, and whose server is up.
    pub(super) async fn open(
        &self,
        caller: &Caller,
        wanted: impl Fn(&GroupScope) -> bool,
    ) -> Vec<OpenScope> {
        let Some(group) = self.group(&caller.group) else {
            return vec![];
        };
        let names = group.scopes.keys().filter(|name| caller.sees(name));
        let scopes: Vec<_> = names
            .filter_map(|name| self.find(&caller.group, name).ok())
            .filter(wanted)
            .collect();
        let opened = join_all(scopes.into_iter().map(|scope| scope.open_for(caller))).await;
        opened.into_iter().flatten().collect()
    }
}

impl GroupScope {
    pub fn grants(&self, session: &Session) -> Arc<Grants> {
        session.grants(&self.name, &self.scope, &self.settings)
    }

    /// What `{chat}` stands for in a pin: the turn's chat, or else the group's first on this skill.
    /// In a turn whose chat has left the group, it stands for nothing.
    pub fn pinned_chat<'a>(&'a self, turn: Option<&'a Turn>) -> Option<&'a str> {
        let of_turn = turn.map(Turn::chat);
        if of_turn.is_some_and(|chat| !self.group.speaks_in(chat)) {
            return None;
        }
        let mut chats = of_turn.into_iter().chain(&self.group.chats);
        chats
            .find(|chat| chat.skill() == &*self.scope.skill)
            .map(ChatId::id)
    }

    async fn open_for(self, caller: &Caller) -> Option<OpenScope> {
        // Such a caller has nothing else to list, and a server in a sandbox has only just been
        // started.
        let waits_for_start = caller.scope.is_some() || self.scope.runs_in_sandbox();
        let max_wait = if waits_for_start {
            self.scope.server.start_timeout
        } else {
            MAX_START_WAIT
        };
        let session = tokio::time::timeout(max_wait, self.bridge.session())
            .await
            .ok()?
            .ok()?;
        let is_withheld = self.grants(&session).closed;
        (!is_withheld).then_some(OpenScope {
            scope: self,
            session,
        })
    }
}
