//! The keys of `[hooks]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalar::SecretRef;
use crate::domain::names::Name;

/// Lets another program start a turn, with a POST to /hooks/NAME on `daemon.listen`. Give one of
/// `token` and `hmac`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hook {
    /// False switches the hook off.
    pub enable: bool,
    /// The group that gets its events, and answers in its first chat. Required.
    pub group: Option<Name>,
    /// A bearer token that each request must have.
    pub token: Option<SecretRef>,
    /// A signature that each request must have, in place of `token`.
    pub hmac: Option<Hmac>,
    /// What the agent is to do with an event. Default: tell the chat about it.
    pub prompt: Option<String>,
    /// Filter on the body: yields each event as `{id, text}` or as a string, and nothing to ignore
    /// the request. Default: the whole body is one event.
    pub map: Option<String>,
}

impl Default for Hook {
    fn default() -> Self {
        Self {
            enable: true,
            group: None,
            token: None,
            hmac: None,
            prompt: None,
            map: None,
        }
    }
}

/// A signature that each request must have: HMAC-SHA256 of its body, in hex or base64.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hmac {
    /// The header that holds the signature, which may start with "sha256=". Required.
    pub header: String,
    /// The key that the sender signs with. Required.
    pub secret: Option<SecretRef>,
}
