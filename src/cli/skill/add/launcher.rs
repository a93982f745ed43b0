//! Reads the command lines that only fetch a package and run it, such as `npx -y NAME`.

use super::registry::Requirement;
use crate::config::package::Registry;

/// These options of a launcher do not change what runs.
const IGNORED_OPTIONS: [&str; 11] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--",
    "--refresh",
    "--no-cache",
    "--isolated",
    "--prefer-online",
    "--bun",
];

/// These name the package, and the next word is then one of its programs.
const NPM_PACKAGE_OPTIONS: [&str; 2] = ["-p", "--package"];
const PYPI_PACKAGE_OPTIONS: [&str; 2] = ["--from", "--spec"];

pub struct Launched {
    pub requirement: Requirement,
    pub program: Option<String>,
    pub args: Vec<String>,
}

/// A program's name without its directory, and without the ending that it has on Windows.
pub fn program_name(command: &str) -> &str {
    let name = command.rsplit(['/', '\\']).next().unwrap_or_default();
    name.trim_end_matches(".exe").trim_end_matches(".cmd")
}

/// The launcher's registry and the words after it, if `words` start with a launcher.
pub fn split(words: &[String]) -> Option<(Registry, &[String])> {
    let (command, rest) = words.split_first()?;
    let subcommand: Vec<_> = rest.iter().take(2).map(String::as_str).collect();
    match (program_name(command), &subcommand[..]) {
        ("npx" | "bunx" | "pnpx", _) => Some((Registry::Npm, rest)),
        ("pnpm" | "yarn", ["dlx", ..]) | ("npm", ["exec", ..]) => Some((Registry::Npm, &rest[1..])),
        ("uvx", _) => Some((Registry::Pypi, rest)),
        ("pipx", ["run", ..]) => Some((Registry::Pypi, &rest[1..])),
        ("uv", ["tool", "run"]) => Some((Registry::Pypi, &rest[2..])),
        _ => None,
    }
}

/// `None` if the words ask for more than one package of the registry, with no other options.
pub fn read(registry: Registry, words: &[String]) -> Option<Launched> {
    let package_options = match registry {
        Registry::Npm => NPM_PACKAGE_OPTIONS,
        Registry::Pypi => PYPI_PACKAGE_OPTIONS,
    };
    let mut words = words.iter().map(String::as_str);
    let mut package = None;
    let first = loop {
        let word = words.next()?;
        let (option, value) = split_option(word);
        if !word.starts_with('-') {
            break word;
        } else if package_options.contains(&option) && package.is_none() {
            package = Some(value.or_else(|| words.next())?);
        } else if !IGNORED_OPTIONS.contains(&word) {
            return None;
        }
    };
    Some(Launched {
        requirement: Requirement::parse(registry, package.unwrap_or(first)).ok()?,
        program: package.map(|_| first.into()),
        args: words
            .skip_while(|word| *word == "--")
            .map(Into::into)
            .collect(),
    })
}

/// Splits `--name=value`, or `NAME=value`.
pub fn split_option(word: &str) -> (&str, Option<&str>) {
    match word.split_once('=') {
        Some((option, value)) => (option, Some(value)),
        None => (word, None),
    }
}
