//! The keys of `[models]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalar::SecretRef;
use crate::wire::Api;

/// A language model. Its address and key stay on the host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// The protocol: "anthropic", "openai" (any compatible server) or "ollama".
    pub api: Api,
    /// The server, as the vendor's SDK takes it, so with /v1 for "openai". Default: the vendor's,
    /// or http://127.0.0.1:11434 for "ollama".
    pub url: Option<String>,
    /// The model's name at that server. Required.
    pub model: Option<String>,
    /// The API key.
    pub key: Option<SecretRef>,
    /// A Claude OAuth token in place of `key`, for `engine = "claude-code"`.
    pub oauth_token: Option<SecretRef>,
    /// The context window. The conversation is compacted before it outgrows this.
    /// Default: 200,000 for "anthropic", 128,000 for "openai", 8,192 for "ollama".
    #[schemars(range(min = 1024))]
    pub context_tokens: Option<u32>,
    /// The longest single answer. Default: 8,192, and at most a quarter of the context window.
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u32>,
    /// Offer tools. A model that refuses them still chats, and the user is told.
    pub tools: bool,
    /// Show attached images. A model that refuses them gets only their paths.
    pub images: bool,
    /// Offer the provider's own search tool to groups whose `network` is "public".
    pub web_search: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            api: Api::default(),
            url: None,
            model: None,
            key: None,
            oauth_token: None,
            context_tokens: None,
            max_output_tokens: None,
            tools: true,
            images: true,
            web_search: true,
        }
    }
}
