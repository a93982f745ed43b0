//! Checks that the groups' model servers can be reached.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use futures::future::join_all;
use url::Url;

use super::check::Check;
use crate::{config::desired::Desired, http::client::builder_for};

const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn check(desired: &Desired) -> Vec<Check> {
    let urls: BTreeSet<&Url> = desired
        .groups
        .values()
        .filter_map(|group| group.model.as_ref())
        .map(|model| &model.url)
        .collect();
    join_all(urls.into_iter().map(check_server)).await
}

async fn check_server(url: &Url) -> Check {
    let name = format!("model server {}", url.origin().ascii_serialization());
    match probe(url).await {
        Ok(()) => Check::ok(&name, "answers"),
        Err(error) => Check::failed(
            &name,
            error.root_cause().to_string(),
            "start it, or correct the model's `url`",
        ),
    }
}

/// Any HTTP response counts as a success. No key is sent, so the request costs nothing.
async fn probe(url: &Url) -> Result<()> {
    let client = builder_for(url).timeout(TIMEOUT).build()?;
    client.head(url.clone()).send().await?;
    Ok(())
}
