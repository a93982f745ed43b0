//! The result of one check.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub level: Level,
    /// What was found.
    pub detail: String,
    /// What the user can do about it, if the check did not pass.
    pub fix: Option<String>,
}

impl Check {
    pub(super) fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            level: Level::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    pub(super) fn warning(name: &str, detail: impl Into<String>, fix: &str) -> Self {
        Self::problem(Level::Warning, name, detail.into(), fix)
    }

    pub fn failed(name: &str, detail: impl Into<String>, fix: &str) -> Self {
        Self::problem(Level::Failed, name, detail.into(), fix)
    }

    fn problem(level: Level, name: &str, detail: String, fix: &str) -> Self {
        Self {
            name: name.into(),
            level,
            detail,
            fix: Some(fix.into()),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Failed => "FAILED",
        };
        write!(f, "{level:<7}  {}: {}", self.name, self.detail)?;
        if let Some(fix) = &self.fix {
            write!(f, "\n         fix: {fix}")?;
        }
        Ok(())
    }
}
