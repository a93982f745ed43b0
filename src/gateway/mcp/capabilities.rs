//! What we tell a client that we can do.

use serde_json::{Value, json};

use crate::{config::live::LiveConfig, tools::Caller};

/// Tools are always offered. Resources and prompts are offered if a scope of the caller grants any.
pub fn capabilities(config: &LiveConfig, caller: &Caller) -> Value {
    let mut capabilities = json!({"tools": {"listChanged": true}});
    let Some(group) = config.group(&caller.group) else {
        return capabilities;
    };
    for (name, scope) in &group.scopes {
        if !caller.sees(name) {
            continue;
        }
        if !scope.resources.is_empty() {
            capabilities["resources"] = json!({"listChanged": true, "subscribe": true});
            capabilities["completions"] = json!({});
        }
        if !scope.prompts.is_empty() {
            capabilities["prompts"] = json!({"listChanged": true});
            capabilities["completions"] = json!({});
        }
    }
    capabilities
}
