//! `web_fetch`: a page as readable text, through the host's proxy, which decides what may be reached.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, future::ready};
use reqwest::{Client, Proxy, Response, header::CONTENT_TYPE};
use serde::Deserialize;

use crate::{
    agent::builtin::conversation::Content,
    wire::{paths, text::keep_ends},
};

const MAX_BODY: usize = 2 << 20;
const TIME: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub struct Fetch {
    url: String,
    offset: Option<usize>,
}

pub async fn page(Fetch { url, offset }: Fetch, max: usize) -> anyhow::Result<Content> {
    let url = url::Url::parse(&url).context("not a full address, such as https://example.org/")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "only http and https addresses can be fetched"
    );
    let client = Client::builder()
        .proxy(Proxy::all(format!("http://{}", paths::GATEWAY))?)
        .timeout(TIME);
    let client = client
        .user_agent(concat!("nonnaclaw/", env!("CARGO_PKG_VERSION")))
        .build()?;
    let response = client
        .get(url)
        .send()
        .await
        .context("cannot fetch it; the group's `network` may not allow it")?;
    let status = response.status();
    let text = readable(response).await?;
    if !status.is_success() {
        bail!("{status}: {}", keep_ends(&text, 1000));
    }
    let offset = text.floor_char_boundary(offset.unwrap_or_default());
    let rest = &text.as_bytes()[offset..];
    Ok(super::page(
        &rest[..rest.len().min(max)],
        offset as u64,
        text.len() as u64,
    ))
}

async fn readable(response: Response) -> anyhow::Result<String> {
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or("text/plain");
    let kind = kind.to_ascii_lowercase();
    let textual = ["text/", "json", "xml", "javascript", "yaml"]
        .iter()
        .any(|word| kind.contains(word));
    ensure!(textual, "it is {kind}, not text; download it with bash");

    // Rebuilt around a bounded body, so that reqwest still decodes its character set.
    let mut seen = 0;
    let body = response.bytes_stream().take_while(move |chunk| {
        let within = seen < MAX_BODY;
        seen += chunk.as_ref().map_or(0, |chunk| chunk.len());
        ready(within)
    });
    let bounded = hyper::Response::builder()
        .header(CONTENT_TYPE, &kind)
        .body(reqwest::Body::wrap_stream(body))?;
    let text = Response::from(bounded).text().await?;
    if !kind.contains("html") {
        return Ok(text);
    }
    let render = move || {
        let config = html2text::config::plain()
            .raw_mode(true)
            .no_link_wrapping()
            .allow_width_overflow();
        config.string_from_read(text.as_bytes(), 400)
    };
    // A large page takes long enough to hold up the link and the turn's timer.
    Ok(tokio::task::spawn_blocking(render).await??)
}
