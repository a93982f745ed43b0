//! `[models]`.

use std::{collections::BTreeMap, sync::Arc};

use super::Resolver;
use crate::{
    config::{desired::Model, types},
    domain::names::Name,
    wire::{
        Api, {self},
    },
};

/// The model of a group that names none.
pub const DEFAULT: &str = "default";

pub type Models = BTreeMap<Name, Arc<Model>>;

impl Resolver<'_> {
    pub(super) fn models(&mut self) -> Models {
        self.config
            .models
            .iter()
            .filter_map(|(name, model)| Some((name.clone(), self.model(name, model)?.into())))
            .collect()
    }

    fn model(&mut self, name: &str, model: &types::Model) -> Option<Model> {
        let (vendor, window) = match model.api {
            Api::Anthropic => ("https://api.anthropic.com", 200_000),
            Api::Openai => ("https://api.openai.com/v1", 128_000),
            Api::Ollama => ("http://127.0.0.1:11434", 8192),
        };
        let named = model.model.clone().filter(|name| !name.trim().is_empty());
        if named.is_none() {
            self.problems
                .missing(&["models", name], "model", "\"NAME\"");
        }
        let key = model.key.as_ref().or(model.oauth_token.as_ref());
        if model.oauth_token.is_some() && (model.key.is_some() || model.api != Api::Anthropic) {
            self.problems
                .error(
                    &["models", name, "oauth_token"],
                    "an OAuth token stands in place of an \"anthropic\" `key`",
                )
                .fix("keep one of the two, with api = \"anthropic\"");
        } else if key.is_none() && model.url.is_none() && model.api != Api::Ollama {
            self.problems
                .warn(
                    &["models", name],
                    format!("{vendor} will refuse a call with no key"),
                )
                .fix("add `key = { env = \"NAME\" }`");
        }
        let context_tokens = model.context_tokens.unwrap_or(window);
        let max_output_tokens = model
            .max_output_tokens
            .unwrap_or((context_tokens / 4).min(8192));
        if max_output_tokens >= context_tokens {
            self.problems
                .error(
                    &["models", name, "max_output_tokens"],
                    "this leaves no room for a prompt",
                )
                .fix(format!(
                    "write less than the context window of {context_tokens}"
                ));
        }
        Some(Model {
            key: key.map(|source| self.secrets.read(source)),
            url: self.url(
                &["models", name, "url"],
                model.url.as_deref().unwrap_or(vendor),
            )?,
            shown: wire::Model {
                api: model.api,
                name: named?,
                context_tokens,
                max_output_tokens,
                tools: model.tools,
                images: model.images,
                web_search: model.web_search,
                oauth: model.oauth_token.is_some(),
            },
        })
    }
}
