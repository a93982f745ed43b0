//! Names that are safe in a path, a URL and a tool name, and the ids of chats.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The stand-in skill of chats that are a terminal. No real skill may take this name.
pub const TERMINAL: &str = "terminal";

/// The name of a skill, scope, group, model, schedule or mount.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, !try_from, description = "", extend("pattern" = "^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$", "maxLength" = 48))]
pub struct Name(Arc<str>);

#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error(
        "{0:?} is not a name: use up to 48 letters and digits, with single `-` or `_` between them"
    )]
    Name(String),
    #[error("{0:?} is not of the form `skill:id`")]
    Chat(String),
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let word = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric());
        if text.len() <= 48 && text.split(['-', '_']).all(word) {
            Ok(Self(text.into()))
        } else {
            Err(NameError::Name(text.into()))
        }
    }
}

/// A chat or a sender, as `skill:id`.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, !try_from, description = "", extend("pattern" = "^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*:."))]
pub struct ChatId(Arc<str>);

impl ChatId {
    pub fn new(skill: &str, id: &str) -> Self {
        Self(format!("{skill}:{id}").into())
    }

    pub fn skill(&self) -> &str {
        self.0.split_once(':').map_or("", |(skill, _)| skill)
    }

    /// The id as the skill's server knows it.
    pub fn id(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, id)| id)
    }

    pub fn is_terminal(&self) -> bool {
        self.skill() == TERMINAL
    }
}

impl FromStr for ChatId {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        match text.split_once(':') {
            Some((skill, id)) if skill.parse::<Name>().is_ok() && !id.is_empty() => {
                Ok(Self(text.into()))
            }
            _ => Err(NameError::Chat(text.into())),
        }
    }
}

impl TryFrom<String> for Name {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

impl TryFrom<String> for ChatId {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

/// Names one connection to a skill's server: `skill`, or `skill/scope` for a scope that runs a
/// server of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BridgeId(Arc<str>);

impl BridgeId {
    pub fn of_skill(skill: &str) -> Self {
        Self(skill.into())
    }

    pub fn of_scope(skill: &str, scope: &str) -> Self {
        Self(format!("{skill}/{scope}").into())
    }

    /// The id of the copy of this server that runs in one group's sandbox.
    pub fn in_sandbox_of(&self, group: &Name) -> Self {
        Self(format!("{self}/{group}").into())
    }

    pub fn skill(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(skill, _)| skill)
    }
}

/// Names a skill's helper process, as `skill/service`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceId(Arc<str>);

impl ServiceId {
    pub fn new(skill: &str, service: &str) -> Self {
        Self(format!("{skill}/{service}").into())
    }

    pub fn skill(&self) -> &str {
        self.0.split_once('/').map_or("", |(skill, _)| skill)
    }

    pub fn service(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, service)| service)
    }
}

/// Lets each of these types be used and printed as a `str`.
macro_rules! reads_as_str {
    ($($type:ty),*) => {$(
        impl Deref for $type {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }
        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}
reads_as_str!(Name, ChatId, BridgeId, ServiceId);

/// Whether `text` fits `pattern`, a name or a glob. A malformed glob fits only itself.
pub fn fits(pattern: &str, text: &str) -> bool {
    pattern == text
        || (is_glob(pattern) && glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(text)))
}

pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_a_directory_or_hold_the_scope_separator() {
        for bad in [
            "",
            "..",
            "a/b",
            "a__b",
            "-a",
            "a_",
            "a b",
            "é",
            &"a".repeat(49),
        ] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
        assert!("own-chat_2".parse::<Name>().is_ok());
    }

    #[test]
    fn a_chat_id_may_hold_colons() {
        let chat: ChatId = "rooms:!abc:example.test".parse().unwrap();
        assert_eq!((chat.skill(), chat.id()), ("rooms", "!abc:example.test"));
    }
}
