//! `check`

use std::{path::PathBuf, process::ExitCode};

use serde_json::json;

use super::{output, source};
use crate::{
    cli::global::Global,
    config::{
        Diagnostics, Source,
        diagnostics::{Diagnostic, Severity},
        {self},
    },
    doctor::live,
    domain::{redact, text::one_line},
};

#[derive(clap::Args)]
pub struct Args {
    /// The config, in place of -c
    file: Option<PathBuf>,
    /// Also start the servers, and hold scopes, mappings and mounts against what is really there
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

pub async fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let source = Source {
        secrets: args.live,
        ..source(global, args.file.as_deref())
    };
    let mut loaded = config::load(&source);
    if let Some(desired) = loaded.desired.take().filter(|_| args.live) {
        for finding in live::check(&desired).await {
            loaded.report(
                &finding.key,
                redact::text(&finding.message).into(),
                finding.error,
            );
        }
    }
    let found = &loaded.diagnostics;
    let verdict = format!(
        "{} {}",
        one_line(&source.file.to_string_lossy()),
        verdict(found)
    );
    match if global.json {
        Format::Json
    } else {
        args.format
    } {
        Format::Json => {
            let [errors, warnings] =
                [Severity::Error, Severity::Warning].map(|of| found.of(of).collect::<Vec<_>>());
            output::json(
                &json!({"valid": errors.is_empty(), "errors": errors, "warnings": warnings}),
            )?;
        }
        Format::Github => {
            output::write(&(found.0.iter().map(annotation).collect::<String>() + &verdict))?
        }
        Format::Text => {
            found
                .0
                .iter()
                .for_each(|diagnostic| output::note(&format!("{diagnostic}\n")));
            if found.has_errors() {
                output::note(&verdict)
            } else {
                output::write(&verdict)?
            }
        }
    }
    Ok(if found.has_errors() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn verdict(found: &Diagnostics) -> String {
    let counts =
        [Severity::Error, Severity::Warning]
            .into_iter()
            .filter_map(|severity| match found.of(severity).count() {
                0 => None,
                1 => Some(format!(", 1 {severity}")),
                count => Some(format!(", {count} {severity}s")),
            });
    format!(
        "is {}{}",
        if found.has_errors() {
            "invalid"
        } else {
            "valid"
        },
        counts.collect::<String>()
    )
}

/// A workflow command. Its text is already on one line.
fn annotation(diagnostic: &Diagnostic) -> String {
    let Diagnostic {
        severity, place, ..
    } = diagnostic;
    let file = place
        .short_file()
        .replace('%', "%25")
        .replace(':', "%3A")
        .replace(',', "%2C");
    let message = diagnostic.summary().replace('%', "%25");
    format!(
        "::{severity} file={file},line={},col={}::{message}\n",
        place.line, place.column
    )
}
