//! Turns errors and problems into diagnostics, by finding the line of each and masking its secrets.

use super::stack::{Layers, Location, ReadError};
use crate::{
    config::{
        diagnostics::{Diagnostic, Diagnostics, Position, Severity},
        key,
        problem::{EntryPart, FileLine, Problem, Problems},
        secret_patterns::mask,
    },
    domain::text::{clip, one_line},
};

const MAX_QUOTED_BYTES: usize = 120;

/// Every error in reading the layers, and every problem, sorted by file and position.
pub fn diagnostics(layers: &Layers, problems: Problems) -> Diagnostics {
    let mut all: Vec<_> = layers
        .errors
        .iter()
        .map(|error| locate_read_error(layers, error))
        .collect();
    all.extend(locate_problems(layers, problems));
    all.sort_by_cached_key(|Diagnostic { place, .. }| {
        (place.file.clone(), place.line, place.column)
    });
    Diagnostics(all)
}

pub fn locate_problems(layers: &Layers, problems: Problems) -> impl Iterator<Item = Diagnostic> {
    problems
        .into_root_causes()
        .map(|problem| locate_problem(layers, &problem))
}

fn locate_read_error(layers: &Layers, error: &ReadError) -> Diagnostic {
    let layer = &layers.all[error.layer];
    let (place, dotted_key) = match &error.location {
        Location::Key(key) => (layer.place_of_key(key, EntryPart::Value), key::dotted(key)),
        Location::Bytes(span) => (layer.place_of_bytes(span.clone()), String::new()),
    };
    Diagnostic {
        severity: Severity::Error,
        place,
        key: mask(&dotted_key),
        message: mask(&error.message),
        fix: Some(mask(&error.fix)),
    }
}

fn locate_problem(layers: &Layers, problem: &Problem) -> Diagnostic {
    let layer = problem
        .layer
        .unwrap_or_else(|| nearest_layer(layers, &problem.key));
    let place = match &problem.file_line {
        Some(line) => place_of_line(line),
        None => layers.all[layer].place_of_key(&problem.key, problem.points_at),
    };
    Diagnostic {
        severity: problem.severity,
        place,
        key: mask(&key::dotted(&problem.key)),
        message: mask(&problem.message),
        fix: problem.fix.as_deref().map(mask),
    }
}

fn place_of_line(line: &FileLine) -> Position {
    let source = one_line(&clip(&mask(&line.text), MAX_QUOTED_BYTES));
    Position {
        file: line.file.to_string_lossy().into(),
        line: line.number,
        column: 1,
        marked: 0..source.chars().count(),
        source,
    }
}

/// The highest layer that has `key`, or else the nearest table around it. If no layer has either,
/// this is the main file.
fn nearest_layer(layers: &Layers, key: &[String]) -> usize {
    for depth in (1..=key.len()).rev() {
        if let Some((index, _)) = layers.highest_with(&key[..depth]) {
            return index;
        }
    }
    0
}
