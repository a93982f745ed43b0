//! The keys of `[packages]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalar::Span;

/// How the `package` of a skill is installed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Packages {
    /// The address of an npm registry. Default: NPM_CONFIG_REGISTRY, else the public one.
    pub npm_registry: Option<String>,
    /// The address of a Python package index. Default: UV_DEFAULT_INDEX, UV_INDEX_URL or
    /// PIP_INDEX_URL, else PyPI.
    pub pypi_index: Option<String>,
    /// Host patterns that an installer may reach besides its registry.
    pub network: Vec<String>,
    /// The Python that packages are installed for: a name on PATH, or an absolute path.
    pub python: String,
    /// How long one installation may take.
    pub timeout: Span,
}

impl Default for Packages {
    fn default() -> Self {
        Self {
            npm_registry: None,
            pypi_index: None,
            network: vec![],
            python: "python3".into(),
            timeout: Span::secs(600),
        }
    }
}
