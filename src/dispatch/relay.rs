//! Resources and prompts, which are closed unless a scope grants them.

use serde_json::{Value, json};

use super::{Caller, Dispatcher, Reach, SEPARATOR};
use crate::{
    bridge::{CallError, Json},
    rules::{
        names::fits,
        pin::{uses_chat, with_chat},
    },
};

fn error(code: i32, message: &str) -> Value {
    json!({"code": code, "message": message})
}

fn grants_prompt(reach: &Reach, name: &str) -> bool {
    reach.scope.prompts.iter().any(|pattern| fits(pattern, name))
}

/// A glob does not cover a URI that could climb out of it.
fn grants_resource(reach: &Reach, uri: &str) -> bool {
    let climbs = ["..", "%2e", "%25"].iter().any(|spelling| uri.to_lowercase().contains(spelling))
        || uri.contains(char::is_control);
    reach.scope.resources.iter().any(|pattern| pattern == uri || (!climbs && fits(pattern, uri)))
}

impl Dispatcher {
    /// Answers a request about resources or prompts. Any other method is not found.
    pub async fn relay(&self, caller: &Caller, method: &str, params: &Value) -> Result<Json, Value> {
        let outcome = match method {
            "prompts/list" => return Ok(self.list(caller, method, "prompts", "name").await),
            "resources/list" => return Ok(self.list(caller, method, "resources", "uri").await),
            "resources/templates/list" => {
                return Ok(self.list(caller, method, "resourceTemplates", "uriTemplate").await);
            }
            "resources/read" => {
                self.about_resource(caller, method, &params["uri"], json!({"uri": params["uri"]})).await
            }
            "prompts/get" => self.get_prompt(caller, params).await,
            "completion/complete" => self.complete(caller, params).await,
            _ => return Err(error(-32601, "method not found")),
        };
        let subject = [&params["uri"], &params["name"], &params["ref"]].into_iter().find(|subject| !subject.is_null());
        self.store.audit(
            &caller.group,
            if outcome.is_ok() { "tool" } else { "refusal" },
            method,
            &json!(subject).to_string(),
        );
        outcome.map_err(|failure| match failure {
            CallError::Rpc(error) => error,
            CallError::NotSent(why) => json!({"code": -32602, "message": why, "data": {"uri": params["uri"]}}),
            CallError::Lost(why) => error(-32603, &why),
        })
    }

    async fn list(&self, caller: &Caller, method: &str, key: &str, id: &str) -> Json {
        let prompts = key == "prompts";
        let asks = |reach: &Reach| !if prompts { &reach.scope.prompts } else { &reach.scope.resources }.is_empty();
        let mut shown = Vec::new();
        for (reach, session) in self.sessions(caller, asks).await {
            for item in session.list(method, key).await.unwrap_or_default() {
                match item[id].as_str() {
                    Some(name) if prompts && grants_prompt(&reach, name) => {
                        shown.push(caller.renamed(&reach.name, item))
                    }
                    Some(uri) if !prompts && grants_resource(&reach, uri) => shown.push(item),
                    _ => {}
                }
            }
        }
        json!({key: shown}).into()
    }

    async fn about_resource(
        &self,
        caller: &Caller,
        method: &str,
        uri: &Value,
        params: Value,
    ) -> Result<Json, CallError> {
        let granting = self.sessions(caller, |reach| uri.as_str().is_some_and(|uri| grants_resource(reach, uri))).await;
        let mut outcome = Err(CallError::NotSent("no scope grants this resource".into()));
        for (_reach, session) in granting {
            if outcome.is_err() {
                outcome = session.request(method, &params).await;
            }
        }
        outcome
    }

    /// The scope that grants a prompt, and the prompt's own name.
    fn prompt_reach<'a>(&self, caller: &'a Caller, name: &'a Value) -> Result<(Reach, &'a str), CallError> {
        let name = name.as_str().unwrap_or_default();
        let (scope, name) =
            caller.scope.as_deref().map(|scope| (scope, name)).or(name.split_once(SEPARATOR)).unwrap_or_default();
        let reach = self.reach(&caller.group, scope).ok().filter(|reach| grants_prompt(reach, name));
        Ok((reach.ok_or_else(|| CallError::NotSent("no scope grants this prompt".into()))?, name))
    }

    /// A prompt's arguments are held to the scope's pins as a tool's are.
    async fn get_prompt(&self, caller: &Caller, params: &Value) -> Result<Json, CallError> {
        let (reach, name) = self.prompt_reach(caller, &params["name"])?;
        let session = reach.bridge.session().await?;
        let listed =
            session.list("prompts/list", "prompts").await.map_err(|error| CallError::Lost(error.to_string()))?;
        let declared = listed
            .iter()
            .filter(|prompt| prompt["name"] == name)
            .filter_map(|prompt| prompt["arguments"].as_array())
            .flatten();
        let turn = self.groups.turn(&caller.group).filter(|_| caller.inside);
        let mut arguments = serde_json::Map::new();
        for key in declared.filter_map(|argument| argument["name"].as_str()) {
            let value = match (reach.scope.policy.pin.get(key), reach.chat(turn.as_deref())) {
                (Some(pin), None) if uses_chat(pin) => {
                    return Err(CallError::NotSent("the group has no chat on this skill".into()));
                }
                (Some(pin), chat) => Some(with_chat(pin, chat.unwrap_or_default())),
                (None, _) => params["arguments"].get(key).cloned(),
            };
            arguments.extend(
                value.map(|value| (key.into(), value.as_str().map_or_else(|| value.to_string(), Into::into).into())),
            );
        }
        session.request("prompts/get", &json!({"name": name, "arguments": arguments})).await
    }

    async fn complete(&self, caller: &Caller, params: &Value) -> Result<Json, CallError> {
        let argument = json!({"name": params["argument"]["name"], "value": params["argument"]["value"]});
        if let Some(uri) = params["ref"].get("uri") {
            let rebuilt = json!({"ref": {"type": "ref/resource", "uri": uri}, "argument": argument});
            return self.about_resource(caller, "completion/complete", uri, rebuilt).await;
        }
        let (reach, name) = self.prompt_reach(caller, &params["ref"]["name"])?;
        if argument["name"].as_str().is_some_and(|key| reach.scope.policy.pin.contains_key(key)) {
            return Err(CallError::NotSent("this argument is pinned".into()));
        }
        let rebuilt = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": argument});
        reach.bridge.session().await?.request("completion/complete", &rebuilt).await
    }
}
