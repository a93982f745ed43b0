//! What an image says of the program that it runs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::api::Api;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ImageConfig {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    working_dir: Option<PathBuf>,
}

impl ImageConfig {
    /// Podman serves this in Docker's form too.
    pub(super) async fn read(api: &Api, image: &str) -> Result<Self> {
        let details = api.get_json(&format!("/images/{image}/json")).await?;
        Self::deserialize(&details["Config"]).context("the image has no settings")
    }

    /// Its entrypoint, and then its cmd.
    pub fn words(&self) -> impl Iterator<Item = String> {
        self.entrypoint.iter().chain(&self.cmd).flatten().cloned()
    }

    pub fn working_dir(&self) -> PathBuf {
        let named = self.working_dir.clone().filter(|path| path.is_absolute());
        named.unwrap_or_else(|| "/".into())
    }
}
