//! A stand-alone MCP server for Ollama. It imports nothing of ours.

mod api;
mod host;

use anyhow::{anyhow, bail, ensure};
use rmcp::{
    ServerHandler, ServiceExt, handler::server::wrapper::Parameters, tool, tool_handler,
    tool_router, transport::stdio,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use self::api::Api;

/// Serves until stdin closes.
pub async fn run() -> anyhow::Result<()> {
    let variable = |name| {
        std::env::var_os(name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let api = host::parse(&variable("OLLAMA_HOST")).and_then(Api::new);
    Server {
        api,
        default_model: variable("DEFAULT_MODEL"),
    }
    .serve(stdio())
    .await?
    .waiting()
    .await?;
    Ok(())
}

struct Server {
    /// A bad setting fails each call and not the start, since clients show results and hide stderr.
    api: anyhow::Result<Api>,
    default_model: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Generate {
    /// The text for the model to answer.
    prompt: String,
    /// A name from ollama_list_models. Leave it out for the default model.
    model: Option<String>,
    /// A system prompt, in place of the model's own.
    system: Option<String>,
}

#[tool_router]
impl Server {
    /// Ask a local Ollama model, and return its answer.
    #[tool(annotations(read_only_hint = true))]
    async fn ollama_generate(
        &self,
        Parameters(ask): Parameters<Generate>,
        cancelled: CancellationToken,
    ) -> Result<String, String> {
        finish(cancelled, self.generate(ask)).await
    }

    /// List the models that Ollama has installed.
    #[tool(annotations(read_only_hint = true))]
    async fn ollama_list_models(&self, cancelled: CancellationToken) -> Result<String, String> {
        finish(cancelled, self.list()).await
    }
}

#[tool_handler(name = "nonnaclaw-ollama")]
impl ServerHandler for Server {}

impl Server {
    fn api(&self) -> anyhow::Result<&Api> {
        self.api.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    async fn generate(&self, ask: Generate) -> anyhow::Result<String> {
        // Ollama takes an empty prompt as a request to load the model, and reports success.
        ensure!(!ask.prompt.is_empty(), "the prompt is empty");
        let named = [
            ask.model.as_deref().unwrap_or_default(),
            &self.default_model,
        ];
        let model = match named
            .into_iter()
            .map(str::trim)
            .find(|name| !name.is_empty())
        {
            Some(name) => name.to_owned(),
            None => self.only_model().await?,
        };
        self.api()?
            .generate(&model, &ask.prompt, ask.system.as_deref())
            .await
    }

    async fn only_model(&self) -> anyhow::Result<String> {
        let names: Vec<_> = self
            .api()?
            .models()
            .await?
            .into_iter()
            .map(|model| model.name)
            .collect();
        match names.as_slice() {
            [] => bail!(NO_MODELS),
            [name] => Ok(name.clone()),
            _ => bail!(
                "give `model` or set DEFAULT_MODEL, to one of: {}",
                names.join(", ")
            ),
        }
    }

    async fn list(&self) -> anyhow::Result<String> {
        let models = self.api()?.models().await?;
        let lines: Vec<_> = models
            .iter()
            .map(|m| format!("{} ({:.1} GB)", m.name, m.size as f64 / 1e9))
            .collect();
        Ok(if lines.is_empty() {
            NO_MODELS.into()
        } else {
            lines.join("\n")
        })
    }
}

const NO_MODELS: &str = "Ollama has no models; fetch one with `ollama pull NAME`";

/// Cancelling drops the connection, which is what makes Ollama stop working.
async fn finish(
    cancelled: CancellationToken,
    work: impl Future<Output = anyhow::Result<String>>,
) -> Result<String, String> {
    cancelled
        .run_until_cancelled(work)
        .await
        .ok_or("the call was cancelled")?
        .map_err(|error| format!("{error:#}"))
}
