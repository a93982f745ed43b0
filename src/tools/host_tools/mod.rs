//! The tools that the host itself serves. A group reaches only its own chats, tasks and state,
//! unless it is an admin.

mod messages;
mod tasks;

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Ask, Dispatcher};
use crate::{
    config::desired::{Desired, Group},
    domain::{
        names::{ChatId, Name},
        redact,
        text::clip,
    },
    schedule::Action,
    turn::Turn,
};

const ADMIN_ONLY: [&str; 3] = ["list_chats", "register_group", "unregister_group"];

/// The doc comments are what the model reads.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum HostTool {
    /// Send a message now, before your final answer or to another chat.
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
    /// Run a prompt later. Give exactly one of cron, every and at.
    ScheduleTask(tasks::NewTask),
    /// List schedules and tasks, with their next runs.
    ListTasks {},
    /// Stop a task from running until it is resumed.
    PauseTask { name: String },
    /// Let a paused task run again.
    ResumeTask { name: String },
    /// Delete a task.
    CancelTask { name: String },
    /// Keep a JSON value under a key, for later turns and tasks.
    SaveState { key: String, value: Value },
    /// Read a saved value. With no key, list the keys.
    GetState { key: Option<String> },
    /// Delete a saved value.
    DeleteState { key: String },
    /// List the chats that the channels have seen, with their ids and groups.
    ListChats {},
    /// Make a chat that is in no group into a new group, with the settings that the operator allows.
    RegisterGroup {
        name: Name,
        /// As list_chats gives it.
        chat: ChatId,
    },
    /// Remove a group that register_group made. Its files stay.
    UnregisterGroup { name: Name },
}

static TOOLS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let schema = generator.into_root_schema_for::<HostTool>().to_value();
    let tool = |variant: &Value| {
        let (name, input) = variant["properties"].as_object()?.iter().next()?;
        let mut input = input.clone();
        // Several model APIs take only plain schemas: one type for each argument, and no `true`.
        for argument in input
            .as_object_mut()?
            .entry("properties")
            .or_insert(json!({}))
            .as_object_mut()?
            .values_mut()
        {
            let Value::Object(fields) = argument else {
                *argument = json!({"description": "Any JSON value."});
                continue;
            };
            fields.retain(|key, _| ["type", "description", "enum"].contains(&key.as_str()));
            if let Some(Value::Array(all)) = fields.get_mut("enum") {
                all.retain(|value| !value.is_null());
            }
            fields
                .entry("type")
                .and_modify(|kind| *kind = kind.get(0).unwrap_or(kind).clone());
        }
        Some(json!({"name": name, "description": variant["description"], "inputSchema": input}))
    };
    schema["oneOf"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(tool)
        .collect()
});

/// One call, with the snapshot that it reads.
struct Call<'a> {
    dispatcher: &'a Dispatcher,
    desired: Arc<Desired>,
    group: &'a Arc<Group>,
    turn: Option<&'a Turn>,
}

impl HostTool {
    pub fn list(admin: bool) -> impl Iterator<Item = Value> {
        TOOLS
            .iter()
            .filter(move |tool| admin || !ADMIN_ONLY.iter().any(|name| tool["name"] == *name))
            .cloned()
    }

    pub fn parse(name: &str, arguments: Option<&str>, admin: bool) -> Result<Self> {
        ensure!(
            TOOLS.iter().any(|tool| tool["name"] == name),
            "there is no tool `{}`",
            clip(name, 100)
        );
        ensure!(
            admin || !ADMIN_ONLY.contains(&name),
            "only an admin group has `{name}`"
        );
        ensure!(
            arguments.map_or(0, str::len) <= 1 << 20,
            "a host tool takes at most 1 MiB of arguments"
        );
        let arguments: Value = serde_json::from_str(&redact::text(arguments.unwrap_or("{}")))?;
        Ok(serde_json::from_value(json!({name: arguments}))?)
    }

    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::ListTasks {} | Self::GetState { .. } | Self::ListChats {}
        )
    }

    pub async fn run(
        self,
        dispatcher: &Dispatcher,
        group: &Arc<Group>,
        turn: Option<&Turn>,
    ) -> Result<String> {
        let call = Call {
            dispatcher,
            desired: dispatcher.current.borrow().desired.clone(),
            group,
            turn,
        };
        let (store, own) = (&dispatcher.store, group.name.clone());
        match self {
            Self::SendMessage { text, chat, group } => call.send_message(text, chat, group).await,
            Self::SendFile {
                path,
                caption,
                chat,
            } => {
                call.send_file(path, caption.unwrap_or_default(), chat)
                    .await
            }
            Self::ScheduleTask(task) => call.schedule(task).await,
            Self::ListTasks {} => call.list_tasks().await,
            Self::PauseTask { name } => call.manage(name, Action::Pause).await,
            Self::ResumeTask { name } => call.manage(name, Action::Resume).await,
            Self::CancelTask { name } => call.manage(name, Action::Cancel).await,
            Self::SaveState { key, value } => store
                .run(move |db| db.save_state(&own, &key, &value.to_string()))
                .await
                .map(|()| "Saved.".into()),
            Self::GetState { key: None } => {
                Ok(json!(store.run(move |db| db.state_keys(&own)).await?).to_string())
            }
            Self::GetState { key: Some(key) } => store
                .run(move |db| db.state(&own, &key))
                .await?
                .context("nothing is saved under that key"),
            Self::DeleteState { key } => {
                ensure!(
                    store.run(move |db| db.delete_state(&own, &key)).await?,
                    "nothing is saved under that key"
                );
                Ok("Deleted.".into())
            }
            Self::ListChats {} => {
                let show = |listed: crate::store::chats::Listed| {
                    let group = call.desired.group_of(&listed.chat).map(|group| &group.name);
                    json!({"chat": listed.chat, "name": listed.name, "group": group, "last_message": listed.last_message})
                };
                Ok(store
                    .run(|db| db.list_chats(200))
                    .await?
                    .into_iter()
                    .map(show)
                    .collect::<Value>()
                    .to_string())
            }
            Self::RegisterGroup { name, chat } => call
                .register(name, Some(vec![chat]))
                .await
                .map(|()| "Registered.".into()),
            Self::UnregisterGroup { name } => {
                call.register(name, None).await.map(|()| "Removed.".into())
            }
        }
    }
}

impl Call<'_> {
    /// The group and chat that a call is about, if the caller may act there.
    fn target(&self, chat: Option<ChatId>, group: Option<Name>) -> Result<(&Arc<Group>, ChatId)> {
        let here = self
            .turn
            .map(|turn| turn.chat.clone())
            .filter(|chat| self.group.speaks_in(chat));
        // The prompt calls a terminal just "terminal", so any chat of that kind means this one.
        let chat = chat.filter(|chat| !chat.is_terminal());
        let owner = match (&group, &chat) {
            (Some(name), _) => self.desired.groups.get(name),
            (None, Some(chat)) => self.desired.group_of(chat),
            (None, None) => Some(self.group),
        };
        // The same words whether or not it exists, so that a group learns nothing of the others.
        let owner = owner.filter(|owner| self.group.admin || owner.name == self.group.name);
        let owner =
            owner.filter(|owner| chat.as_ref().is_none_or(|chat| owner.chats.contains(chat)));
        let owner =
            owner.context("refused: that is not a chat or group that this group can reach")?;
        Ok((
            owner,
            chat.or(here.filter(|_| group.is_none()))
                .unwrap_or_else(|| owner.home_chat()),
        ))
    }

    async fn register(&self, name: Name, chats: Option<Vec<ChatId>>) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        self.dispatcher
            .daemon
            .send(Ask::Register { name, chats, done })
            .await
            .ok()
            .context("the daemon is stopping")?;
        outcome.await?
    }
}
