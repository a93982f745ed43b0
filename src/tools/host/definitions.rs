//! The host tools as the model sees them: their names, descriptions and arguments.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    config::types::Context,
    domain::{
        names::{ChatId, Name},
        redact,
        text::clip,
    },
    tools::result::MAX_QUOTED_NAME_BYTES,
};

const ADMIN_ONLY: [&str; 3] = ["list_chats", "register_group", "unregister_group"];

const MAX_ARGUMENTS: usize = 1 << 20;

/// A call to a host tool. The doc comments inside are what the model reads.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum HostCall {
    /// Send a message at once, or to another chat. Your answer reaches this chat without it.
    SendMessage {
        text: String,
        /// As "skill:id". Default: this turn's chat.
        chat: Option<ChatId>,
        /// Admins only: the group whose first chat gets it.
        group: Option<Name>,
    },
    /// Send a file from /workspace/group to a chat.
    SendFile {
        path: String,
        caption: Option<String>,
        /// As "skill:id". Default: this turn's chat.
        chat: Option<ChatId>,
    },
    /// Set a reminder, or work for later. Give one of text and prompt, and one of at, cron and every.
    ScheduleTask(NewTask),
    /// List reminders and other tasks, with their next runs.
    ListTasks {},
    /// Stop a task from running until it is resumed.
    PauseTask { name: String },
    /// Let a paused task run again.
    ResumeTask { name: String },
    /// Delete a reminder or another task.
    CancelTask { name: String },
    /// Search all that was ever said here, and attachments' text. Best matches first.
    Recall(RecallQuery),
    /// Keep a JSON value under a key, for later turns and tasks.
    SaveState { key: String, value: Value },
    /// Read a saved value. With no key, list the keys.
    GetState { key: Option<String> },
    /// Delete a saved value.
    DeleteState { key: String },
    /// List the chats that the channels have seen, with their ids and groups.
    ListChats {},
    /// Make a chat that is in no group into a new group, with the settings that the operator
    /// allows.
    RegisterGroup {
        name: Name,
        /// As list_chats gives it.
        chat: ChatId,
    },
    /// Remove a group that register_group made. Its files stay.
    UnregisterGroup { name: Name },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// A reminder, sent to the chat in these very words. Prefer it: it cannot fail with the model.
    pub text: Option<String>,
    /// What you will be asked when it runs, if you must think or look something up then.
    pub prompt: Option<String>,
    /// A crontab line, such as "0 8 * * 1-5".
    pub cron: Option<String>,
    /// A period of at least a minute, such as "2h".
    pub every: Option<String>,
    /// One local time, such as "2027-03-01T15:30".
    pub at: Option<String>,
    /// An IANA zone. Default: the assistant's.
    pub timezone: Option<String>,
    /// "group" (default) continues this conversation; "isolated" starts with only your memory.
    pub context: Option<Context>,
    /// Where the answer goes. Default: this turn's chat.
    pub chat: Option<ChatId>,
    /// Admins only: the group that runs it.
    pub group: Option<Name>,
    /// A shell command run first. Exit 0 wakes you, with its output; exit 1 skips the run.
    pub gate: Option<String>,
    /// Run once after downtime. Default: true.
    pub catch_up: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecallQuery {
    /// Words that may have been used. With none, it lists the latest messages.
    pub query: Option<String>,
    /// A day, such as "2027-03-01".
    pub since: Option<String>,
    pub until: Option<String>,
    pub chat: Option<String>,
    /// A result's id, to read the talk around it.
    pub around: Option<u32>,
    /// Default: 30.
    pub limit: Option<u32>,
}

/// Each tool, as `tools/list` gives it.
static DEFINITIONS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .into_generator()
        .into_root_schema_for::<HostCall>()
        .to_value();
    let variants = schema["oneOf"].as_array().into_iter().flatten();
    variants.filter_map(definition_of).collect()
});

/// A variant's schema has one property, whose name is the tool's.
fn definition_of(variant: &Value) -> Option<Value> {
    let (name, input) = variant["properties"].as_object()?.iter().next()?;
    let mut input = input.clone();
    let properties = input
        .as_object_mut()?
        .entry("properties")
        .or_insert(json!({}));
    properties
        .as_object_mut()?
        .values_mut()
        .for_each(simplify_argument);
    Some(json!({"name": name, "description": variant["description"], "inputSchema": input}))
}

/// Several model APIs take only plain schemas: one type for each argument, and no `true` for "any".
fn simplify_argument(argument: &mut Value) {
    let Value::Object(fields) = argument else {
        *argument = json!({"description": "Any JSON value."});
        return;
    };
    fields.retain(|key, _| ["type", "description", "enum"].contains(&key.as_str()));
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(first_type) = fields.get("type").and_then(|types| types.get(0)).cloned() {
        fields.insert("type".into(), first_type);
    }
}

impl HostCall {
    /// The tools that a group has.
    pub fn definitions(admin: bool) -> impl Iterator<Item = Value> {
        let is_offered =
            move |tool: &&Value| admin || !ADMIN_ONLY.iter().any(|name| tool["name"] == *name);
        DEFINITIONS.iter().filter(is_offered).cloned()
    }

    pub fn parse(name: &str, arguments: &str, admin: bool) -> Result<Self> {
        ensure!(
            DEFINITIONS.iter().any(|tool| tool["name"] == name),
            "there is no tool `{}`",
            clip(name, MAX_QUOTED_NAME_BYTES)
        );
        ensure!(
            admin || !ADMIN_ONLY.contains(&name),
            "only an admin group has `{name}`"
        );
        ensure!(
            arguments.len() <= MAX_ARGUMENTS,
            "a host tool takes at most 1 MiB of arguments"
        );
        let arguments: Value = serde_json::from_str(&redact::text(arguments))?;
        Ok(serde_path_to_error::deserialize(json!({name: arguments}))?)
    }

    /// What the call acts on, for the journal. `None` if it only reads. `name` is the tool's.
    pub fn effect_target(&self, name: &str, group: &Name) -> Option<String> {
        match self {
            Self::ListTasks {} | Self::Recall(_) | Self::GetState { .. } | Self::ListChats {} => {
                None
            }
            // Saved state is each group's own, so the same call in another group is another effect.
            Self::SaveState { .. } | Self::DeleteState { .. } => Some(format!("{name}:{group}")),
            _ => Some(name.into()),
        }
    }
}
