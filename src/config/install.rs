//! What is to be installed for a skill.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::package::Package;
use crate::policy::address::HostPattern;

#[derive(Debug, Clone, PartialEq)]
pub struct InstallRequest {
    pub package: Package,
    /// Limits on the versions of its dependencies.
    pub constraints: Vec<String>,
    /// Absent if the lock file does not have the package.
    pub locked: Option<Dependencies>,
    /// Absent if the config names none for this kind of package.
    pub registry: Option<Url>,
    /// What the installer may reach besides the registry.
    pub hosts: Vec<HostPattern>,
    pub python: String,
    pub timeout: Duration,
}

/// A package and all that it needs: by path for npm, and by name for PyPI.
pub type Dependencies = BTreeMap<String, Dependency>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub version: String,
    /// For PyPI, the hashes of the files that may be installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hashes: Vec<String>,
    /// For npm, the rest of its entry in package-lock.json, which has the hash.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

/// The packages in the lock file.
pub type LockedPackages = BTreeMap<Package, Dependencies>;
