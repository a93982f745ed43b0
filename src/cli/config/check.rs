//! `nonnaclaw check`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use super::loading::source_for;
use crate::{
    cli::{global::Global, output},
    config::{
        self, Diagnostics, Source,
        diagnostics::{Diagnostic, Severity},
    },
    doctor::live,
    domain::{redact, text::one_line},
};

#[derive(clap::Args)]
pub struct Args {
    /// The config, in place of -c
    file: Option<PathBuf>,
    /// Also start the servers, compare scopes, mappings and mounts with what is really there, and
    /// ask each model for a few tokens
    #[arg(long)]
    live: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

pub async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let source = Source {
        read_secrets: args.live,
        ..source_for(global, args.file.as_deref())
    };
    let mut loaded = config::load(&source);
    if args.live
        && let Some(desired) = loaded.desired.take()
    {
        for finding in live::check(&desired).await {
            let message = redact::text(&finding.message).into();
            loaded.report(&finding.key, message, finding.fix, finding.severity);
        }
    }

    let diagnostics = &loaded.diagnostics;
    let summary = summarize(&source, diagnostics);
    let format = if global.json {
        Format::Json
    } else {
        args.format
    };
    match format {
        Format::Text => print_text(diagnostics, &summary)?,
        Format::Json => print_json(diagnostics)?,
        Format::Github => print_annotations(diagnostics, &summary)?,
    }
    if diagnostics.has_errors() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// A line such as "config.toml is invalid, 1 error, 2 warnings".
fn summarize(source: &Source, diagnostics: &Diagnostics) -> String {
    let file = one_line(&source.file.to_string_lossy());
    let validity = if diagnostics.has_errors() {
        "invalid"
    } else {
        "valid"
    };
    let mut summary = format!("{file} is {validity}");
    for severity in [Severity::Error, Severity::Warning] {
        match diagnostics.with_severity(severity).count() {
            0 => {}
            1 => summary += &format!(", 1 {severity}"),
            count => summary += &format!(", {count} {severity}s"),
        }
    }
    summary
}

fn print_text(diagnostics: &Diagnostics, summary: &str) -> Result<()> {
    for diagnostic in &diagnostics.0 {
        output::note(&format!("{diagnostic}\n"));
    }
    if diagnostics.has_errors() {
        output::note(summary);
        return Ok(());
    }
    output::raw_line(summary)
}

fn print_json(diagnostics: &Diagnostics) -> Result<()> {
    let errors: Vec<_> = diagnostics.with_severity(Severity::Error).collect();
    let warnings: Vec<_> = diagnostics.with_severity(Severity::Warning).collect();
    output::json(&json!({"valid": errors.is_empty(), "errors": errors, "warnings": warnings}))
}

fn print_annotations(diagnostics: &Diagnostics, summary: &str) -> Result<()> {
    let annotations: String = diagnostics.0.iter().map(annotation).collect();
    output::raw_line(&format!("{annotations}{summary}"))
}

/// A workflow command of GitHub Actions. The diagnostic's text is already on one line, so line
/// breaks need no escaping.
fn annotation(diagnostic: &Diagnostic) -> String {
    let place = &diagnostic.place;
    let file = place
        .short_file()
        .replace('%', "%25")
        .replace(':', "%3A")
        .replace(',', "%2C");
    let message = diagnostic.summary().replace('%', "%25");
    format!(
        "::{} file={file},line={},col={}::{message}\n",
        diagnostic.severity, place.line, place.column
    )
}
