//! A package in a public registry, at one exact version.

use std::{fmt, str::FromStr, sync::LazyLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An installer reads a name or a version with one of these endings as a file.
const ARCHIVE_ENDINGS: [&str; 14] = [
    ".tgz", ".tar", ".gz", ".bz2", ".tbz", ".xz", ".txz", ".lz", ".tlz", ".lzma", ".zst", ".zip",
    ".whl", ".egg",
];
/// npm's own limit for a name.
const MAX_LENGTH: usize = 214;

static NPM_NAME: LazyLock<Regex> =
    LazyLock::new(|| whole(r"(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*"));
static NPM_VERSION: LazyLock<Regex> =
    LazyLock::new(|| whole(r"[0-9]+\.[0-9]+\.[0-9]+(-[a-z0-9.-]+)?(\+[a-z0-9.-]+)?"));
static PYPI_NAME: LazyLock<Regex> = LazyLock::new(|| whole(r"[a-z0-9]([a-z0-9._-]*[a-z0-9])?"));
static PYPI_VERSION: LazyLock<Regex> = LazyLock::new(|| {
    whole(concat!(
        r"([0-9]+!)?[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?",
        r"(\+[a-z0-9]+(\.[a-z0-9]+)*)?"
    ))
});
static CONSTRAINT: LazyLock<Regex> =
    LazyLock::new(|| whole(r"[a-z0-9][a-z0-9._-]*( *,? *(<=?|>=?|[=!~]=) *[0-9][a-z0-9.*!+]*)+"));

/// Whether `text` limits the versions of a package in PyPI, and so is no option, path or address.
pub fn is_constraint(text: &str) -> bool {
    CONSTRAINT.is_match(text)
}

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("(?i-u)^(?:{pattern})$")).expect("the pattern is valid")
}

/// "npm:NAME@VERSION" or "pypi:NAME==VERSION", with an exact version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = "^(npm|pypi):"))]
pub struct Package {
    pub registry: Registry,
    /// With its scope, as in `@acme/notes`.
    pub name: String,
    /// Only a package from PyPI has any.
    pub extras: Vec<String>,
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Registry {
    Npm,
    Pypi,
}

impl Registry {
    fn example(self) -> &'static str {
        match self {
            Self::Npm => "npm:@acme/notes-mcp@1.4.2",
            Self::Pypi => "pypi:notes-mcp==1.4.2",
        }
    }
}

impl Package {
    /// Its name without the scope.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// How its own installer names it.
    pub fn requirement(&self) -> String {
        let Self { name, version, .. } = self;
        match self.registry {
            Registry::Npm => format!("{name}@{version}"),
            Registry::Pypi if self.extras.is_empty() => format!("{name}=={version}"),
            Registry::Pypi => format!("{name}[{}]=={version}", self.extras.join(",")),
        }
    }

    fn split_npm(text: &str) -> Self {
        // A scope starts with the same sign as a version.
        let parts = text.rsplit_once('@').filter(|(name, _)| !name.is_empty());
        let (name, version) = parts.unwrap_or((text, ""));
        Self {
            registry: Registry::Npm,
            name: name.into(),
            extras: Vec::new(),
            version: version.into(),
        }
    }

    fn split_pypi(text: &str) -> Self {
        let (name, version) =
            text.split_at(text.find(['=', '<', '>', '~', '@']).unwrap_or(text.len()));
        let with_extras = name.strip_suffix(']').and_then(|name| name.split_once('['));
        let (name, extras) = match with_extras {
            Some((name, extras)) => (
                name,
                extras.split(',').map(|each| each.trim().into()).collect(),
            ),
            None => (name, Vec::new()),
        };
        Self {
            registry: Registry::Pypi,
            name: name.into(),
            extras,
            version: version.strip_prefix("==").unwrap_or(version).into(),
        }
    }

    fn check(&self) -> Result<(), String> {
        let (name_pattern, version_pattern) = match self.registry {
            Registry::Npm => (&NPM_NAME, &NPM_VERSION),
            Registry::Pypi => (&PYPI_NAME, &PYPI_VERSION),
        };
        let example = self.registry.example();
        let mut names = self.extras.iter().chain([&self.name]);
        if !names.all(|name| is_valid(name, name_pattern)) {
            return Err(format!(
                "this is not the name of a package in a registry, such as \"{example}\""
            ));
        }
        if !is_valid(&self.version, version_pattern) {
            return Err(format!(
                "a package needs an exact version, as in \"{example}\""
            ));
        }
        Ok(())
    }
}

fn is_valid(text: &str, pattern: &Regex) -> bool {
    let lowercase = text.to_lowercase();
    let is_archive = ARCHIVE_ENDINGS.iter().any(|end| lowercase.ends_with(end));
    text.len() <= MAX_LENGTH && pattern.is_match(text) && !is_archive
}

impl FromStr for Package {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let package = match text.split_once(':') {
            Some(("npm", rest)) => Self::split_npm(rest),
            Some(("pypi", rest)) => Self::split_pypi(rest),
            _ => return Err("a package is \"npm:NAME@VERSION\" or \"pypi:NAME==VERSION\"".into()),
        };
        package.check()?;
        Ok(package)
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.registry {
            Registry::Npm => write!(f, "npm:{}", self.requirement()),
            Registry::Pypi => write!(f, "pypi:{}", self.requirement()),
        }
    }
}

impl TryFrom<String> for Package {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Package> for String {
    fn from(package: Package) -> Self {
        package.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_printed_as_it_was_written() {
        for text in [
            "npm:notes@1.4.2",
            "npm:@acme/notes.js@2026.1.14-beta.1+build",
            "pypi:Notes_MCP==1.4",
            "pypi:notes[imap,smtp]==1!2.0rc1.post2.dev3+local.1",
        ] {
            assert_eq!(text.parse::<Package>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_constraint_is_only_a_name_and_versions() {
        assert!(
            ["mcp<2", "mcp >=1.8, !=1.9.*"]
                .into_iter()
                .all(is_constraint)
        );
        let others = ["mcp", "-r x", "mcp<2\n-r x", "mcp @ https://example.org/a"];
        assert!(!others.into_iter().any(is_constraint));
    }

    #[test]
    fn a_version_must_be_exact() {
        for text in [
            "npm:notes",
            "npm:@acme/notes",
            "npm:notes@latest",
            "npm:notes@^1.4.2",
            "npm:notes@1.4",
            "npm:notes@1.4.2-a.tgz",
            "npm:notes@https://example.org/notes",
            "pypi:notes",
            "pypi:notes>=1.4",
            "pypi:notes==1.*",
            "pypi:notes==1.4 --pre",
            "pypi:notes==1.4\n",
            "pypi:notes@https://example.org/notes",
        ] {
            let error = text.parse::<Package>().unwrap_err();
            assert!(error.contains("exact version"), "{text}: {error}");
        }
    }

    #[test]
    fn a_name_cannot_be_an_option_a_url_or_a_path() {
        for text in [
            "npm:--global@1.0.0",
            "npm:../notes@1.0.0",
            "npm:acme/notes@1.0.0",
            "npm:@acme/..@1.0.0",
            "npm:file:notes@1.0.0",
            "npm:notes.tgz@1.0.0",
            "pypi:-rfile==1.0",
            "pypi:./notes==1.0",
            "pypi:notes.whl==1.0",
            "pypi:notes[-e]==1.0",
            "pypi:==1.0",
        ] {
            let error = text.parse::<Package>().unwrap_err();
            assert!(error.contains("not the name"), "{text}: {error}");
        }
    }
}
