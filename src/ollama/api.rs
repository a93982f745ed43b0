//! The two calls that we make to Ollama.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::{Client, RequestBuilder, Response};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// A large model on a CPU takes minutes. A client that cannot wait so long cancels the call.
const GENERATE_TIMEOUT: Duration = Duration::from_secs(900);

const MAX_REPLY_BYTES: usize = 8 << 20;
/// How much of an unexpected reply an error quotes.
const MAX_QUOTED_CHARS: usize = 500;

pub struct Api {
    base_url: Url,
    client: Client,
}

#[derive(Deserialize)]
pub struct Model {
    pub name: String,
    #[serde(default, rename = "size")]
    pub size_in_bytes: u64,
}

#[derive(Deserialize)]
struct ModelList {
    models: Vec<Model>,
}

#[derive(Serialize)]
struct GenerateRequest<'a> {
    model: &'a str,
    prompt: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<&'a str>,
    stream: bool,
}

#[derive(Deserialize)]
struct GenerateReply {
    response: String,
}

#[derive(Deserialize)]
struct ErrorReply {
    error: String,
}

impl Api {
    pub fn new(base_url: Url) -> anyhow::Result<Self> {
        let mut builder = Client::builder().connect_timeout(CONNECT_TIMEOUT);
        // A prompt for a local model must not travel through HTTP_PROXY.
        if is_loopback(&base_url) {
            builder = builder.no_proxy();
        }
        let client = builder.build().context("cannot make an HTTP client")?;
        Ok(Self { base_url, client })
    }

    pub async fn list_models(&self) -> anyhow::Result<Vec<Model>> {
        let url = self.base_url.join("api/tags")?;
        let request = self.client.get(url).timeout(LIST_TIMEOUT);
        let list: ModelList = self.send(request).await?;
        Ok(list.models)
    }

    pub async fn generate(
        &self,
        model: &str,
        prompt: &str,
        system: Option<&str>,
    ) -> anyhow::Result<String> {
        let url = self.base_url.join("api/generate")?;
        let body = GenerateRequest {
            model,
            prompt,
            system,
            stream: false,
        };
        let request = self.client.post(url).json(&body).timeout(GENERATE_TIMEOUT);
        let reply: GenerateReply = self.send(request).await?;
        Ok(reply.response)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let base_url = &self.base_url;
        let sent = request.send().await.map_err(reqwest::Error::without_url);
        let response = sent.with_context(|| {
            format!(
                "no answer from Ollama at {base_url} (is `ollama serve` running, and is \
                 OLLAMA_HOST right?)"
            )
        })?;
        let status = response.status();
        let body = read_body(response).await?;

        if let Ok(ErrorReply { error }) = serde_json::from_slice(&body) {
            bail!("Ollama answered {status}: {error}");
        }
        ensure!(
            status.is_success(),
            "{base_url} answered {status}: {:.MAX_QUOTED_CHARS$}",
            String::from_utf8_lossy(&body).trim()
        );
        serde_json::from_slice(&body)
            .with_context(|| format!("the reply from {base_url} is not Ollama's"))
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

async fn read_body(mut response: Response) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.context("Ollama's reply broke off")? {
        body.extend_from_slice(&chunk);
        ensure!(
            body.len() <= MAX_REPLY_BYTES,
            "Ollama's reply is larger than {} MiB",
            MAX_REPLY_BYTES >> 20
        );
    }
    Ok(body)
}
