//! Which requests the model proxy lets through.

mod refusal;
mod responses;

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use self::refusal::MAX_QUOTED_BYTES;
pub use self::refusal::Refusal;
use crate::{
    domain::{json::Counts, text::clip},
    wire::{Api, Model, json::repair},
};

const OPENAI_KEYS: &str = "model messages tools tool_choice parallel_tool_calls stream
    stream_options max_tokens max_completion_tokens temperature top_p stop seed frequency_penalty
    presence_penalty logit_bias logprobs top_logprobs response_format reasoning_effort verbosity
    user prompt_cache_key prompt_cache_retention";
const OLLAMA_KEYS: &str = "model messages tools stream format options think truncate shift";

/// Keys that make the provider connect to other servers.
const OUTWARD_KEYS: [&str; 3] = ["mcp_servers", "container", "web_search_options"];

/// Keys that name something that the provider has stored.
const STORED_KEYS: [&str; 3] = ["file_id", "video_id", "buffer_id"];

/// How an image starts: as a URL, or as the base64 of a PNG, a JPEG, a GIF or a WebP.
const IMAGE_STARTS: [&str; 5] = ["data:image/", "iVBORw", "/9j/", "R0lGOD", "UklGR"];

/// The size of a text that has about as many tokens as an image.
const IMAGE_AS_TEXT_BYTES: usize = 20_000;

/// A text counts as a URL if it has `://` within this many characters of its start.
const MAX_SCHEME_CHARS: usize = 16;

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
        (Api::Openai, "chat/completions")
        | (Api::OpenaiResponses, "responses")
        | (Api::Ollama, "api/chat") => Some(api),
        _ => None,
    }
}

/// What one group may ask of its model.
pub struct Rules<'a> {
    pub protocol: Api,
    pub model: &'a Model,
    /// The group has the whole web anyway, so the provider may reach it too.
    pub public_web: bool,
    /// The owner's own keys. They are merged into a request after it has been judged.
    pub extra: &'a Map<String, Value>,
}

/// All that the proxy needs to know about a request that may pass.
#[derive(Debug, PartialEq)]
pub struct AdmittedRequest {
    /// A body to send in place of the caller's. Without one, the caller's bytes pass as they are.
    pub replacement: Option<Vec<u8>>,
    /// The most output that the request asks for.
    pub max_output_tokens: Option<u32>,
    pub streams: bool,
    /// The size of the request, with each image counted as a text of about as many tokens.
    pub text_bytes: usize,
}

impl Rules<'_> {
    /// Judges a request. This is the only place where its body is parsed. `counts` is that of
    /// `body`.
    pub fn admit(&self, body: &[u8], counts: &Counts) -> Result<AdmittedRequest, Refusal> {
        let json = repair(body);
        let mut request: Map<String, Value> =
            serde_json::from_str(&json).map_err(|error| Refusal::Malformed(error.to_string()))?;
        if counts.keys != count_keys(&request) {
            return Err(Refusal::RepeatedKey);
        }
        self.check_model(request.get("model").and_then(Value::as_str))?;
        for (key, value) in &request {
            self.check_top_level_key(key)?;
            self.inspect(key, value)?;
        }
        if self.protocol == Api::OpenaiResponses {
            responses::check(&request)?;
        }

        let streams = match request.get("stream") {
            None | Some(Value::Null) => self.protocol == Api::Ollama,
            Some(stream) => *stream != false,
        };
        let mut is_changed = !self.extra.is_empty() || matches!(json, Cow::Owned(_));
        merge(&mut request, self.extra);
        if let Some((key, value)) = self.required_field(streams) {
            is_changed |= request.get(key) != Some(&value);
            request.insert(key.into(), value);
        }
        let caps = ["max_tokens", "max_completion_tokens", "max_output_tokens"]
            .map(|key| request.get(key)?.as_u64()?.try_into().ok());
        Ok(AdmittedRequest {
            max_output_tokens: caps.into_iter().flatten().max(),
            streams,
            text_bytes: body
                .len()
                .saturating_sub(request.values().map(excess_of_images).sum()),
            replacement: is_changed.then(|| Value::from(request).to_string().into()),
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
            Api::Openai => OPENAI_KEYS.split_whitespace().any(|known| known == key),
            Api::OpenaiResponses => responses::KEYS.split_whitespace().any(|known| known == key),
            Api::Ollama => OLLAMA_KEYS.split_whitespace().any(|known| known == key),
        };
        if is_allowed {
            Ok(())
        } else {
            Err(Refusal::UnknownKey(clip(key, MAX_QUOTED_BYTES)))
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
        let holds_data = matches!(parent, "file" | "input_audio") || key == "file_data";
        if holds_data && starts_with_scheme(text) {
            self.need_web("a URL")?;
        }
        if STORED_KEYS.contains(&key.as_str()) {
            return Err(Refusal::StoredFile);
        }
        let holds_url = key == "url" && (parent == "source" || parent.ends_with("_url"));
        self.inspect(if holds_url { "source_url" } else { &key }, value)
    }

    /// What a request must say, whatever the caller wrote.
    fn required_field(&self, streams: bool) -> Option<(&'static str, Value)> {
        match self.protocol {
            // Such a stream reports its usage only if the request asks for that.
            Api::Openai if streams && self.model.needs_stream_options() => {
                Some(("stream_options", json!({"include_usage": true})))
            }
            // By default the provider would keep the conversation.
            Api::OpenaiResponses => Some(("store", false.into())),
            _ => None,
        }
    }
}

/// Tables are merged key by key. Any other value replaces what was there.
pub fn merge(request: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match (request.get_mut(key), value) {
            (Some(Value::Object(table)), Value::Object(more)) => merge(table, more),
            _ => {
                request.insert(key.clone(), value.clone());
            }
        }
    }
}

fn is_client_tool(tool_type: &str) -> bool {
    CLIENT_TOOLS
        .iter()
        .any(|start| tool_type.starts_with(start))
}

fn starts_with_scheme(text: &str) -> bool {
    let start: String = text.chars().take(MAX_SCHEME_CHARS).collect();
    start.contains("://")
}

/// By how many bytes the images in `value` are larger than [`IMAGE_AS_TEXT_BYTES`] each.
fn excess_of_images(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(excess_of_images).sum(),
        Value::Object(fields) => fields.values().map(excess_of_images).sum(),
        Value::String(text) if is_image(text) => text.len().saturating_sub(IMAGE_AS_TEXT_BYTES),
        _ => 0,
    }
}

fn is_image(text: &str) -> bool {
    IMAGE_STARTS.iter().any(|start| text.starts_with(start)) && !text.contains(' ')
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
            extra: &Map::new(),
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
    fn responses_reach_nothing_that_is_stored_even_for_a_public_group() {
        for rest in [
            r#""store":true"#,
            r#""previous_response_id":"resp_1""#,
            r#""conversation":"conv_1""#,
            r#""background":true"#,
            r#""prompt":{"id":"pmpt_1"}"#,
            r#""reasoning":{"mode":"pro"}"#,
            r#""tools":[{"type":"file_search","vector_store_ids":["vs_1"]}]"#,
            r#""tools":[{"type":"mcp","connector_id":"mail"}]"#,
            r#""tools":[{"type":"function","Type":"file_search"}]"#,
            r#""tool_choice":{"type":"file_search"}"#,
            r#""input":[{"id":"msg_1"}]"#,
            r#""input":[{"type":"item_reference","id":"msg_1"}]"#,
            r#""input":[{"type":"reasoning","id":"rs_1","summary":[]}]"#,
            r#""input":[{"type":"additional_tools","tools":[]}]"#,
            r#""input":[{"role":"user","content":[{"file_id":"file_1"}]}]"#,
        ] {
            assert!(!passes(Api::OpenaiResponses, true, rest), "{rest}");
        }
        let own = r#""input":[{"role":"user","content":"hi"},{"type":"reasoning","encrypted_content":"x"}]"#;
        assert!(passes(Api::OpenaiResponses, false, own));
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
            (Api::OpenaiResponses, r#""tools":[{"type":"web_search"}]"#),
            (
                Api::OpenaiResponses,
                r#""input":[{"role":"user","content":[{"image_url":"http://x"}]}]"#,
            ),
            (
                Api::OpenaiResponses,
                r#""input":[{"type":"function_call_output","output":[{"file_url":"http://x"}]}]"#,
            ),
            (
                Api::OpenaiResponses,
                r#""input":[{"role":"user","content":[{"file_data":"https://x"}]}]"#,
            ),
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
