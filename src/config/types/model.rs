//! The keys of `[models]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::scalar::{SecretRef, Span};
use crate::{
    domain::names::Name,
    wire::{Api, Effort},
};

/// A language model. Its address and key stay on the host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// The protocol. "openai" is Chat Completions, for any compatible server. At OpenAI's own
    /// address it means "openai-responses".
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
    /// Default: the catalogue's, up to 272,000 or the size above which the vendor charges more.
    /// Else 200,000 for "anthropic", 128,000 for "openai", 8,192 for "ollama".
    #[schemars(range(min = 1024))]
    pub context_tokens: Option<u32>,
    /// The longest single answer, with its reasoning. Default: the catalogue's, and at most half
    /// of the context window. Else the server's.
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u32>,
    /// Offer tools. A model that refuses them still chats, and the user is told.
    pub tools: bool,
    /// Show attached images. A model that refuses them gets only their paths.
    pub images: bool,
    /// Offer the provider's own search tool to groups whose `network` is "public".
    pub web_search: bool,
    /// Other models, which are asked in this order while this one is unavailable. Their own
    /// fallbacks are not asked.
    pub fallback: Vec<Name>,
    /// How hard the model thinks. "anthropic" has no "none" or "minimal", and "ollama" no
    /// "minimal" or "xhigh". Default: the server's choice.
    pub effort: Option<Effort>,
    /// What its tokens cost. Default: the catalogue's price, or unknown.
    pub price: Option<Price>,
    /// More keys, which the host merges into each request. Those that nonnaclaw sets itself, such
    /// as `model` and `tools`, are refused.
    pub extra: Map<String, Value>,
    /// How long the server may send nothing before the request counts as failed.
    /// Default: "2m", or "5m" for "ollama".
    pub silence_timeout: Option<Span>,
}

/// Dollars a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For tokens that the model reads.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// For those that it reads from the provider's cache. Default: `input`.
    #[schemars(range(min = 0))]
    pub cached: Option<f64>,
    /// For those that the provider writes to its cache. Default: `input`, or 1.25 times that for
    /// "anthropic".
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    /// For tokens that the model writes, its reasoning included.
    #[schemars(range(min = 0))]
    pub output: f64,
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
            fallback: Vec::new(),
            effort: None,
            price: None,
            extra: Map::new(),
            silence_timeout: None,
        }
    }
}
