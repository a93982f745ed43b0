//! Finds lines of memory and of prompts that were true only in the original.

use std::sync::LazyLock;

use regex::Regex;

use super::{install::Install, report::Report};

/// A note lists at most this many line numbers.
const MAX_LINES_LISTED: usize = 20;

static OLD_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"/workspace/project|/home/node|/workspace/ipc/(messages|tasks|state|input|\w+\.json)";
    Regex::new(pattern).expect("the pattern is a constant")
});

/// Reports the outdated lines of `text`, which comes from the file or task named `source`.
pub fn report_lines(install: &Install, source: &str, text: &str, report: &mut Report) {
    let install_dir = install.dir.to_string_lossy();
    let has_old_path = |line: &str| OLD_PATH.is_match(line) || line.contains(&*install_dir);
    if let Some(lines) = line_numbers(text, has_old_path) {
        let note = format!("{source}, line {lines}: an old path");
        report.outdated.add(note);
    }

    // The memory that comes with the original says "prefix your ..." with a fixed name, whatever
    // the assistant is called.
    let prefix = format!("{}:", install.assistant_name());
    let has_prefix =
        |line: &str| line.contains(&prefix) || line.to_lowercase().contains("prefix your");
    if let Some(lines) = line_numbers(text, has_prefix) {
        let note = format!("{source}, line {lines}: the reply prefix, which the host now adds");
        report.outdated.add(note);
    }
}

/// The numbers of the matching lines, such as "3, 7", or `None` if no line matches.
fn line_numbers(text: &str, matches: impl Fn(&str) -> bool) -> Option<String> {
    let numbers: Vec<String> = text
        .lines()
        .enumerate()
        .filter(|(_, line)| matches(line))
        .map(|(index, _)| (index + 1).to_string())
        .take(MAX_LINES_LISTED)
        .collect();
    (!numbers.is_empty()).then(|| numbers.join(", "))
}
