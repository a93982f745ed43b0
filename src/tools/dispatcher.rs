//! Judges and makes tool calls, and lists the tools. Both come from the same grants.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::Value;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{
    approval::Approver,
    call_log::{CallLog, Effect},
    caller::Caller,
    host::{HostCall, HostTools},
    on_demand::{self, CALL_TOOL_USAGE, Listing, Query},
    result::{MAX_QUOTED_NAME_BYTES, only_final, refused},
    scopes::{OpenScope, Scopes},
};
use crate::{
    config::rename::Rename,
    domain::{
        names::{BridgeId, Name},
        sync::lock,
        text::clip,
    },
    mcp::{Bridge, CallError, ProgressSender, RawJson, Session},
    store::Store,
    turn::active::{ActiveTurns, Turn},
    wire::on_demand::{CALL_TOOL, FIND_TOOLS, IndirectCall},
};

/// A group's further calls wait until one of these has ended.
const MAX_CALLS_AT_ONCE: usize = 32;

pub struct Dispatcher {
    scopes: Arc<Scopes>,
    host_tools: HostTools,
    approver: Approver,
    turns: Arc<ActiveTurns>,
    store: Store,
    slots: Mutex<HashMap<Name, Arc<Semaphore>>>,
}

/// A call to a tool of a scope, as its caller made it.
#[derive(Clone, Copy)]
struct ScopedCall<'a> {
    group: &'a Name,
    turn: Option<&'a Turn>,
    scope: &'a str,
    tool: &'a str,
    arguments: Option<&'a str>,
}

/// A call that the policy allows.
struct AllowedCall {
    session: Arc<Session>,
    /// What the server gets, with the pins applied.
    arguments: String,
    needs_approval: bool,
    /// The server says that the tool changes nothing, so a later try calls it afresh.
    is_read_only: bool,
    /// Keeps a server that a reload has replaced running until the call is over.
    bridge: Arc<Bridge>,
}

impl Dispatcher {
    pub fn new(
        scopes: Arc<Scopes>,
        host_tools: HostTools,
        approver: Approver,
        turns: Arc<ActiveTurns>,
        store: Store,
    ) -> Self {
        Self {
            scopes,
            host_tools,
            approver,
            turns,
            store,
            slots: Mutex::default(),
        }
    }

    /// The tools that `tools/list` gives the caller.
    pub async fn list(&self, caller: &Caller) -> Vec<Value> {
        self.list_all(caller).await.listed
    }

    /// Every tool that the caller may call.
    pub async fn list_all(&self, caller: &Caller) -> Listing {
        let scoped = self.scoped_tools(caller).await;
        let host = self.tools_of_host(caller);
        if caller.is_engine() {
            Listing::for_engine(scoped, host, self.context_tokens(caller))
        } else {
            Listing::whole(scoped, host)
        }
    }

    async fn scoped_tools(&self, caller: &Caller) -> Vec<Value> {
        let mut tools = Vec::new();
        for OpenScope { scope, session } in self.scopes.open(caller, |_| true).await {
            let grants = scope.grants(&session);
            tools.extend(
                grants
                    .tools
                    .values()
                    .map(|grant| caller.rename(&scope.name, grant.visible_tool.clone())),
            );
        }
        tools
    }

    fn tools_of_host(&self, caller: &Caller) -> Vec<Value> {
        match self.scopes.group(&caller.group) {
            Some(group) if caller.scope.is_none() => {
                let is_of_hook = caller.turn(&self.turns).is_some_and(|turn| turn.is_of_hook);
                HostCall::definitions(group.admin && !is_of_hook).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The context of the model of the caller's group. With no model, nothing limits it.
    fn context_tokens(&self, caller: &Caller) -> usize {
        let group = self.scopes.group(&caller.group);
        let model = group.as_ref().and_then(|group| group.model.as_ref());
        model.map_or(u32::MAX, |model| model.for_sandbox.context_tokens) as usize
    }

    /// The headers in which a call must repeat arguments, by the schema that its caller was shown.
    /// `None` if the caller has no such scoped tool.
    pub async fn header_arguments(
        &self,
        caller: &Caller,
        name: &str,
        arguments: &str,
    ) -> Option<Vec<(String, Value)>> {
        let (scope, tool) = caller.split_name(name)?;
        let scope = self.scopes.find(&caller.group, scope).ok()?;
        let session = scope.bridge.session().await.ok()?;
        let grants = scope.grants(&session);
        Some(Session::header_arguments(
            &grants.tools.get(tool)?.visible_tool,
            arguments,
        ))
    }

    /// Returns a tool result, or the server's own JSON-RPC error. A refusal is a result too, and
    /// reaches no server.
    pub async fn call(
        &self,
        caller: &Caller,
        name: &str,
        arguments: Option<&str>,
        progress: Option<ProgressSender>,
    ) -> Result<RawJson, Value> {
        if name == CALL_TOOL
            && caller.is_engine()
            && let Some(call) = arguments.and_then(IndirectCall::parse)
        {
            return Box::pin(self.call_indirectly(caller, call, progress)).await;
        }
        self.call_directly(caller, name, arguments, progress).await
    }

    /// It is judged and recorded as a call to the tool that it names.
    async fn call_indirectly(
        &self,
        caller: &Caller,
        call: IndirectCall,
        progress: Option<ProgressSender>,
    ) -> Result<RawJson, Value> {
        let outcome = self
            .call_directly(caller, &call.name, Some(&call.arguments), progress)
            .await;
        if !on_demand::has_failed(&outcome) {
            return outcome;
        }
        let Listing { listed, on_demand } = self.list_all(caller).await;
        let tools = Vec::from_iter(listed.into_iter().chain(on_demand));
        Ok(on_demand::with_help(outcome, &call.name, &tools))
    }

    async fn call_directly(
        &self,
        caller: &Caller,
        name: &str,
        arguments: Option<&str>,
        progress: Option<ProgressSender>,
    ) -> Result<RawJson, Value> {
        // The turn is looked up first, so that a call which waits here cannot outlive its stop.
        let turn = caller.turn(&self.turns);
        let turn = turn.as_deref();
        let slots = self.slots_of(&caller.group);
        let _slot = slots.acquire().await;
        let full_name = caller.full_name(name);
        let mut log = CallLog::new(
            &self.store,
            &caller.group,
            &full_name,
            arguments.unwrap_or("{}"),
        );
        if let Some(turn) = turn
            && let Err(refusal) = log.join(turn).await
        {
            return log.finish(Err(refusal)).await;
        }
        let outcome = match caller.split_name(name) {
            Some((scope, tool)) => {
                let call = ScopedCall {
                    group: &caller.group,
                    turn,
                    scope,
                    tool,
                    arguments,
                };
                self.call_scoped(call, progress, &mut log).await
            }
            None if name == FIND_TOOLS && caller.is_engine() => {
                Box::pin(self.find_tools(caller, arguments.unwrap_or("{}"), &mut log)).await
            }
            None if name == CALL_TOOL && caller.is_engine() => Err(refused(CALL_TOOL_USAGE)),
            None => {
                Box::pin(self.call_host(&caller.group, turn, arguments.unwrap_or("{}"), &mut log))
                    .await
            }
        };
        log.finish(outcome).await
    }

    fn slots_of(&self, group: &Name) -> Arc<Semaphore> {
        let mut slots = lock(&self.slots);
        slots
            .entry(group.clone())
            .or_insert_with(|| Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE)))
            .clone()
    }

    async fn call_scoped(
        &self,
        call: ScopedCall<'_>,
        progress: Option<ProgressSender>,
        log: &mut CallLog<'_>,
    ) -> Result<RawJson, CallError> {
        let mut allowed = self.authorize(call).await?;
        // The target is the server and its tool, since another group may know them by another
        // scope.
        let effect_on = |bridge: &BridgeId| {
            let effect = log.effect(|| format!("{bridge} {}", call.tool), &allowed.arguments);
            effect.filter(|_| !allowed.is_read_only)
        };
        let effect = effect_on(&allowed.bridge.id);
        let before_renames =
            self.effects_before_renames(|undo| effect_on(&undo.of_bridge(&allowed.bridge.id)?));
        for effect in effect.iter().chain(&before_renames) {
            if let Some(outcome) = log.replay(effect, &allowed.arguments).await {
                return outcome;
            }
        }
        if allowed.needs_approval {
            allowed = Box::pin(self.await_approval(call, log.tool(), allowed)).await?;
        }
        log.begin(effect, &allowed.arguments).await?;
        only_final(
            allowed
                .session
                .call(call.tool, &allowed.arguments, progress)
                .await?,
        )
    }

    /// A try that began before a rename knows its calls by the old names. `effect` is given each
    /// rename in reverse.
    fn effects_before_renames(&self, effect: impl Fn(&Rename) -> Option<Effect>) -> Vec<Effect> {
        let settings = self.scopes.settings();
        let renames = settings.renames.iter();
        renames
            .filter_map(|rename| effect(&rename.reversed()))
            .collect()
    }

    /// The policy. Every scoped call passes here, and is judged by one snapshot of the config.
    async fn authorize(&self, call: ScopedCall<'_>) -> Result<AllowedCall, CallError> {
        let scope = self.scopes.find(call.group, call.scope)?;
        let not_granted = || {
            format!(
                "the scope `{}` does not grant `{}`",
                call.scope,
                clip(call.tool, MAX_QUOTED_NAME_BYTES)
            )
        };
        if !scope.scope.policy.allows_tool(call.tool) {
            return Err(refused(not_granted()));
        }
        let session = scope.bridge.session().await?;
        let grants = scope.grants(&session);
        let Some(grant) = grants.tools.get(call.tool) else {
            return Err(refused(format!(
                "{}; `nonnaclaw status` says why",
                not_granted()
            )));
        };
        let arguments = grant
            .rebuild_arguments(call.arguments, scope.pinned_chat(call.turn))
            .map_err(refused)?;
        Ok(AllowedCall {
            session,
            arguments,
            needs_approval: grant.needs_approval,
            is_read_only: grant.visible_tool["annotations"]["readOnlyHint"] == true,
            bridge: scope.bridge,
        })
    }

    /// Returns the call as it is allowed now, which must be with the same arguments and the same
    /// server that the admin was shown.
    async fn await_approval(
        &self,
        call: ScopedCall<'_>,
        full_name: &str,
        allowed: AllowedCall,
    ) -> Result<AllowedCall, CallError> {
        let arguments = allowed.arguments.clone();
        let server = allowed.bridge.server.clone();
        // A reload must be able to stop the server while the call waits.
        drop(allowed);
        let authorize_again = || async {
            let allowed = self.authorize(call).await.ok()?;
            (allowed.arguments == arguments && allowed.bridge.server == server).then_some(allowed)
        };
        self.approver
            .ask(
                call.group,
                call.turn,
                full_name,
                &arguments,
                authorize_again,
            )
            .await
    }

    async fn find_tools(
        &self,
        caller: &Caller,
        arguments: &str,
        log: &mut CallLog<'_>,
    ) -> Result<RawJson, CallError> {
        let query = Query::parse(arguments).map_err(|error| refused(format!("{error:#}")))?;
        log.begin(None, arguments).await?;
        let tools = self.scoped_tools(caller).await;
        let context_tokens = self.context_tokens(caller);
        // Reading a thousand descriptions would hold up the daemon's one thread.
        let search = spawn_blocking(move || query.answer(&tools, context_tokens));
        let text = search
            .await
            .map_err(|error| CallError::Lost(error.to_string()))?;
        Ok(log.success(text))
    }

    async fn call_host(
        &self,
        group: &Name,
        turn: Option<&Turn>,
        arguments: &str,
        log: &mut CallLog<'_>,
    ) -> Result<RawJson, CallError> {
        let group = self
            .scopes
            .group(group)
            .ok_or_else(|| refused("this group is no longer in the config"))?;
        let group = match turn {
            Some(turn) if turn.is_of_hook => group.without_admin_rights(),
            _ => group,
        };
        let name = log.tool();
        let call = HostCall::parse(name, arguments, group.admin).map_err(refused)?;
        let effect_with = |arguments: &str| {
            let target = call.effect_target(name, &group.name)?;
            log.effect(|| target, arguments)
        };
        let effect = effect_with(arguments);
        let before_renames =
            self.effects_before_renames(|undo| effect_with(&undo.of_arguments(arguments)));
        for effect in effect.iter().chain(&before_renames) {
            if let Some(outcome) = log.replay(effect, arguments).await {
                return outcome;
            }
        }
        log.begin(effect, arguments).await?;
        match self.host_tools.run(call, &group, turn).await {
            Ok(text) => Ok(log.success(text)),
            Err(error) => Err(CallError::NotSent(format!("{error:#}"))),
        }
    }
}
