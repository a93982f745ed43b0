//! What a sandbox may know of a model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

/// A model, less its address and key: requests go to `/models/{id}` on the socket.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// Its name under `[models]` in the config.
    pub id: String,
    pub api: Api,
    /// Its name at its server.
    pub name: String,
    pub context_tokens: u32,
    /// Absent if neither the config nor the catalogue has one. The server's own limit then holds.
    pub max_output_tokens: Option<u32>,
    pub effort: Option<Effort>,
    /// Whether to offer tools and images. The engine also learns this from the model's refusals.
    pub tools: bool,
    pub images: bool,
    /// The most images in a request, if the server is known to take only a few.
    pub max_images: Option<usize>,
    /// Whether the proxy lets the provider's own search tool through.
    pub web_search: bool,
    /// The host signs requests with an OAuth token rather than an API key.
    pub oauth: bool,
}

/// How the names of Mistral's own hosted models start.
const MISTRAL_NAMES: [&str; 7] = [
    "mistral-",
    "magistral-",
    "ministral-",
    "codestral-",
    "devstral-",
    "pixtral-",
    "open-mistral-",
];

impl Model {
    /// On Chat Completions, a stream reports its tokens only if `stream_options` asks for that.
    /// Mistral reports them unasked, and has been known to refuse the key.
    pub fn needs_stream_options(&self) -> bool {
        // A local copy has a tag or a file's extension in its name.
        let is_hosted = !self.name.contains([':', '.']);
        !(is_hosted
            && MISTRAL_NAMES
                .iter()
                .any(|start| self.name.starts_with(start)))
    }

    /// The part of the context that is kept free for an answer.
    pub fn reserved_output_tokens(&self) -> u32 {
        let quarter = self.context_tokens / 4;
        self.max_output_tokens.unwrap_or(quarter).min(quarter)
    }
}

/// The protocol that a model's server speaks.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Api {
    #[default]
    Anthropic,
    Openai,
    OpenaiResponses,
    Ollama,
}

/// How hard a model thinks before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}
