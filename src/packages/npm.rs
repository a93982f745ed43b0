//! Reads and writes npm's package-lock.json.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::{install::Dependencies, package::Package};

/// The path of the entry that stands for package.json.
const ROOT: &str = "";

#[derive(Deserialize)]
struct PackageLock {
    packages: Map<String, Value>,
}

pub fn read_lock(text: &str) -> Result<Dependencies> {
    let read = || {
        let mut lock: PackageLock = serde_json::from_str(text).ok()?;
        lock.packages.remove(ROOT);
        serde_json::from_value(lock.packages.into()).ok()
    };
    read().context("npm wrote a package-lock.json that cannot be read")
}

pub fn write_lock(package: &Package, dependencies: &Dependencies) -> String {
    let mut packages = json!(dependencies);
    packages[ROOT] = json!({"dependencies": {&package.name: package.version}});
    json!({"lockfileVersion": 3, "requires": true, "packages": packages}).to_string()
}
