//! `web_fetch` gives a page as readable text. The host's proxy decides what may be reached.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, future::ready};
use reqwest::{Body, Client, Proxy, Response, header::CONTENT_TYPE};
use serde::Deserialize;
use url::Url;

use super::output::ToolOutput;
use crate::wire::{paths, text::keep_ends};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 2 << 20;
const MAX_ERROR_PAGE_BYTES: usize = 1000;
const LINE_WIDTH: usize = 400;

/// A content type that holds one of these is text.
const TEXT_TYPES: [&str; 5] = ["text/", "json", "xml", "javascript", "yaml"];

#[derive(Deserialize)]
pub struct FetchArguments {
    url: String,
    offset: Option<usize>,
}

pub async fn fetch(arguments: FetchArguments, max_bytes: usize) -> anyhow::Result<ToolOutput> {
    let url =
        Url::parse(&arguments.url).context("not a full address, such as https://example.org/")?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "only http and https addresses can be fetched"
    );
    let client = Client::builder()
        .proxy(Proxy::all(format!("http://{}", paths::GATEWAY))?)
        .timeout(TIMEOUT)
        .user_agent(concat!("nonnaclaw/", env!("CARGO_PKG_VERSION")))
        .build()?;
    let response = client
        .get(url)
        .send()
        .await
        .context("cannot fetch it; the group's `network` may not allow it")?;
    let status = response.status();
    let text = readable_text(response).await?;
    if !status.is_success() {
        bail!("{status}: {}", keep_ends(&text, MAX_ERROR_PAGE_BYTES));
    }

    let offset = text.floor_char_boundary(arguments.offset.unwrap_or_default());
    let rest = &text.as_bytes()[offset..];
    let page = &rest[..rest.len().min(max_bytes)];
    Ok(ToolOutput::page(page, offset as u64, text.len() as u64))
}

async fn readable_text(response: Response) -> anyhow::Result<String> {
    let content_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or("text/plain")
        .to_ascii_lowercase();
    ensure!(
        TEXT_TYPES.iter().any(|part| content_type.contains(part)),
        "it is {content_type}, not text; download it with bash"
    );

    let text = read_limited(response, &content_type).await?;
    if !content_type.contains("html") {
        return Ok(text);
    }
    // A large page takes long enough to hold up the link and the turn's timer.
    tokio::task::spawn_blocking(move || html_to_text(&text)).await?
}

/// Reads about [`MAX_BODY_BYTES`] of the body at most.
async fn read_limited(response: Response, content_type: &str) -> anyhow::Result<String> {
    let mut bytes_read = 0;
    let chunks = response.bytes_stream().take_while(move |chunk| {
        let is_within_limit = bytes_read < MAX_BODY_BYTES;
        bytes_read += chunk.as_ref().map_or(0, |chunk| chunk.len());
        ready(is_within_limit)
    });
    // The chunks are put in a new response, so that reqwest still decodes their character set.
    let limited = hyper::Response::builder()
        .header(CONTENT_TYPE, content_type)
        .body(Body::wrap_stream(chunks))?;
    Ok(Response::from(limited).text().await?)
}

fn html_to_text(html: &str) -> anyhow::Result<String> {
    let config = html2text::config::plain()
        .raw_mode(true)
        .no_link_wrapping()
        .allow_width_overflow();
    Ok(config.string_from_read(html.as_bytes(), LINE_WIDTH)?)
}
