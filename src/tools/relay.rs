//! Resources and prompts, which are closed unless a scope grants them.

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::{
    caller::Caller,
    result::only_final,
    scopes::{GroupScope, OpenScope, Scopes},
};
use crate::{
    config::desired::Scope,
    domain::{audit::AuditKind, names::matches_pattern},
    mcp::{CallError, RawJson, Session, rpc},
    policy::scope::prompts::prompt_arguments,
    store::Store,
    turn::active::ActiveTurns,
};

pub struct Relay {
    pub scopes: Arc<Scopes>,
    pub turns: Arc<ActiveTurns>,
    pub store: Store,
}

/// One of the lists that a server offers besides its tools.
#[derive(Clone, Copy, PartialEq)]
enum List {
    Prompts,
    Resources,
    ResourceTemplates,
}

impl List {
    fn for_method(method: &str) -> Option<Self> {
        match method {
            "prompts/list" => Some(Self::Prompts),
            "resources/list" => Some(Self::Resources),
            "resources/templates/list" => Some(Self::ResourceTemplates),
            _ => None,
        }
    }

    /// The key of the list in a result.
    fn key(self) -> &'static str {
        match self {
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::ResourceTemplates => "resourceTemplates",
        }
    }

    /// The key that identifies an item.
    fn id_key(self) -> &'static str {
        match self {
            Self::Prompts => "name",
            Self::Resources => "uri",
            Self::ResourceTemplates => "uriTemplate",
        }
    }

    fn any_granted_by(self, scope: &Scope) -> bool {
        let patterns = if self == Self::Prompts {
            &scope.prompts
        } else {
            &scope.resources
        };
        !patterns.is_empty()
    }

    fn is_granted_by(self, scope: &Scope, item: &Value) -> bool {
        match item[self.id_key()].as_str() {
            Some(name) if self == Self::Prompts => grants_prompt(scope, name),
            Some(uri) => grants_resource(scope, uri),
            None => false,
        }
    }
}

impl Relay {
    /// Answers a request about resources or prompts. Any other method is not found.
    pub async fn request(
        &self,
        caller: &Caller,
        method: &str,
        params: &Value,
    ) -> Result<RawJson, Value> {
        if let Some(list) = List::for_method(method) {
            return Ok(self.list(caller, method, list).await);
        }
        let uri = &params["uri"];
        let request: BoxFuture<_> = match method {
            "resources/read" | "resources/subscribe" => {
                Box::pin(self.about_resource(caller, method, uri, json!({"uri": uri})))
            }
            "prompts/get" => Box::pin(self.get_prompt(caller, params)),
            "completion/complete" => Box::pin(self.complete(caller, params)),
            _ => return Err(rpc::error(rpc::METHOD_NOT_FOUND, "method not found")),
        };
        let subject = [uri, &params["name"], &params["ref"]]
            .into_iter()
            .find(|subject| !subject.is_null());
        self.store.audit(
            &caller.group,
            AuditKind::Tool,
            method,
            &json!(subject).to_string(),
        );
        let error = match request.await.and_then(only_final) {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        let kind = if matches!(error, CallError::NotSent(_)) {
            AuditKind::Refusal
        } else {
            AuditKind::Error
        };
        self.store
            .audit(&caller.group, kind, method, &error.to_string());
        Err(match error {
            CallError::Rpc(error) => error,
            CallError::NotSent(reason) if method.starts_with("resources/") => {
                json!({"code": rpc::RESOURCE_NOT_FOUND, "message": reason, "data": {"uri": uri}})
            }
            CallError::NotSent(reason) => rpc::error(rpc::INVALID_PARAMS, &reason),
            CallError::Lost(reason) => rpc::error(rpc::INTERNAL_ERROR, &reason),
        })
    }

    /// Calls `on_change` whenever a server on which the caller may read `uri` says that it has
    /// changed.
    pub async fn watch_resource<F: Future<Output = ()>>(
        &self,
        caller: &Caller,
        uri: &str,
        on_change: impl Fn() -> F,
    ) {
        let granting = self
            .scopes
            .open(caller, |scope| grants_resource(&scope.scope, uri))
            .await;
        // Only the sessions are kept, and not their bridges, so that a reload can stop those.
        let sessions: Vec<_> = granting.into_iter().map(|open| open.session).collect();
        join_all(
            sessions
                .iter()
                .map(|session| session.watch_resource(uri, &on_change)),
        )
        .await;
    }

    async fn list(&self, caller: &Caller, method: &str, list: List) -> RawJson {
        // Two scopes may grant the same resource, which is then shown once.
        let mut shown = IndexMap::new();
        for open in self
            .scopes
            .open(caller, |scope| list.any_granted_by(&scope.scope))
            .await
        {
            let scope = &open.scope.scope;
            for mut item in fetch_list(&open, method, list).await {
                if !list.is_granted_by(scope, &item) {
                    continue;
                }
                if let Some(Value::Array(arguments)) = item.get_mut("arguments") {
                    arguments.retain(|argument| !is_pinned(scope, &argument["name"]));
                }
                if list == List::Prompts {
                    item = caller.rename(&open.scope.name, item);
                }
                shown.entry(item[list.id_key()].to_string()).or_insert(item);
            }
        }
        json!({list.key(): Value::from_iter(shown.into_values())}).into()
    }

    /// Tries each server on which the caller may read `uri`, until one succeeds.
    async fn about_resource(
        &self,
        caller: &Caller,
        method: &str,
        uri: &Value,
        params: Value,
    ) -> Result<RawJson, CallError> {
        let is_granted = |scope: &GroupScope| {
            uri.as_str()
                .is_some_and(|uri| grants_resource(&scope.scope, uri))
        };
        let mut outcome = Err(CallError::NotSent("no scope grants this resource".into()));
        for open in self.scopes.open(caller, is_granted).await {
            outcome = match method {
                "resources/subscribe" => open.session.subscribe_to_resource(uri).await,
                _ => open.session.request(method, &params).await,
            };
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// The scope that grants a prompt, and the prompt's name in that scope.
    fn find_prompt<'a>(
        &self,
        caller: &'a Caller,
        name: &'a Value,
    ) -> Result<(GroupScope, &'a str), CallError> {
        let (scope, name) = caller
            .split_name(name.as_str().unwrap_or_default())
            .unwrap_or_default();
        match self.scopes.find(&caller.group, scope) {
            Ok(scope) if grants_prompt(&scope.scope, name) => Ok((scope, name)),
            _ => Err(CallError::NotSent("no scope grants this prompt".into())),
        }
    }

    async fn get_prompt(&self, caller: &Caller, params: &Value) -> Result<RawJson, CallError> {
        let (scope, name) = self.find_prompt(caller, &params["name"])?;
        let session = scope.bridge.session().await?;
        let arguments = self
            .pinned_arguments(caller, &scope, &session, name, &params["arguments"])
            .await?;
        session
            .request(
                "prompts/get",
                &json!({"name": name, "arguments": arguments}),
            )
            .await
    }

    async fn complete(&self, caller: &Caller, params: &Value) -> Result<RawJson, CallError> {
        let argument =
            json!({"name": params["argument"]["name"], "value": params["argument"]["value"]});
        if let Some(uri) = params["ref"].get("uri") {
            let rebuilt =
                json!({"ref": {"type": "ref/resource", "uri": uri}, "argument": argument});
            return self
                .about_resource(caller, "completion/complete", uri, rebuilt)
                .await;
        }
        let (scope, name) = self.find_prompt(caller, &params["ref"]["name"])?;
        if is_pinned(&scope.scope, &argument["name"]) {
            return Err(CallError::NotSent("this argument is pinned".into()));
        }
        let session = scope.bridge.session().await?;
        let known = self
            .pinned_arguments(
                caller,
                &scope,
                &session,
                name,
                &params["context"]["arguments"],
            )
            .await?;
        let rebuilt = json!({
            "ref": {"type": "ref/prompt", "name": name},
            "argument": argument,
            "context": {"arguments": known},
        });
        session.request("completion/complete", &rebuilt).await
    }

    /// The arguments for the prompt `name`: those that the caller `sent`, with the scope's pins
    /// applied.
    async fn pinned_arguments(
        &self,
        caller: &Caller,
        scope: &GroupScope,
        session: &Session,
        name: &str,
        sent: &Value,
    ) -> Result<Map<String, Value>, CallError> {
        if scope.grants(session).closed {
            return Err(CallError::NotSent(
                "the scope is withheld; `nonnaclaw status` says why".into(),
            ));
        }
        let prompts = session
            .list("prompts/list", "prompts")
            .await
            .map_err(|error| CallError::Lost(error.to_string()))?;
        if let Some(pin) = misspelt_pin(&scope.scope, &prompts) {
            return Err(CallError::NotSent(format!(
                "the scope is withheld: no granted prompt takes the pin `{pin}`"
            )));
        }
        let declared: Vec<_> = prompts
            .iter()
            .filter(|prompt| prompt["name"] == name)
            .flat_map(argument_names)
            .collect();
        let turn = caller.turn(&self.turns);
        prompt_arguments(
            &scope.scope.policy.pin,
            &declared,
            sent,
            scope.pinned_chat(turn.as_deref()),
        )
        .map_err(CallError::NotSent)
    }
}

async fn fetch_list(open: &OpenScope, method: &str, list: List) -> Vec<Value> {
    let key = list.key();
    match open.session.list(method, key).await {
        Ok(items) => items,
        // Many servers have resources and no templates.
        Err(error) if is_method_not_found(&error) => Vec::new(),
        Err(error) => {
            tracing::warn!(skill = %open.scope.bridge.id, "cannot list its {key}: {error:#}");
            Vec::new()
        }
    }
}

fn is_method_not_found(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(CallError::Rpc(error)) => error["code"] == rpc::METHOD_NOT_FOUND,
        _ => false,
    }
}

/// A pin that no granted prompt takes. In a scope with tools, the pins were checked against those.
fn misspelt_pin<'a>(scope: &'a Scope, prompts: &[Value]) -> Option<&'a String> {
    if !scope.policy.tools.is_empty() {
        return None;
    }
    let granted = prompts
        .iter()
        .filter(|prompt| List::Prompts.is_granted_by(scope, prompt));
    let taken: Vec<_> = granted.flat_map(argument_names).collect();
    scope
        .policy
        .pin
        .keys()
        .find(|pin| !taken.contains(&pin.as_str()))
}

fn argument_names(prompt: &Value) -> impl Iterator<Item = &str> {
    let arguments = prompt["arguments"].as_array().into_iter().flatten();
    arguments.filter_map(|argument| argument["name"].as_str())
}

fn is_pinned(scope: &Scope, argument: &Value) -> bool {
    argument
        .as_str()
        .is_some_and(|name| scope.policy.pin.contains_key(name))
}

fn grants_prompt(scope: &Scope, name: &str) -> bool {
    scope
        .prompts
        .iter()
        .any(|pattern| matches_pattern(pattern, name))
}

/// A glob does not cover a URI that could lead out of it, as one with `..` could.
fn grants_resource(scope: &Scope, uri: &str) -> bool {
    let lowercase = uri.to_lowercase();
    let could_escape = ["..", "%2e", "%25"]
        .iter()
        .any(|spelling| lowercase.contains(spelling))
        || uri.contains(char::is_control);
    scope
        .resources
        .iter()
        .any(|pattern| pattern == uri || (!could_escape && matches_pattern(pattern, uri)))
}
