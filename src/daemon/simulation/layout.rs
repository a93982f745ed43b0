//! The configs that a history moves between.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::{
    config::{desired::Desired, testing},
    domain::sync::lock,
};

/// Where people write. Each has a group at all times.
pub const ROOMS: [&str; 3] = ["private", "family", "office"];

/// The name of the one schedule in the config, and the chat that it is for.
pub const ROUTINE: &str = "routine";
pub const ROUTINE_ROOM: &str = "family";

pub const MAX_RENAMES: u32 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Layout {
    /// The chat `private` has left the family's group for the office's.
    pub private_moved: bool,
    /// How often the family's group has been renamed.
    pub renames: u32,
    pub second_key: bool,
}

impl Layout {
    /// Each layout is resolved only once, since that takes longer than a history does.
    pub fn desired(self) -> Arc<Desired> {
        static RESOLVED: Mutex<BTreeMap<Layout, Arc<Desired>>> = Mutex::new(BTreeMap::new());
        let mut resolved = lock(&RESOLVED);
        let entry = resolved.entry(self);
        entry
            .or_insert_with(|| testing::desired(&self.toml()))
            .clone()
    }

    fn toml(self) -> String {
        let home = format!("home{}", self.renames);
        let renamed_from = match self.renames.checked_sub(1) {
            Some(before) => format!("renamed_from = 'home{before}'"),
            None => String::new(),
        };
        let (also_at_home, also_at_work) = if self.private_moved {
            ("", "'chat:private'")
        } else {
            ("'chat:private'", "")
        };
        let key = if self.second_key { "SECOND" } else { "FIRST" };
        format!(
            "assistant.timezone = 'UTC'
             defaults.trigger = false
             models.default = {{ api = 'anthropic', model = 'm', key.env = '{key}' }}

             [skills.chat]
             command = 'unused'
             outbound = {{ tool = 'send', args = '{{chat: $chat, text: $text}}' }}

             [skills.chat.inbound]
             tool = 'list'
             args = '{{after: $cursor}}'
             messages = '.[]'
             long_poll = true
             every = '1m'

             [groups.work]
             chats = ['chat:office', {also_at_work}]

             [groups.{home}]
             chats = ['chat:family', {also_at_home}]
             {renamed_from}

             [schedules.{ROUTINE}]
             group = '{home}'
             chat = 'chat:{ROUTINE_ROOM}'
             every = '15m'
             prompt = '{ROUTINE}'"
        )
    }
}
