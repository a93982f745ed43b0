//! The entries of the audit trail.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AuditKind {
    /// A message was received.
    Message,
    /// A turn ended.
    Turn,
    /// A reply was delivered.
    Sent,
    /// A tool was called.
    Tool,
    /// The policy refused something.
    Refusal,
    Approval,
    /// A sandbox asked for a connection.
    Web,
    /// A model call was metered.
    Tokens,
    Schedule,
    /// A chat command was executed.
    Command,
    Reload,
    /// The daemon started or stopped.
    Daemon,
    /// Something failed, such as a tool call or a send.
    Error,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuditEntry {
    pub id: i64,
    pub time: Timestamp,
    /// Empty for what the daemon did by itself.
    pub group: String,
    pub kind: AuditKind,
    pub subject: String,
    pub detail: String,
}

/// An entry about what an operator did. It belongs to no group.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewAuditEntry {
    pub kind: AuditKind,
    pub subject: String,
    pub detail: String,
}
