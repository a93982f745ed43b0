//! `web_fetch` gives a page as readable text, or an image or a PDF. The host's proxy decides what
//! may be reached.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::{Client, Proxy, Response, header::CONTENT_TYPE};
use serde::Deserialize;
use url::Url;

use super::{output::ToolOutput, paging::Paging};
use crate::{
    agent::media::{self, Kind, SIGNATURE_LENGTH},
    wire::{paths, text::keep_ends},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TEXT_MIB: usize = 2;
const MAX_MEDIA_MIB: usize = 32;
const MAX_ERROR_PAGE_BYTES: usize = 1000;
const LINE_WIDTH: usize = 400;

/// A content type that holds one of these is text.
const TEXT_TYPES: [&str; 5] = ["text/", "json", "xml", "javascript", "yaml"];

#[derive(Deserialize)]
pub struct FetchArguments {
    url: String,
    #[serde(flatten)]
    paging: Paging,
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
    let mut response = client
        .get(url)
        .send()
        .await
        .context("cannot fetch it; the group's `network` may not allow it")?;
    let status = response.status();
    let mut body = Vec::new();
    read_past(&mut response, &mut body, SIGNATURE_LENGTH).await?;
    if status.is_success()
        && let Some(kind) = Kind::of(&body)
    {
        read_past(&mut response, &mut body, MAX_MEDIA_MIB << 20).await?;
        ensure!(
            body.len() <= MAX_MEDIA_MIB << 20,
            "it has more than {MAX_MEDIA_MIB} MiB; download it with bash"
        );
        let media = media::read(&body, kind, arguments.paging.selection(max_bytes)).await?;
        let title = match kind {
            Kind::Image => "[an image]",
            Kind::Pdf => "",
        };
        return Ok(ToolOutput::media(title, media));
    }

    let text = readable_text(response, body).await;
    if !status.is_success() {
        // The status is what matters, even if the error page is not text.
        let page = text.unwrap_or_default();
        bail!("{status}: {}", keep_ends(&page, MAX_ERROR_PAGE_BYTES));
    }
    let text = text?;

    let offset = text.floor_char_boundary(arguments.paging.offset());
    let rest = &text.as_bytes()[offset..];
    let page = &rest[..rest.len().min(max_bytes)];
    Ok(ToolOutput::page(page, offset as u64, text.len() as u64))
}

/// `body` is what has been read of the response so far.
async fn readable_text(mut response: Response, mut body: Vec<u8>) -> anyhow::Result<String> {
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

    let max_bytes = MAX_TEXT_MIB << 20;
    read_past(&mut response, &mut body, max_bytes).await?;
    let is_cut = body.len() > max_bytes;
    body.truncate(max_bytes);
    // The bytes are put in a new response, so that reqwest still decodes their character set.
    let limited = hyper::Response::builder()
        .header(CONTENT_TYPE, &content_type)
        .body(body)?;
    let decoded = Response::from(limited).text().await?;
    let mut text = if content_type.contains("html") {
        // A large page takes long enough to hold up the link and the turn's timer.
        tokio::task::spawn_blocking(move || html_to_text(&decoded)).await??
    } else {
        decoded
    };
    if is_cut {
        text += &format!("\n[The page is cut at {MAX_TEXT_MIB} MiB. Download it with bash.]");
    }
    Ok(text)
}

/// Reads on until `body` has more than `length` bytes, or the response ends.
async fn read_past(
    response: &mut Response,
    body: &mut Vec<u8>,
    length: usize,
) -> reqwest::Result<()> {
    while body.len() <= length
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(())
}

fn html_to_text(html: &str) -> anyhow::Result<String> {
    let config = html2text::config::plain()
        .raw_mode(true)
        .no_link_wrapping()
        .allow_width_overflow();
    Ok(config.string_from_read(html.as_bytes(), LINE_WIDTH)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_page_says_so_only_if_it_is_cut() {
        let longest = "x".repeat(MAX_TEXT_MIB << 20);
        let notice = "\n[The page is cut at 2 MiB. Download it with bash.]";
        for (more, end) in [("", ""), ("y", notice)] {
            let page = hyper::Response::new(format!("{longest}{more}"));
            let text = readable_text(Response::from(page), Vec::new()).await;
            assert_eq!(text.unwrap().strip_prefix(longest.as_str()), Some(end));
        }
    }
}
