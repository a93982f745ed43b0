//! Reads skill.json, the manifest of the TypeScript NonnaClaw, as the keys of a skill.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

const DEFAULT_POLL_INTERVAL_MS: u64 = 5000;

/// Like the TypeScript program, this takes the first of several fields that a message has.
const MESSAGES_FILTER: &str = r#"def either(fields): first(fields | values) // null;
if type == "array" then .[] end | objects | {
  chat: either(.chat_id, .chatId, .chat_jid), text: (either(.content, .text, .body, .message) // "" | tostring),
  sender: either(.sender, .from, .sender_jid), name: either(.sender_name, .senderName, .pushName),
  time: either(.timestamp, .created_at), id: either(.message_id, .id)
} + ([.is_from_me, .isFromMe | values | {own: (. == true or . == 1)}][0] // {})
| select(.chat != null and .chat != "" and .text != "")"#;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    description: Option<String>,
    mcp: Mcp,
    #[serde(default)]
    env_keys: Vec<String>,
    #[serde(default)]
    scope_template: BTreeMap<String, Template>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mcp {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env_keys: Vec<String>,
    poll_tool: Option<String>,
    poll_interval_ms: Option<u64>,
    poll_timestamp_arg: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Template {
    allow: bool,
    scoped_params: Vec<String>,
}

/// Turns the content of skill.json into what skill.toml would say.
pub fn translate(manifest: Value) -> serde_json::Result<Value> {
    let Manifest {
        description,
        mcp,
        env_keys,
        scope_template,
    } = serde_json::from_value(manifest)?;
    let allowed = scope_template
        .into_iter()
        .filter(|(_, template)| template.allow);
    let tools: Map<_, _> = allowed
        .map(|(tool, template)| (tool, json!({"scoped": template.scoped_params})))
        .collect();
    let pass_env = [mcp.env_keys, env_keys].concat();
    let mut skill = json!({
        "description": description,
        "command": mcp.command,
        "args": mcp.args,
        "pass_env": pass_env,
        "tools": tools,
    });
    if let Some(tool) = mcp.poll_tool {
        let interval_ms = mcp.poll_interval_ms.unwrap_or(DEFAULT_POLL_INTERVAL_MS);
        // A JSON string is also a correctly quoted jq string.
        let quoted_argument = Value::from(mcp.poll_timestamp_arg.as_deref().unwrap_or("since"));
        let local_time = r#"$since | floor | strflocaltime("%Y-%m-%d %H:%M:%S%:z")"#;
        skill["shared_account"] = true.into();
        skill["inbound"] = json!({
            "tool": tool,
            "every": format!("{interval_ms}ms"),
            "args": format!("{{{quoted_argument}: ({local_time})}}"),
            // The TypeScript program skips a reply that is not JSON.
            "empty": r"^\s*([^\s\[{]|$)",
            "messages": MESSAGES_FILTER,
        });
        skill["outbound"] = json!({
            "tool": "send_message",
            "args": "{recipient: $chat, message: $text}",
            "ok": r#"type != "object" or .success != false"#,
        });
    }
    Ok(skill)
}
