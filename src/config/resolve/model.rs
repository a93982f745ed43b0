//! Resolves `[models]`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    secrets::SecretReader,
    values::{is_blank, parse_url},
};
use crate::{
    config::{
        desired::Model,
        problem::Problems,
        types::{self, Config},
    },
    domain::{money::Price, names::Name},
    wire::{self, Api},
};

/// The model of a group that names none.
pub const DEFAULT_MODEL: &str = "default";

pub type Models = BTreeMap<Name, Arc<Model>>;

pub fn resolve_all(config: &Config, secrets: &mut SecretReader, problems: &mut Problems) -> Models {
    let mut models = Models::new();
    for (name, keys) in &config.models {
        if let Some(model) = resolve(name, keys, secrets, problems) {
            models.insert(name.clone(), Arc::new(model));
        }
    }
    let mut with_fallbacks = models.clone();
    for (name, model) in &mut with_fallbacks {
        let names = &config.models[name].fallback;
        let fallbacks = names.iter().filter_map(|name| models.get(name));
        Arc::make_mut(model).fallbacks = fallbacks.cloned().collect();
    }
    with_fallbacks
}

fn resolve(
    name: &str,
    keys: &types::Model,
    secrets: &mut SecretReader,
    problems: &mut Problems,
) -> Option<Model> {
    let name_at_server = keys.model.clone().filter(|model| !is_blank(model));
    if name_at_server.is_none() {
        problems.missing_key(&["models", name], "model", "\"NAME\"");
    }
    check_credentials(name, keys, problems);

    let context_tokens = keys
        .context_tokens
        .unwrap_or(default_context_tokens(keys.api));
    let max_output_tokens = keys.max_output_tokens;
    if max_output_tokens >= Some(context_tokens) {
        let key = ["models", name, "max_output_tokens"];
        let fix = format!("write less than the context window of {context_tokens}");
        problems
            .error(&key, "this leaves no room for a prompt")
            .fix(fix);
    }

    let credential = keys.key.as_ref().or(keys.oauth_token.as_ref());
    let url = keys.url.as_deref().unwrap_or(default_url(keys.api));
    Some(Model {
        key: credential.map(|reference| secrets.read(reference)),
        url: parse_url(&["models", name, "url"], url, problems)?,
        fallbacks: Vec::new(),
        price: keys.price.map(|price| Price {
            input: price.input,
            cached: price.cached.unwrap_or(price.input),
            cache_write: price.cache_write.unwrap_or(price.input),
            output: price.output,
        }),
        extra: keys.extra.clone(),
        silence_timeout: keys
            .silence_timeout
            .map_or(default_silence_timeout(keys.api), |span| span.0),
        for_sandbox: wire::Model {
            id: name.into(),
            effort: keys.effort,
            api: keys.api,
            name: name_at_server?,
            context_tokens,
            max_output_tokens,
            tools: keys.tools,
            images: keys.images,
            web_search: keys.web_search,
            oauth: keys.oauth_token.is_some(),
        },
    })
}

fn check_credentials(name: &str, keys: &types::Model, problems: &mut Problems) {
    let has_key = keys.key.is_some();
    let has_oauth_token = keys.oauth_token.is_some();
    if has_oauth_token && (has_key || keys.api != Api::Anthropic) {
        let message = "an OAuth token stands in place of an \"anthropic\" `key`";
        problems
            .error(&["models", name, "oauth_token"], message)
            .fix("keep one of the two, with api = \"anthropic\"");
    }
    let calls_vendor = keys.url.is_none() && keys.api != Api::Ollama;
    if calls_vendor && !has_key && !has_oauth_token {
        let message = format!("{} will refuse a call with no key", default_url(keys.api));
        problems
            .warn(&["models", name], message)
            .fix("add `key = { env = \"NAME\" }`");
    }
}

fn default_url(api: Api) -> &'static str {
    match api {
        Api::Anthropic => "https://api.anthropic.com",
        Api::Openai | Api::OpenaiResponses => "https://api.openai.com/v1",
        Api::Ollama => "http://127.0.0.1:11434",
    }
}

fn default_context_tokens(api: Api) -> u32 {
    match api {
        Api::Anthropic => 200_000,
        Api::Openai | Api::OpenaiResponses => 128_000,
        Api::Ollama => 8192,
    }
}

/// A local server says nothing while it loads its model and reads the prompt.
fn default_silence_timeout(api: Api) -> Duration {
    Duration::from_mins(if api == Api::Ollama { 5 } else { 2 })
}
