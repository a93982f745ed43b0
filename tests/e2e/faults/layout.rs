//! The config of the fault run.

/// Where people write. The first three have a group and a schedule each.
pub const ROOMS: [&str; 4] = ["a", "b", "c", MOVING_ROOM];
pub const SCHEDULED_ROOMS: [&str; 3] = [RENAMED_ROOM, "b", "c"];

/// Its group gets one name after another.
pub const RENAMED_ROOM: &str = "a";

/// It goes from each group to the next.
pub const MOVING_ROOM: &str = "private";

/// The admin group's chat, for alerts.
pub const OWNER_ROOM: &str = "owner";

/// A schedule that is never due.
pub const IDLE_SCHEDULE: &str = "idle";

#[derive(Default)]
pub struct Layout {
    /// Each edition changes the groups, and every second one restarts the chat server.
    pub edition: usize,
    pub moves: usize,
    pub renames: usize,
}

impl Layout {
    pub fn toml(&self) -> String {
        let groups = SCHEDULED_ROOMS.map(|room| self.group(room)).concat();
        format!(
            "sandbox.max_running = 3
             models.default.context_tokens = 30000

             [defaults]
             trigger = false
             scopes = ['bank']
             max_steps = 500
             instructions = '{}'

             [scopes.bank]
             skill = 'chat'
             tools = ['pay']
             pin.room = '{{chat}}'

             [skills.chat]
             args = ['-B', '{{dir}}/servers/faulty_chat.py']
             timeout = '3s'
             env.EDITION = '{}'
             inbound.every = '1s'

             [groups.admin]
             admin = true
             chats = ['chat:{OWNER_ROOM}']
             senders = ['chat:owner']

             [schedules.{IDLE_SCHEDULE}]
             group = 'admin'
             every = '1000h'
             prompt = 'Nothing.'
             {groups}",
            self.edition,
            self.edition / 2,
        )
    }

    fn group(&self, room: &str) -> String {
        let renames = if room == RENAMED_ROOM {
            self.renames
        } else {
            0
        };
        let renamed_from = match renames.checked_sub(1) {
            Some(before) => format!("renamed_from = '{room}{before}'"),
            None => String::new(),
        };
        let guest = if room == SCHEDULED_ROOMS[self.moves % SCHEDULED_ROOMS.len()] {
            format!("'chat:{MOVING_ROOM}'")
        } else {
            String::new()
        };
        format!(
            "
             [groups.{room}{renames}]
             chats = ['chat:{room}', {guest}]
             {renamed_from}

             [schedules.{room}]
             group = '{room}{renames}'
             every = '10s'
             prompt = 'tick-{room}'"
        )
    }
}
