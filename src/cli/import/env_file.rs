//! Reads .env as the original does: with no escapes, no `$` and no trailing comments.

use std::{collections::BTreeMap, path::Path};

use super::{report::Report, text_file};

/// The variables that have a value.
pub fn read(file: &Path, report: &mut Report) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let text = match text_file::read(file) {
        Ok(text) => text,
        Err(error) => {
            report.left_behind.add(format!(
                ".env, with the assistant's name and the secrets: {error}"
            ));
            return variables;
        }
    };
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if line.starts_with('#') {
            continue;
        }
        let (key, value) = line.split_once('=').unwrap_or_default();
        let value = unquote(value.trim());
        if !daemon_reads_the_same(line, value) {
            report.review.add(format!(
                ".env:{}: the daemon would misread this line; write NAME='VALUE'",
                index + 1
            ));
        }
        if !value.is_empty() {
            variables.insert(key.trim().to_owned(), value.to_owned());
        }
    }
    variables
}

fn unquote(value: &str) -> &str {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(value)
}

/// Whether the daemon's own parser also gets `value` from `line`.
fn daemon_reads_the_same(line: &str, value: &str) -> bool {
    dotenvy::from_read_iter(line.as_bytes())
        .all(|parsed| parsed.is_ok_and(|(_, parsed_value)| parsed_value == value))
}
