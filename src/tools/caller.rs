//! Who makes a call, and the names that they know tools by.

use std::{borrow::Cow, sync::Arc};

use serde_json::Value;

use crate::{
    domain::names::Name,
    turn::active::{ActiveTurns, Turn},
};

/// Joins the name of a scope to that of its tool.
const SEPARATOR: &str = "__";

/// Who is calling, as proved by the way that the call came in.
#[derive(Debug, Clone)]
pub struct Caller {
    pub group: Name,
    /// The call comes from the group's sandbox.
    pub is_from_sandbox: bool,
    /// The one scope that this endpoint serves, under its tools' own names.
    pub scope: Option<String>,
}

impl Caller {
    /// Whether this caller's endpoint includes a scope of its group.
    pub fn sees(&self, scope: &str) -> bool {
        self.scope.as_deref().is_none_or(|only| only == scope)
    }

    /// Whether this is the endpoint that engines use. Only that one gives tools on demand.
    pub(super) fn is_engine(&self) -> bool {
        self.is_from_sandbox && self.scope.is_none()
    }

    /// A call from a sandbox is part of its group's turn, if one is running.
    pub(super) fn turn(&self, turns: &ActiveTurns) -> Option<Arc<Turn>> {
        if self.is_from_sandbox {
            turns.of_group(&self.group)
        } else {
            None
        }
    }

    /// The scope of the tool or prompt that this caller calls `name`, and its name in that scope.
    /// `None` for a host tool.
    pub(super) fn split_name<'a>(&'a self, name: &'a str) -> Option<(&'a str, &'a str)> {
        match &self.scope {
            Some(scope) => Some((scope, name)),
            None => name.split_once(SEPARATOR),
        }
    }

    /// The name of a tool with its scope in front, as the audit trail and the record have it.
    pub(super) fn full_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        match &self.scope {
            Some(scope) => [scope, SEPARATOR, name].concat().into(),
            None => name.into(),
        }
    }

    /// A scope's tool or prompt, under the name that this caller knows it by.
    pub(super) fn rename(&self, scope: &str, mut item: Value) -> Value {
        if self.scope.is_none()
            && let Some(name) = item["name"].as_str()
        {
            item["name"] = [scope, SEPARATOR, name].concat().into();
        }
        item
    }
}
