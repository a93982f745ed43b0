//! A problem that is tied to a key of the config.

use crate::config::diagnostics::Severity;

pub struct Finding {
    /// The path of the config key that it is about.
    pub key: Vec<String>,
    pub message: String,
    pub fix: Option<String>,
    pub severity: Severity,
}

impl Finding {
    pub(super) fn error(key: &[&str], message: String) -> Self {
        Self {
            key: key.iter().copied().map(String::from).collect(),
            message,
            fix: None,
            severity: Severity::Error,
        }
    }

    pub(super) fn warning(key: &[&str], message: String) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(key, message)
        }
    }
}
