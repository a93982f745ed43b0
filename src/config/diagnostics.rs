//! Errors and warnings as people and programs read them.

use std::{fmt, path::PathBuf};

use serde::Serialize;

use crate::domain::text::one_line;

#[derive(Debug, Clone, Default)]
pub struct Diagnostics(pub Vec<Diagnostic>);

#[derive(Debug, Clone, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Place,
    /// Dotted. Empty when the fault is in the file as a whole.
    pub key: String,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, Serialize)]
pub struct Place {
    /// A path, or the name of a layer that is not a file.
    pub file: String,
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// The line, or a part of a long one, with any secret masked.
    pub source: String,
    /// The characters of `source` that are meant.
    #[serde(skip)]
    pub marked: std::ops::Range<usize>,
}

impl Diagnostics {
    pub fn has_errors(&self) -> bool {
        self.of(Severity::Error).next().is_some()
    }

    pub fn of(&self, severity: Severity) -> impl Iterator<Item = &Diagnostic> {
        self.0
            .iter()
            .filter(move |diagnostic| diagnostic.severity == severity)
    }

    /// Every error, with its source line and its fix.
    pub fn errors(&self) -> String {
        self.of(Severity::Error)
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    pub fn refusal(&self) -> anyhow::Error {
        anyhow::anyhow!("the config is invalid\n\n{}", self.errors())
    }

    /// Every warning, one line each.
    pub fn warnings(&self) -> Vec<String> {
        self.of(Severity::Warning)
            .map(|warning| format!("{}: {}", warning.place, warning.summary()))
            .collect()
    }
}

impl Diagnostic {
    /// The key, the message and the fix on one line.
    pub fn summary(&self) -> String {
        let fix = self.fix.as_ref().map(|fix| format!("; {}", one_line(fix)));
        self.headline() + &fix.unwrap_or_default()
    }

    fn headline(&self) -> String {
        one_line(&format!(
            "{}{}{}",
            self.key,
            if self.key.is_empty() { "" } else { ": " },
            self.message
        ))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place {
            line,
            source,
            marked,
            ..
        } = &self.place;
        write!(f, "{}: {}: {}", self.place, self.severity, self.headline())?;
        if !source.is_empty() {
            let marks = " ".repeat(marked.start) + &"^".repeat(marked.len().max(1));
            write!(f, "\n{line:>6} | {source}\n       | {marks}")?;
        }
        self.fix
            .iter()
            .try_for_each(|fix| write!(f, "\n   fix : {}", one_line(fix)))
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Error {
            "error"
        } else {
            "warning"
        })
    }
}

impl Place {
    /// The file as it is named from the working directory.
    pub fn short_file(&self) -> String {
        let (file, here) = (
            PathBuf::from(&self.file),
            std::env::current_dir().unwrap_or_default(),
        );
        let inside = file
            .strip_prefix(&here)
            .ok()
            .filter(|_| here.parent().is_some());
        one_line(&inside.unwrap_or(&file).to_string_lossy())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.short_file(), self.line, self.column)
    }
}
