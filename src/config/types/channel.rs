//! A skill's `inbound` and `outbound` mappings.

use std::{collections::BTreeMap, iter, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalar::Span;
use crate::domain::names::Name;

/// How messages are read from a server. Every filter is jq, and also has `$vars`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Inbound {
    /// The tool to poll. Give this or `notification`.
    pub tool: Option<String>,
    /// The method of a notification that pushes messages. `messages` gets its params.
    pub notification: Option<String>,
    /// The pause between polls when all is quiet, from 50ms. It is a quarter of this during a
    /// conversation.
    pub every: Span,
    /// The server holds a poll until there is news, so the next one follows at once.
    pub long_poll: bool,
    /// The server returns each message only once, so identical ones without an id are all new.
    pub consumes: bool,
    /// Filter: the poll's arguments, from `$chat`, `$cursor` and `$since`. If it uses `$chat`, each
    /// declared chat is polled on its own.
    pub args: String,
    /// What `messages` gets of each text block: "json"; "csv", a list with an object for each row;
    /// or "text", a string. With "structured" it gets the result's structuredContent.
    pub format: Format,
    /// A regular expression for a reply that means nothing new.
    pub empty: Option<String>,
    /// Filter: yields an object for each message, with `text` and, where the server has them, `id`,
    /// `chat`, `chat_name`, `sender`, `name`, `time`, `own`, `cursor`, `files`, `thread`, `reply_to`,
    /// `quote`, `mentioned`, `bot`, `replaces` and `edited`. All keys but `text`, `quote` and `files` reach
    /// `outbound.args` as `$reply`. Has `$chat` and the poll's `$args`. Required.
    pub messages: String,
    /// The server lists the newest message first. This breaks ties in time.
    pub newest_first: bool,
    /// Filter: yields arguments, merged over the last ones (`$args`), that ask for the page before.
    pub older: Option<String>,
    /// False when senders can be forged. Such a skill carries no admin group and no approval.
    /// Default: true, unless `format` is "text".
    pub verified_senders: Option<bool>,
    /// A second call for each new message, such as for its body. What `map` yields is merged over
    /// `$message`.
    pub detail: Option<Lookup>,
    /// A call that fetches an item of `files` (`$file`) that has neither `path` nor base64 `data`.
    /// What `map` yields is merged over it. An image or a blob in the result needs no `map`.
    pub download: Option<Lookup>,
    /// A call for each message (`$message`), once it is stored.
    pub ack: Option<Call>,
    /// Also acknowledge history and undeclared chats' messages, which would clog a queue. False leaves
    /// them as they are, for a server that lists the newest first.
    pub ack_ignored: bool,
    /// The only directories from which an attachment's `path` is copied. Default: the skill's HOME
    /// and `cwd`.
    pub file_roots: Vec<PathBuf>,
}

impl Default for Inbound {
    fn default() -> Self {
        Self {
            tool: None,
            notification: None,
            every: Span::secs(3),
            long_poll: false,
            consumes: false,
            args: "{}".into(),
            format: Format::Json,
            empty: None,
            messages: String::new(),
            newest_first: false,
            older: None,
            verified_senders: None,
            detail: None,
            download: None,
            ack: None,
            ack_ignored: true,
            file_roots: vec![],
        }
    }
}

impl Inbound {
    /// Whether a poll asks for messages by their time, and not from a cursor.
    pub fn asks_by_time(&self) -> bool {
        self.args.contains("$since") && !self.asks_by_cursor()
    }

    pub fn asks_by_cursor(&self) -> bool {
        self.args.contains("$cursor")
    }

    pub fn senders_are_verified(&self) -> bool {
        self.verified_senders.unwrap_or(self.format != Format::Text)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
    Text,
    Structured,
}

/// A call whose result adds to a message.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Lookup {
    /// The tool. Required.
    pub tool: String,
    /// Filter: its arguments, from `$chat` and `$message`. Yield nothing to skip the call. Required.
    pub args: String,
    /// How to read the result, as for `inbound.format`.
    pub format: Format,
    /// Filter: yields an object from the result.
    pub map: Option<String>,
    /// For `detail`: the message is whole without it, as when it only fetches a name. A failure is
    /// then not noted in the message.
    pub optional: bool,
}

/// A call that only has to succeed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    /// The tool. Required.
    pub tool: String,
    /// Filter: its arguments. Required.
    pub args: String,
    /// Filter: whether the call worked, from the reply's first text block.
    pub ok: Option<String>,
}

impl Call {
    pub fn new(tool: &str, args: &str, ok: &Option<String>) -> Self {
        Self {
            tool: tool.into(),
            args: args.into(),
            ok: ok.clone(),
        }
    }
}

/// How messages are sent through a server. Every filter is jq, and also has `$vars`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Outbound {
    /// The tool that sends. Required.
    pub tool: String,
    /// Filter: its arguments, from `$chat`, `$text` and `$reply`, the message being answered.
    /// Required.
    pub args: String,
    /// Filter: whether the send worked. It gets the reply's first text block, parsed where that is
    /// JSON. Many servers report a failure without isError.
    pub ok: Option<String>,
    /// Filter: yields the sent message's id, as `inbound.messages` would give it. It gets the same
    /// as `ok`, also for routes and files.
    pub id: Option<String>,
    /// A longer reply is split at natural breaks. Counted in UTF-16 units.
    #[schemars(range(min = 16))]
    pub max_chars: u32,
    /// Starts every piece on a shared account. Default: the assistant's name and a colon.
    pub prefix: Option<String>,
    /// A line for the model on how this service formats text.
    pub style: Option<String>,
    /// Other send tools, for chats of another kind. The first route by name that fits is used.
    pub routes: BTreeMap<Name, Route>,
    /// The call behind `send_file`. Its filters also have `$path`, `$name` and `$mime` of a copy
    /// under outgoing/ in the skill's HOME; `$text` is the caption. If `args` does not read
    /// `$text`, the caption is sent first, as a message of its own.
    pub file: Option<Call>,
    /// A call that is tried before `file`, with the same variables, such as one for photos. If it
    /// yields nothing or is refused, the file goes through `file`.
    pub image: Option<Call>,
    /// For files that take two calls, such as photos. The others go through `file`.
    pub upload: Option<Upload>,
    /// A call for each message that is taken for a turn, such as a reaction or a read receipt. Its
    /// filters have `$chat` and `$reply`. Yield nothing to skip the call.
    pub seen: Option<Call>,
    /// Shows the chat that the assistant is writing.
    pub typing: Option<Typing>,
    /// Shows progress, and the growing answer, in one message.
    pub edit: Option<Edit>,
    /// With none of `seen`, `typing` and `edit`, a turn that passes half a minute says once that it
    /// is working. False turns that off.
    pub working_notice: bool,
}

impl Default for Outbound {
    fn default() -> Self {
        Self {
            tool: String::new(),
            args: String::new(),
            ok: None,
            id: None,
            max_chars: 4000,
            prefix: None,
            style: None,
            routes: BTreeMap::new(),
            file: None,
            image: None,
            upload: None,
            seen: None,
            typing: None,
            edit: None,
            working_notice: true,
        }
    }
}

impl Outbound {
    /// Every tool through which this mapping sends.
    pub fn tools(&self) -> impl Iterator<Item = &String> {
        let route_tools = self.routes.values().map(|route| &route.tool);
        let file_tool = self.file.iter().chain(&self.image).map(|call| &call.tool);
        let upload_tool = self.upload.iter().map(|upload| &upload.send.tool);
        iter::once(&self.tool)
            .chain(route_tools)
            .chain(file_tool)
            .chain(upload_tool)
            .chain(self.edit.iter().map(|edit| &edit.tool))
    }

    /// Whether a long turn has to say in a message that it is working.
    pub fn needs_working_notice(&self) -> bool {
        self.working_notice && self.seen.is_none() && self.typing.is_none() && self.edit.is_none()
    }
}

/// A call that shows that the assistant is typing, from when a message is taken until its reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Typing {
    /// The tool. Required.
    pub tool: String,
    /// Filter: its arguments, from `$chat` and `$reply`. Yield nothing to skip the call. Required.
    pub args: String,
    /// Filter: whether the call worked, from the reply's first text block.
    pub ok: Option<String>,
    /// The pause between calls, from 50ms.
    pub every: Span,
}

impl Default for Typing {
    fn default() -> Self {
        Self {
            tool: String::new(),
            args: String::new(),
            ok: None,
            every: Span::secs(4),
        }
    }
}

impl Typing {
    pub fn call(&self) -> Call {
        Call::new(&self.tool, &self.args, &self.ok)
    }
}

/// A call that changes a sent message. A long turn then shows its progress in one message, which
/// becomes its reply. It needs `outbound.id`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Edit {
    /// The tool. Required.
    pub tool: String,
    /// Filter: its arguments, from `$chat`, `$text`, `$reply` and `$sent`, which is what
    /// `outbound.id` yielded. Required.
    pub args: String,
    /// Filter: whether the edit worked, from the reply's first text block.
    pub ok: Option<String>,
    /// A turn shows its progress once it has lasted this long.
    pub after: Span,
    /// The least pause between edits, from 50ms. It grows by as much again with every ten edits.
    pub every: Span,
    /// The most edits of one message. The last is kept for the reply.
    #[schemars(range(min = 1))]
    pub max_edits: u32,
}

impl Default for Edit {
    fn default() -> Self {
        Self {
            tool: String::new(),
            args: String::new(),
            ok: None,
            after: Span::secs(5),
            every: Span::secs(3),
            max_edits: 100,
        }
    }
}

impl Edit {
    pub fn call(&self) -> Call {
        Call::new(&self.tool, &self.args, &self.ok)
    }
}

/// A call that stores a file with the service, and one that posts it to the chat. Their filters
/// have the variables of `outbound.file`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Upload {
    /// The tool that stores the file. Required.
    pub tool: String,
    /// Filter: its arguments. `$data` is the file in base64. Yield nothing to send the file
    /// through `outbound.file`. Required.
    pub args: String,
    /// A larger file goes through `outbound.file`.
    pub max_bytes: u32,
    /// The call that posts it. `$upload` is the first call's reply, parsed where that is JSON.
    /// Required.
    pub send: Call,
}

impl Default for Upload {
    fn default() -> Self {
        Self {
            tool: String::new(),
            args: String::new(),
            max_bytes: 8 << 20,
            send: Call::default(),
        }
    }
}

/// A send tool for some chats.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// A regular expression for the ids of the chats. Required.
    pub chat: String,
    /// The tool that sends. Required.
    pub tool: String,
    /// Filter: its arguments, as for `outbound.args`. Required.
    pub args: String,
    /// Filter: whether the send worked. Default: `outbound.ok`.
    pub ok: Option<String>,
}
