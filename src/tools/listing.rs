//! What a caller is shown. It comes from the same grants that judge its calls.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use serde_json::Value;

use super::{Caller, Dispatcher, Reach, SEPARATOR, host_tools::HostTool};
use crate::mcp::Session;

/// How long a list of all scopes waits for one server on the host that is still starting.
const PATIENCE: Duration = Duration::from_secs(3);

impl Caller {
    /// The scope of a tool or prompt that this caller names, and its own name there.
    pub(super) fn resolve<'a>(&'a self, name: &'a str) -> Option<(&'a str, &'a str)> {
        self.scope
            .as_deref()
            .map(|scope| (scope, name))
            .or_else(|| name.split_once(SEPARATOR))
    }

    /// Whether this caller's endpoint includes a scope of its group.
    pub fn sees(&self, scope: &str) -> bool {
        self.scope.as_deref().is_none_or(|only| only == scope)
    }

    /// A tool or prompt under the name that this caller knows it by.
    pub(super) fn renamed(&self, scope: &str, mut item: Value) -> Value {
        if let (None, Some(name)) = (&self.scope, item["name"].as_str()) {
            item["name"] = [scope, SEPARATOR, name].concat().into();
        }
        item
    }
}

impl Dispatcher {
    pub async fn tools(&self, caller: &Caller) -> Vec<Value> {
        let mut tools = Vec::new();
        for (reach, session) in self.sessions(caller, |_| true).await {
            let grants = reach.grants(&session);
            tools.extend(
                grants
                    .tools
                    .values()
                    .map(|grant| caller.renamed(&reach.name, grant.shown.clone())),
            );
        }
        if let (None, Some(group)) = (&caller.scope, self.group(&caller.group)) {
            tools.extend(HostTool::list(group.admin));
        }
        tools
    }

    /// The headers in which a call must repeat arguments, by the schema that its caller was shown.
    pub async fn header_arguments(
        &self,
        caller: &Caller,
        name: &str,
        arguments: &str,
    ) -> Vec<(String, Value)> {
        let found = async {
            let (scope, tool) = caller.resolve(name)?;
            let reach = self.reach(&caller.group, scope).ok()?;
            let grants = reach.grants(&*reach.bridge.session().await.ok()?);
            Some(Session::header_arguments(
                &grants.tools.get(tool)?.shown,
                arguments,
            ))
        };
        found.await.unwrap_or_default()
    }

    /// The caller's scopes that are `wanted` and not withheld, and whose server is up.
    pub(super) async fn sessions(
        &self,
        caller: &Caller,
        wanted: impl Fn(&Reach) -> bool,
    ) -> Vec<(Reach, Arc<Session>)> {
        let Some(group) = self.group(&caller.group) else {
            return vec![];
        };
        let names = group.scopes.keys().filter(|name| caller.sees(name));
        let open = async |reach: Reach| {
            let awaited = caller.scope.is_some() || reach.scope.runs_in_sandbox();
            let patience = if awaited {
                reach.scope.server.start_timeout
            } else {
                PATIENCE
            };
            let session = tokio::time::timeout(patience, reach.bridge.session())
                .await
                .ok()?
                .ok()?;
            (!reach.grants(&session).closed).then_some((reach, session))
        };
        let reaches: Vec<_> = names
            .filter_map(|name| self.reach(&caller.group, name).ok())
            .filter(wanted)
            .collect();
        join_all(reaches.into_iter().map(open))
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}
