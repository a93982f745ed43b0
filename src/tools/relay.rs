//! Resources and prompts, which are closed unless a scope grants them.

use futures::{FutureExt, future::join_all};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::{Caller, Dispatcher, Reach, only_final};
use crate::{
    domain::{audit::AuditKind, names::fits},
    mcp::{CallError, Json, Session, rpc},
    policy::pin::{uses_chat, with_chat},
};

fn grants_prompt(reach: &Reach, name: &str) -> bool {
    reach
        .scope
        .prompts
        .iter()
        .any(|pattern| fits(pattern, name))
}

fn is_pinned(reach: &Reach, argument: &Value) -> bool {
    argument
        .as_str()
        .is_some_and(|name| reach.scope.policy.pin.contains_key(name))
}

/// A glob does not cover a URI that could climb out of it.
fn grants_resource(reach: &Reach, uri: &str) -> bool {
    let climbs = ["..", "%2e", "%25"]
        .iter()
        .any(|spelling| uri.to_lowercase().contains(spelling))
        || uri.contains(char::is_control);
    reach
        .scope
        .resources
        .iter()
        .any(|pattern| pattern == uri || (!climbs && fits(pattern, uri)))
}

impl Dispatcher {
    /// Answers a request about resources or prompts. Any other method is not found.
    pub async fn relay(
        &self,
        caller: &Caller,
        method: &str,
        params: &Value,
    ) -> Result<Json, Value> {
        let request = match method {
            "prompts/list" => return Ok(self.list(caller, method, "prompts", "name").await),
            "resources/list" => return Ok(self.list(caller, method, "resources", "uri").await),
            "resources/templates/list" => {
                return Ok(self
                    .list(caller, method, "resourceTemplates", "uriTemplate")
                    .await);
            }
            "resources/read" | "resources/subscribe" => self
                .about_resource(
                    caller,
                    method,
                    &params["uri"],
                    json!({"uri": params["uri"]}),
                )
                .boxed(),
            "prompts/get" => self.get_prompt(caller, params).boxed(),
            "completion/complete" => self.complete(caller, params).boxed(),
            _ => return Err(rpc::error(rpc::METHOD_NOT_FOUND, "method not found")),
        };
        let subject = [&params["uri"], &params["name"], &params["ref"]]
            .into_iter()
            .find(|subject| !subject.is_null());
        self.store.audit(
            &caller.group,
            AuditKind::Tool,
            method,
            &json!(subject).to_string(),
        );
        let outcome = request.await.and_then(only_final);
        if let Err(failure) = &outcome {
            let kind = if matches!(failure, CallError::NotSent(_)) {
                AuditKind::Refusal
            } else {
                AuditKind::Error
            };
            self.store
                .audit(&caller.group, kind, method, &failure.to_string());
        }
        outcome.map_err(|failure| match failure {
            CallError::Rpc(error) => error,
            CallError::NotSent(why) if method.starts_with("resources/") => {
                json!({"code": rpc::RESOURCE_NOT_FOUND, "message": why, "data": {"uri": params["uri"]}})
            }
            CallError::NotSent(why) => rpc::error(rpc::INVALID_PARAMS, &why),
            CallError::Lost(why) => rpc::error(rpc::INTERNAL_ERROR, &why),
        })
    }

    /// Calls `tell` whenever a server on which the caller may read `uri` says that it has changed.
    pub async fn follow<F: Future<Output = ()>>(
        &self,
        caller: &Caller,
        uri: &str,
        tell: impl Fn() -> F,
    ) {
        let granting = self
            .sessions(caller, |reach| grants_resource(reach, uri))
            .await;
        // With no hold on the bridges, so that a reload can stop them.
        let sessions: Vec<_> = granting.into_iter().map(|(_, session)| session).collect();
        join_all(sessions.iter().map(|session| session.follow(uri, &tell))).await;
    }

    async fn list(&self, caller: &Caller, method: &str, key: &str, id: &str) -> Json {
        let prompts = key == "prompts";
        let asks = |reach: &Reach| {
            !if prompts {
                &reach.scope.prompts
            } else {
                &reach.scope.resources
            }
            .is_empty()
        };
        let grants = if prompts {
            grants_prompt
        } else {
            grants_resource
        };
        // Two scopes may grant one resource.
        let mut shown = IndexMap::new();
        for (reach, session) in self.sessions(caller, asks).await {
            let listed = session.list(method, key).await.unwrap_or_else(|error| {
                // Many servers have resources and no templates.
                if !matches!(error.downcast_ref(), Some(CallError::Rpc(error)) if error["code"] == rpc::METHOD_NOT_FOUND) {
                    tracing::warn!(skill = &*reach.bridge.id, "cannot list its {key}: {error:#}");
                }
                vec![]
            });
            for mut item in listed
                .into_iter()
                .filter(|item| item[id].as_str().is_some_and(|id| grants(&reach, id)))
            {
                if let Some(Value::Array(arguments)) = item.get_mut("arguments") {
                    arguments.retain(|argument| !is_pinned(&reach, &argument["name"]));
                }
                let item = if prompts {
                    caller.renamed(&reach.name, item)
                } else {
                    item
                };
                shown.entry(item[id].to_string()).or_insert(item);
            }
        }
        json!({key: Value::from_iter(shown.into_values())}).into()
    }

    async fn about_resource(
        &self,
        caller: &Caller,
        method: &str,
        uri: &Value,
        params: Value,
    ) -> Result<Json, CallError> {
        let granting = self
            .sessions(caller, |reach| {
                uri.as_str().is_some_and(|uri| grants_resource(reach, uri))
            })
            .await;
        let mut outcome = Err(CallError::NotSent("no scope grants this resource".into()));
        for (_reach, session) in granting {
            if outcome.is_err() {
                outcome = match method {
                    "resources/subscribe" => session.subscribe_to(uri).await,
                    _ => session.request(method, &params).await,
                };
            }
        }
        outcome
    }

    /// The scope that grants a prompt, and the prompt's own name.
    fn prompt_reach<'a>(
        &self,
        caller: &'a Caller,
        name: &'a Value,
    ) -> Result<(Reach, &'a str), CallError> {
        let name = name.as_str().unwrap_or_default();
        let (scope, name) = caller.resolve(name).unwrap_or_default();
        let reach = self
            .reach(&caller.group, scope)
            .ok()
            .filter(|reach| grants_prompt(reach, name));
        Ok((
            reach.ok_or_else(|| CallError::NotSent("no scope grants this prompt".into()))?,
            name,
        ))
    }

    async fn get_prompt(&self, caller: &Caller, params: &Value) -> Result<Json, CallError> {
        let (reach, name) = self.prompt_reach(caller, &params["name"])?;
        let session = reach.bridge.session().await?;
        let arguments = self
            .prompt_arguments(caller, &reach, &session, name, &params["arguments"])
            .await?;
        session
            .request(
                "prompts/get",
                &json!({"name": name, "arguments": arguments}),
            )
            .await
    }

    /// A prompt's arguments are held to the scope's pins as a tool's are.
    async fn prompt_arguments(
        &self,
        caller: &Caller,
        reach: &Reach,
        session: &Session,
        name: &str,
        sent: &Value,
    ) -> Result<Map<String, Value>, CallError> {
        if reach.grants(session).closed {
            return Err(CallError::NotSent(
                "the scope is withheld; `nonnaclaw status` says why".into(),
            ));
        }
        let listed = session
            .list("prompts/list", "prompts")
            .await
            .map_err(|error| CallError::Lost(error.to_string()))?;
        let granted = listed.iter().filter(|prompt| {
            prompt["name"]
                .as_str()
                .is_some_and(|name| grants_prompt(reach, name))
        });
        let taken: Vec<_> = granted
            .filter_map(|prompt| prompt["arguments"].as_array())
            .flatten()
            .map(|argument| &argument["name"])
            .collect();
        let policy = &reach.scope.policy;
        if let Some(typo) = policy
            .pin
            .keys()
            .find(|pin| policy.tools.is_empty() && !taken.iter().any(|name| *name == *pin))
        {
            return Err(CallError::NotSent(format!(
                "the scope is withheld: no granted prompt takes the pin `{typo}`"
            )));
        }
        let declared = listed
            .iter()
            .filter(|prompt| prompt["name"] == name)
            .filter_map(|prompt| prompt["arguments"].as_array())
            .flatten();
        let turn = self.groups.turn(&caller.group).filter(|_| caller.inside);
        let mut arguments = Map::new();
        for key in declared.filter_map(|argument| argument["name"].as_str()) {
            let value = match (reach.scope.policy.pin.get(key), reach.chat(turn.as_deref())) {
                (Some(pin), None) if uses_chat(pin) => {
                    return Err(CallError::NotSent(
                        "the group has no chat on this skill".into(),
                    ));
                }
                (Some(pin), chat) => Some(with_chat(pin, chat.unwrap_or_default())),
                (None, _) => sent.get(key).cloned(),
            };
            arguments.extend(value.map(|value| {
                (
                    key.into(),
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), Into::into)
                        .into(),
                )
            }));
        }
        Ok(arguments)
    }

    async fn complete(&self, caller: &Caller, params: &Value) -> Result<Json, CallError> {
        let argument =
            json!({"name": params["argument"]["name"], "value": params["argument"]["value"]});
        if let Some(uri) = params["ref"].get("uri") {
            let rebuilt =
                json!({"ref": {"type": "ref/resource", "uri": uri}, "argument": argument});
            return self
                .about_resource(caller, "completion/complete", uri, rebuilt)
                .await;
        }
        let (reach, name) = self.prompt_reach(caller, &params["ref"]["name"])?;
        if is_pinned(&reach, &argument["name"]) {
            return Err(CallError::NotSent("this argument is pinned".into()));
        }
        let session = reach.bridge.session().await?;
        let known = self
            .prompt_arguments(
                caller,
                &reach,
                &session,
                name,
                &params["context"]["arguments"],
            )
            .await?;
        let rebuilt = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": argument, "context": {"arguments": known}});
        session.request("completion/complete", &rebuilt).await
    }
}
