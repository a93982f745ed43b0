//! Keeps a reply from saying again what the turn has already sent to its chat.

use anyhow::Result;
use serde::Deserialize;

use super::batch::Batch;
use crate::{
    config::desired::Group,
    domain::names::{ChatId, Name},
    store::Db,
    wire::{SENDING_TOOLS, markup::visible, text::without_lines},
};

/// The arguments of `send_message` or `send_file`.
#[derive(Deserialize)]
struct Sending {
    #[serde(alias = "caption")]
    text: String,
    chat: Option<ChatId>,
    group: Option<Name>,
}

pub fn without_sent_texts(db: &Db, group: &Group, batch: &Batch, reply: &str) -> Result<String> {
    let mut reply = reply.to_owned();
    for tool in SENDING_TOOLS {
        for arguments in db.successful_calls(&group.name, &batch.ids(), tool)? {
            if let Ok(sending) = serde_json::from_str::<Sending>(&arguments)
                && sending.reached(batch.chat(), group)
            {
                reply = without_lines(&reply, &visible(&sending.text));
            }
        }
    }
    Ok(reply)
}

impl Sending {
    fn reached(&self, chat: &ChatId, sender: &Group) -> bool {
        // To the tools, any terminal means the turn's own chat.
        let named_chat = self.chat.as_ref().filter(|chat| !chat.is_terminal());
        match (named_chat, &self.group) {
            (Some(named), _) => named == chat,
            (None, Some(group)) => *group == sender.name && sender.home_chat() == *chat,
            (None, None) => true,
        }
    }
}
