//! Names that are safe in a path, a URL and a tool name, and the ids of chats.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Takes the place of the skill in the id of a chat on a terminal. No real skill may have this
/// name.
pub const TERMINAL: &str = "terminal";

const PAGE_SUFFIX: &str = "/web";
const HOOK_PREFIX: &str = "hook.";

const MAX_NAME_BYTES: usize = 48;

/// The name of a skill, scope, group, model, schedule or mount.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, !try_from, description = "")]
#[schemars(extend("pattern" = "^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$", "maxLength" = MAX_NAME_BYTES))]
pub struct Name(Arc<str>);

#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error(
        "{0:?} is not a name: use up to {MAX_NAME_BYTES} letters and digits, with single `-` or \
         `_` between them"
    )]
    Name(String),
    #[error("{0:?} is not of the form `skill:id`")]
    Chat(String),
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        if is_name(text) {
            Ok(Self(text.into()))
        } else {
            Err(NameError::Name(text.into()))
        }
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.split(['-', '_']).all(is_alphanumeric_word)
}

fn is_alphanumeric_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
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

    /// The terminal that the web page shows. It has a history, and is never closed.
    pub fn of_page(group: &str) -> Self {
        Self::new(TERMINAL, &format!("{group}{PAGE_SUFFIX}"))
    }

    pub fn is_page(&self) -> bool {
        self.is_terminal() && self.ends_with(PAGE_SUFFIX)
    }
}

/// An event of a hook is queued as a run of this task. No declared name has a dot in it.
pub fn task_of_hook(hook: &str) -> String {
    format!("{HOOK_PREFIX}{hook}")
}

pub fn hook_of_task(task: &str) -> Option<&str> {
    task.strip_prefix(HOOK_PREFIX)
}

/// As in "the schedule pills".
pub fn describe_task(task: &str) -> String {
    match hook_of_task(task) {
        Some(hook) => format!("the hook {hook}"),
        None => format!("the schedule {task}"),
    }
}

impl FromStr for ChatId {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        match text.split_once(':') {
            Some((skill, id)) if is_name(skill) && !id.is_empty() => Ok(Self(text.into())),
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

    /// The id of the container that installs a skill's package. No scope can have this name.
    pub fn of_installer(skill: &str) -> Self {
        Self::of_scope(skill, "(installer)")
    }

    /// The id of the copy of this server that runs in one group's sandbox.
    pub fn in_sandbox_of(&self, group: &Name) -> Self {
        Self(format!("{self}/{group}").into())
    }

    pub fn skill(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(skill, _)| skill)
    }

    /// The scope, if this is a scope's own connection.
    pub fn scope(&self) -> Option<&str> {
        self.0.split('/').nth(1)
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
macro_rules! impl_str_traits {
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
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}
impl_str_traits!(Name, ChatId, BridgeId, ServiceId);

/// Whether `text` matches `pattern`, which is a name or a glob. A malformed glob matches only
/// itself.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    if pattern == text {
        return true;
    }
    is_glob(pattern) && glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(text))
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
