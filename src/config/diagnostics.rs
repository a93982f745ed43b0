//! Errors and warnings, in the form in which people and programs read them.

use std::{env, fmt, ops::Range, path::Path};

use serde::Serialize;

use crate::domain::text::one_line;

#[derive(Debug, Clone, Default)]
pub struct Diagnostics(pub Vec<Diagnostic>);

#[derive(Debug, Clone, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Position,
    /// The key in dotted form. It is empty when the problem is with the file as a whole.
    pub key: String,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// Where something is written.
#[derive(Debug, Clone, Serialize)]
pub struct Position {
    /// A path, or the name of a layer that is not a file.
    pub file: String,
    pub line: usize,
    /// Counted in characters, from 1.
    pub column: usize,
    /// The line, or a part of a long one, with any secret masked.
    pub source: String,
    /// The characters of `source` to underline.
    #[serde(skip)]
    pub marked: Range<usize>,
}

impl Diagnostics {
    pub fn has_errors(&self) -> bool {
        self.with_severity(Severity::Error).next().is_some()
    }

    pub fn with_severity(&self, severity: Severity) -> impl Iterator<Item = &Diagnostic> {
        self.0
            .iter()
            .filter(move |diagnostic| diagnostic.severity == severity)
    }

    /// Every error, with its source line and its fix.
    pub fn errors(&self) -> String {
        let errors: Vec<_> = self
            .with_severity(Severity::Error)
            .map(ToString::to_string)
            .collect();
        errors.join("\n\n")
    }

    /// The error with which an invalid config is refused.
    pub fn to_error(&self) -> anyhow::Error {
        anyhow::anyhow!("the config is invalid\n\n{}", self.errors())
    }

    /// Every warning, one line each.
    pub fn warnings(&self) -> Vec<String> {
        self.with_severity(Severity::Warning)
            .map(|warning| format!("{}: {}", warning.place, warning.summary()))
            .collect()
    }
}

impl Diagnostic {
    /// The key, the message and the fix on one line.
    pub fn summary(&self) -> String {
        match &self.fix {
            Some(fix) => format!("{}; {}", self.headline(), one_line(fix)),
            None => self.headline(),
        }
    }

    fn headline(&self) -> String {
        if self.key.is_empty() {
            one_line(&self.message)
        } else {
            one_line(&format!("{}: {}", self.key, self.message))
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = &self.place;
        write!(f, "{place}: {}: {}", self.severity, self.headline())?;
        if !place.source.is_empty() {
            let indent = " ".repeat(place.marked.start);
            let underline = "^".repeat(place.marked.len().max(1));
            write!(f, "\n{:>6} | {}", place.line, place.source)?;
            write!(f, "\n       | {indent}{underline}")?;
        }
        if let Some(fix) = &self.fix {
            write!(f, "\n   fix : {}", one_line(fix))?;
        }
        Ok(())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}

impl Position {
    /// The file's path, made relative if the file is under the working directory.
    pub fn short_file(&self) -> String {
        let file = Path::new(&self.file);
        let working_dir = env::current_dir().unwrap_or_default();
        let is_root = working_dir.parent().is_none();
        let shown = match file.strip_prefix(&working_dir) {
            Ok(relative) if !is_root => relative,
            _ => file,
        };
        one_line(&shown.to_string_lossy())
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.short_file(), self.line, self.column)
    }
}
