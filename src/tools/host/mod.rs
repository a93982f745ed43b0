//! The tools that the host itself serves. A group reaches only its own chats, tasks and state,
//! unless it is an admin.

mod context;
mod definitions;
mod messages;
mod recall;
mod state;
mod tasks;

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use self::context::CallContext;
pub use self::{definitions::HostCall, messages::prune_outgoing_files};
use super::registration::Registration;
use crate::{
    config::{desired::Group, live::LiveConfig},
    schedule::Action,
    store::Store,
    turn::active::Turn,
};

const MAX_LISTED_CHATS: u32 = 200;

pub struct HostTools {
    pub store: Store,
    pub config: LiveConfig,
    pub registration: Registration,
}

impl HostTools {
    /// Returns the text of the result.
    pub(super) async fn run(
        &self,
        call: HostCall,
        group: &Arc<Group>,
        turn: Option<&Turn>,
    ) -> Result<String> {
        let context = &CallContext {
            store: &self.store,
            desired: self.config.get(),
            group,
            turn,
        };
        match call {
            HostCall::SendMessage { text, chat, group } => {
                messages::send_message(context, &text, chat, group).await
            }
            HostCall::SendFile {
                path,
                caption,
                chat,
            } => messages::send_file(context, path, caption.unwrap_or_default(), chat).await,
            HostCall::ScheduleTask(task) => tasks::schedule(context, task).await,
            HostCall::ListTasks {} => tasks::list(context).await,
            HostCall::PauseTask { name } => tasks::manage(context, name, Action::Pause).await,
            HostCall::ResumeTask { name } => tasks::manage(context, name, Action::Resume).await,
            HostCall::CancelTask { name } => tasks::manage(context, name, Action::Cancel).await,
            HostCall::Recall(query) => recall::recall(context, query).await,
            HostCall::SaveState { key, value } => state::save(context, key, &value).await,
            HostCall::GetState { key: Some(key) } => state::get(context, key).await,
            HostCall::GetState { key: None } => state::list_keys(context).await,
            HostCall::DeleteState { key } => state::delete(context, key).await,
            HostCall::ListChats {} => list_chats(context).await,
            HostCall::RegisterGroup { name, chat } => {
                self.registration.register(name, chat).await?;
                Ok("Registered.".into())
            }
            HostCall::UnregisterGroup { name } => {
                self.registration.unregister(name).await?;
                Ok("Removed.".into())
            }
        }
    }
}

async fn list_chats(context: &CallContext<'_>) -> Result<String> {
    let chats = context
        .store
        .run(|db| db.list_chats(MAX_LISTED_CHATS))
        .await?;
    let described = chats.into_iter().map(|listed| {
        let group = context
            .desired
            .group_of(&listed.chat)
            .map(|group| &group.name);
        json!({
            "chat": listed.chat,
            "name": listed.name,
            "group": group,
            "last_message": listed.last_message,
        })
    });
    Ok(described.collect::<Value>().to_string())
}
