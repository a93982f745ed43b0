//! Why a connection cannot authorize its requests.

use serde::{Deserialize, Serialize};

use crate::domain::names::BridgeId;

/// Only a person can mend this.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("it needs a login, because {reason}; run `{command}`")]
pub struct LoginNeeded {
    pub reason: String,
    pub command: String,
}

impl LoginNeeded {
    pub(super) fn new(id: &BridgeId, reason: String) -> Self {
        let mut command = format!("nonnaclaw skill login {}", id.skill());
        if let Some(scope) = id.scope() {
            command += &format!(" --scope {scope}");
        }
        Self { reason, command }
    }
}

/// The server has not acted on the request, because it came with no good token.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotAuthorized(pub String);
