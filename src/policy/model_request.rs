//! Which requests the model proxy lets through.

use serde_json::{Map, Value, json};

use crate::{
    domain::{json::Counts, text::clip},
    wire::{Api, Model},
};

const OPENAI_KEYS: &str = "model messages tools tool_choice parallel_tool_calls stream
    stream_options max_tokens max_completion_tokens temperature top_p stop seed frequency_penalty
    presence_penalty logit_bias logprobs top_logprobs response_format reasoning_effort verbosity
    user prompt_cache_key prompt_cache_retention";
const OLLAMA_KEYS: &str = "model messages tools stream format options think";

/// Keys that make the provider connect to other servers.
const OUTWARD_KEYS: [&str; 3] = ["mcp_servers", "container", "web_search_options"];

/// The starts of the types of tool that the caller runs. The provider runs all others.
const CLIENT_TOOLS: [&str; 6] = [
    "custom",
    "function",
    "bash_",
    "text_editor_",
    "computer_",
    "memory_",
];

/// Keys that hold the caller's own data, which the provider does not act on.
const DATA_KEYS: [&str; 6] = [
    "input",
    "arguments",
    "input_schema",
    "input_examples",
    "parameters",
    "schema",
];

/// The protocol that is spoken at `path`, if that is an inference endpoint of a server of this
/// kind.
pub fn protocol(api: Api, path: &str) -> Option<Api> {
    match (api, path) {
        (Api::Anthropic | Api::Ollama, "v1/messages" | "v1/messages/count_tokens") => {
            Some(Api::Anthropic)
        }
        (Api::Openai, "chat/completions") | (Api::Ollama, "api/chat") => Some(api),
        _ => None,
    }
}

/// What one group may ask of its model.
pub struct Rules<'a> {
    pub protocol: Api,
    pub model: &'a Model,
    /// The group has the whole web anyway, so the provider may reach it too.
    pub public_web: bool,
}

/// All that the proxy needs to know about a request that may pass.
#[derive(Debug, PartialEq)]
pub struct AdmittedRequest {
    /// A body to send in place of the caller's. Without one, the caller's bytes pass as they are.
    pub replacement: Option<Vec<u8>>,
    /// The most output that the request asks for.
    pub max_output_tokens: Option<u32>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the body is not a JSON object: {0}")]
    Malformed(String),
    /// The provider might read the other of the two values.
    #[error("the body repeats a key")]
    RepeatedKey,
    #[error("this group may use only the model `{0}`")]
    OtherModel(String),
    #[error("the key `{0}` is not allowed")]
    UnknownKey(String),
    #[error("{0} would make the provider reach the web, which needs `network = \"public\"`")]
    NeedsWeb(String),
    #[error("files stored at the provider are not this group's")]
    StoredFile,
}

impl Rules<'_> {
    /// Judges a request. This is the only place where its body is parsed. `counts` is that of
    /// `body`.
    pub fn admit(&self, body: &[u8], counts: &Counts) -> Result<AdmittedRequest, Refusal> {
        let request: Map<String, Value> =
            serde_json::from_slice(body).map_err(|error| Refusal::Malformed(error.to_string()))?;
        if counts.keys != count_keys(&request) {
            return Err(Refusal::RepeatedKey);
        }
        self.check_model(request.get("model").and_then(Value::as_str))?;
        for (key, value) in &request {
            self.check_top_level_key(key)?;
            self.inspect(key, value)?;
        }
        let caps = ["max_tokens", "max_completion_tokens"]
            .map(|key| request.get(key)?.as_u64()?.try_into().ok());
        Ok(AdmittedRequest {
            max_output_tokens: caps.into_iter().flatten().max(),
            replacement: self.with_usage_reported(request),
        })
    }

    fn check_model(&self, name: Option<&str>) -> Result<(), Refusal> {
        if name == Some(&self.model.name) {
            return Ok(());
        }
        Err(Refusal::OtherModel(self.model.name.clone()))
    }

    fn need_web(&self, what: &str) -> Result<(), Refusal> {
        if self.public_web {
            Ok(())
        } else {
            Err(Refusal::NeedsWeb(what.into()))
        }
    }

    fn check_top_level_key(&self, key: &str) -> Result<(), Refusal> {
        if OUTWARD_KEYS.contains(&key) {
            return self.need_web(&format!("`{key}`"));
        }
        let is_allowed = match self.protocol {
            // Its clients send new keys with each release, so there is no list.
            Api::Anthropic => {
                let is_plain = key
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
                is_plain && !key.contains("fallback")
            }
            Api::Openai | Api::OpenaiResponses => {
                OPENAI_KEYS.split_whitespace().any(|known| known == key)
            }
            Api::Ollama => OLLAMA_KEYS.split_whitespace().any(|known| known == key),
        };
        if is_allowed {
            Ok(())
        } else {
            Err(Refusal::UnknownKey(clip(key, 60)))
        }
    }

    /// Looks through `value`, which stands under the key `parent`.
    fn inspect(&self, parent: &str, value: &Value) -> Result<(), Refusal> {
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.inspect(parent, item)),
            Value::Object(fields) => fields
                .iter()
                .try_for_each(|(key, value)| self.inspect_field(parent, key, value)),
            Value::String(url) if parent.ends_with("_url") && !url.starts_with("data:") => {
                self.need_web("a URL")
            }
            _ => Ok(()),
        }
    }

    fn inspect_field(&self, parent: &str, key: &str, value: &Value) -> Result<(), Refusal> {
        // Some servers read keys in any case.
        let key = key.to_uppercase().to_lowercase();
        if parent == "format" || DATA_KEYS.contains(&key.as_str()) {
            return Ok(());
        }
        let text = value.as_str().unwrap_or_default();
        if parent == "tools" && key == "type" && !value.is_null() && !is_client_tool(text) {
            self.need_web("a server-side tool")?;
        }
        if key == "model" {
            self.check_model(Some(text))?;
        }
        if matches!(parent, "file" | "input_audio") && starts_with_scheme(text) {
            self.need_web("a URL")?;
        }
        if key == "file_id" {
            return Err(Refusal::StoredFile);
        }
        let holds_url = key == "url" && (parent == "source" || parent.ends_with("_url"));
        self.inspect(if holds_url { "source_url" } else { &key }, value)
    }

    /// A stream in OpenAI's protocol reports its usage only if the request asks for that. Returns a
    /// body that does, if this one does not.
    fn with_usage_reported(&self, mut request: Map<String, Value>) -> Option<Vec<u8>> {
        let streams = request.get("stream").is_some_and(|stream| *stream != false);
        let options = json!({"include_usage": true});
        if self.protocol != Api::Openai
            || !streams
            || request.get("stream_options") == Some(&options)
        {
            return None;
        }
        request.insert("stream_options".into(), options);
        Some(Value::from(request).to_string().into())
    }
}

fn is_client_tool(tool_type: &str) -> bool {
    CLIENT_TOOLS
        .iter()
        .any(|start| tool_type.starts_with(start))
}

fn starts_with_scheme(text: &str) -> bool {
    text.chars().take(16).collect::<String>().contains("://")
}

/// The keys of an object, and of all objects inside it.
fn count_keys(object: &Map<String, Value>) -> usize {
    object.len() + object.values().map(count_keys_in).sum::<usize>()
}

fn count_keys_in(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_keys_in).sum(),
        Value::Object(object) => count_keys(object),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::json::count_parts;

    fn passes(api: Api, public: bool, rest: &str) -> bool {
        let model = Model {
            api,
            name: "m".into(),
            ..Model::default()
        };
        let body = format!(r#"{{"model":"m",{rest}}}"#);
        let rules = Rules {
            protocol: api,
            model: &model,
            public_web: public,
        };
        rules
            .admit(body.as_bytes(), &count_parts(body.as_bytes()))
            .is_ok()
    }

    #[test]
    fn no_spelling_reaches_another_model() {
        for rest in [
            r#""model":"m""#,
            r#""Model":"big""#,
            r#""tools":[{"type":"advisor_1","model":"big"}]"#,
            r#""fallbacks":["big"]"#,
        ] {
            assert!(!passes(Api::Anthropic, true, rest), "{rest}");
        }
        assert!(!passes(Api::Openai, true, r#""models":["big"]"#));
        assert!(passes(
            Api::Anthropic,
            false,
            r#""messages":[{"content":[{"input":{"model":"a:\"b\\","image_url":"http://x"}}]}]"#
        ));
    }

    #[test]
    fn a_provider_reaches_the_web_only_for_a_public_group() {
        for (api, rest) in [
            (
                Api::Anthropic,
                r#""tools":[{"type":"web_search_20250305"}]"#,
            ),
            (Api::Anthropic, r#""mcp_servers":[]"#),
            (
                Api::Anthropic,
                r#""messages":[{"content":[{"content":[{"source":{"type":"url","url":"http://x"}}]}]}]"#,
            ),
            (
                Api::Openai,
                r#""messages":[{"content":[{"Image_URL":{"url":"http://x"}}]}]"#,
            ),
            (
                Api::Openai,
                r#""messages":[{"content":[{"image_url":"http://x"}]}]"#,
            ),
            (
                Api::Openai,
                r#""messages":[{"content":[{"file":{"file_data":"https://x"}}]}]"#,
            ),
            (Api::Openai, r#""web_search_options":{}"#),
        ] {
            assert!(
                !passes(api, false, rest) && passes(api, true, rest),
                "{rest}"
            );
        }
        assert!(passes(
            Api::Openai,
            false,
            r#""messages":[{"content":[{"image_url":{"url":"data:image/png;base64,AA"}}]}]"#
        ));
    }
}
