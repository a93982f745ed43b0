//! The two calls that we make to Ollama.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::{Client, RequestBuilder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::{Host, Url};

const CONNECT: Duration = Duration::from_secs(10);
const LIST: Duration = Duration::from_secs(30);
/// A large model on a CPU takes minutes. A client that wants less cancels the call.
const GENERATE: Duration = Duration::from_secs(900);
const MAX_REPLY: usize = 8 << 20;

pub struct Api {
    base: Url,
    client: Client,
}

#[derive(Deserialize)]
pub struct Model {
    pub name: String,
    /// In bytes.
    #[serde(default)]
    pub size: u64,
}

impl Api {
    pub fn new(base: Url) -> anyhow::Result<Self> {
        let local = match base.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let builder = Client::builder().connect_timeout(CONNECT);
        // A prompt for a local model must not travel through HTTP_PROXY.
        let builder = if local { builder.no_proxy() } else { builder };
        Ok(Self {
            base,
            client: builder.build().context("cannot make an HTTP client")?,
        })
    }

    pub async fn models(&self) -> anyhow::Result<Vec<Model>> {
        #[derive(Deserialize)]
        struct Tags {
            models: Vec<Model>,
        }
        let request = self.client.get(self.base.join("api/tags")?).timeout(LIST);
        Ok(self.send::<Tags>(request).await?.models)
    }

    pub async fn generate(
        &self,
        model: &str,
        prompt: &str,
        system: Option<&str>,
    ) -> anyhow::Result<String> {
        #[derive(Serialize)]
        struct Ask<'a> {
            model: &'a str,
            prompt: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            system: Option<&'a str>,
            stream: bool,
        }
        #[derive(Deserialize)]
        struct Answer {
            response: String,
        }
        let ask = Ask {
            model,
            prompt,
            system,
            stream: false,
        };
        let request = self
            .client
            .post(self.base.join("api/generate")?)
            .json(&ask)
            .timeout(GENERATE);
        Ok(self.send::<Answer>(request).await?.response)
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        #[derive(Deserialize)]
        struct Failure {
            error: String,
        }
        let base = &self.base;
        let mut response = request.send().await.map_err(reqwest::Error::without_url).with_context(|| {
            format!("no answer from Ollama at {base} (is `ollama serve` running, and is OLLAMA_HOST right?)")
        })?;
        let status = response.status();
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.context("Ollama's reply broke off")? {
            body.extend(chunk);
            ensure!(
                body.len() <= MAX_REPLY,
                "Ollama's reply is larger than {} MiB",
                MAX_REPLY >> 20
            );
        }
        if let Ok(Failure { error }) = serde_json::from_slice(&body) {
            bail!("Ollama answered {status}: {error}");
        }
        ensure!(
            status.is_success(),
            "{base} answered {status}: {:.500}",
            String::from_utf8_lossy(&body).trim()
        );
        serde_json::from_slice(&body)
            .with_context(|| format!("the reply from {base} is not Ollama's"))
    }
}
