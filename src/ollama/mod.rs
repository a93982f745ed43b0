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

use self::api::{Api, Model};

const NO_MODELS: &str = "Ollama has no models; fetch one with `ollama pull NAME`";

const BYTES_PER_GIGABYTE: f64 = 1e9;

/// Serves until stdin closes.
pub async fn run() -> anyhow::Result<()> {
    let server = Server {
        api: host::parse(&variable_or_empty("OLLAMA_HOST")).and_then(Api::new),
        default_model: variable_or_empty("DEFAULT_MODEL"),
    };
    let service = server.serve(stdio()).await?;
    service.waiting().await?;
    Ok(())
}

fn variable_or_empty(name: &str) -> String {
    let value = std::env::var_os(name).unwrap_or_default();
    value.to_string_lossy().into_owned()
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
        Parameters(arguments): Parameters<Generate>,
        cancellation: CancellationToken,
    ) -> Result<String, String> {
        run_tool(cancellation, self.generate(arguments)).await
    }

    /// List the models that Ollama has installed.
    #[tool(annotations(read_only_hint = true))]
    async fn ollama_list_models(&self, cancellation: CancellationToken) -> Result<String, String> {
        run_tool(cancellation, self.list_models()).await
    }
}

#[tool_handler(name = "nonnaclaw-ollama")]
impl ServerHandler for Server {}

impl Server {
    fn api(&self) -> anyhow::Result<&Api> {
        self.api.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    async fn generate(&self, arguments: Generate) -> anyhow::Result<String> {
        // Ollama takes an empty prompt as a request to load the model, and reports success.
        ensure!(!arguments.prompt.is_empty(), "the prompt is empty");
        let model = self.choose_model(arguments.model.as_deref()).await?;
        self.api()?
            .generate(&model, &arguments.prompt, arguments.system.as_deref())
            .await
    }

    /// The requested model, or else the default one, or else the only one that is installed.
    async fn choose_model(&self, requested: Option<&str>) -> anyhow::Result<String> {
        for name in [requested.unwrap_or_default(), &self.default_model] {
            let name = name.trim();
            if !name.is_empty() {
                return Ok(name.into());
            }
        }
        let models = self.api()?.list_models().await?;
        let names: Vec<_> = models.into_iter().map(|model| model.name).collect();
        match names.as_slice() {
            [] => bail!(NO_MODELS),
            [name] => Ok(name.clone()),
            _ => bail!(
                "give `model` or set DEFAULT_MODEL, to one of: {}",
                names.join(", ")
            ),
        }
    }

    async fn list_models(&self) -> anyhow::Result<String> {
        let models = self.api()?.list_models().await?;
        if models.is_empty() {
            return Ok(NO_MODELS.into());
        }
        let lines: Vec<_> = models.iter().map(describe_model).collect();
        Ok(lines.join("\n"))
    }
}

fn describe_model(model: &Model) -> String {
    let gigabytes = model.size_in_bytes as f64 / BYTES_PER_GIGABYTE;
    format!("{} ({gigabytes:.1} GB)", model.name)
}

/// Cancelling drops the connection, which is what makes Ollama stop working.
async fn run_tool(
    cancellation: CancellationToken,
    work: impl Future<Output = anyhow::Result<String>>,
) -> Result<String, String> {
    match cancellation.run_until_cancelled(work).await {
        Some(result) => result.map_err(|error| format!("{error:#}")),
        None => Err("the call was cancelled".into()),
    }
}
