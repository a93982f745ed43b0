//! The requests and answers of the routes that serve mainly the web page.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::types::TerminalFile;
use crate::{
    domain::{ids::TurnId, names::Name},
    store::page_chat::ChatEntry,
};

#[derive(Serialize, Deserialize)]
pub struct WebLink {
    /// It signs one browser in.
    pub code: String,
    /// Where the daemon serves the page, if it does.
    pub listen: Option<SocketAddr>,
    pub allowed_hosts: Vec<String>,
}

/// The code of a link, or the token of a browser.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    pub secret: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignOut {
    /// With none, every browser is signed out, and every link withdrawn.
    pub secret: Option<String>,
}

/// A connection to a port of this machine.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Visit {
    pub client: SocketAddr,
    pub port: u16,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChangesQuery {
    /// Each draft in this group's chat counts as a change too.
    pub chat: Option<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Latest {
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Chat {
    /// Oldest first.
    pub entries: Vec<ChatEntry>,
    /// The turn that is answering in this chat now.
    pub turn: Option<TurnInProgress>,
}

#[derive(Serialize, Deserialize)]
pub struct TurnInProgress {
    pub id: TurnId,
    pub calls: Vec<CallInProgress>,
    /// The reply so far.
    pub draft: String,
}

#[derive(Serialize, Deserialize)]
pub struct CallInProgress {
    pub tool: String,
    pub summary: String,
    /// Absent while it runs.
    pub failed: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChatMessage {
    pub text: String,
    #[serde(default)]
    pub files: Vec<TerminalFile>,
    /// A message that comes again with the same id is taken once.
    pub id: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileQuery {
    /// As the group's agent would write it.
    pub path: String,
}
