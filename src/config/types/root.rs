//! The top level of a config.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    assert::Assert,
    group::{Group, GroupSettings, Schedule},
    hook::Hook,
    model::Model,
    packages::Packages,
    settings::{Assistant, Daemon, Sandbox},
    skill::{Scope, Skill},
    transcription::Transcription,
};
use crate::domain::names::Name;

/// The configuration of a nonnaclaw daemon.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// More files, or globs of them, layered over this one in order.
    pub include: Vec<String>,
    pub assistant: Assistant,
    pub daemon: Daemon,
    pub sandbox: Sandbox,
    pub packages: Packages,
    /// Language models. A group uses "default" unless it names another.
    pub models: BTreeMap<Name, Model>,
    /// The server that turns voice notes into text.
    pub transcription: Option<Transcription>,
    /// MCP servers, and how to reach them.
    pub skills: BTreeMap<Name, Skill>,
    /// Named slices of skills. A scope is the only way for a group to reach a skill.
    pub scopes: BTreeMap<Name, Scope>,
    /// Settings that each declared group inherits.
    pub defaults: GroupSettings,
    /// The settings of groups that an admin registers from a chat. They do not inherit `defaults`.
    pub registration: GroupSettings,
    /// Chats that share an agent, a memory, a sandbox and a list of scopes.
    pub groups: BTreeMap<Name, Group>,
    /// Prompts and reminders for a group, at set times.
    pub schedules: BTreeMap<Name, Schedule>,
    /// Addresses at which other programs report events to a group.
    pub hooks: BTreeMap<Name, Hook>,
    /// Policy tests. A config that breaks one is invalid, whichever layer broke it.
    pub asserts: BTreeMap<Name, Assert>,
}
