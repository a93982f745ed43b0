//! Which requests the model proxy lets through, and what they cost.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::wire::{Api, Model};

const OPENAI_KEYS: &str = "model messages tools tool_choice parallel_tool_calls stream stream_options max_tokens
    max_completion_tokens temperature top_p stop seed frequency_penalty presence_penalty logit_bias logprobs top_logprobs
    response_format reasoning_effort verbosity user prompt_cache_key prompt_cache_retention";
const OLLAMA_KEYS: &str = "model messages tools stream format options think";

/// Keys that make the provider reach out.
const OUTWARD_KEYS: [&str; 3] = ["mcp_servers", "container", "web_search_options"];

/// Types of tool that the caller runs. The provider runs all others.
const CLIENT_TOOLS: [&str; 6] = [
    "custom",
    "function",
    "bash_",
    "text_editor_",
    "computer_",
    "memory_",
];

/// The protocol spoken at `path`, if that is an inference endpoint of a server of this kind.
pub fn protocol(api: Api, path: &str) -> Option<Api> {
    match (api, path) {
        (Api::Anthropic | Api::Ollama, "v1/messages" | "v1/messages/count_tokens") => {
            Some(Api::Anthropic)
        }
        (Api::Openai, "chat/completions") | (Api::Ollama, "api/chat") => Some(api),
        _ => None,
    }
}

/// Judges a request. It passes as it is, unless a body comes back to send in its place.
/// `public` is whether the group has the whole web anyway.
pub fn judge(
    protocol: Api,
    model: &Model,
    public: bool,
    body: &[u8],
) -> Result<Option<Vec<u8>>, String> {
    let mut request: Map<String, Value> = serde_json::from_slice(body)
        .map_err(|error| format!("the body is not a JSON object: {error}"))?;
    // The provider might read the other of two values.
    if crate::domain::json::census(body).keys
        != request.len() + request.values().map(count_keys).sum::<usize>()
    {
        return Err("the body repeats a key".into());
    }
    if request.get("model").and_then(Value::as_str) != Some(&model.name) {
        return Err(format!(
            "this group may use only the model `{}`",
            model.name
        ));
    }
    for (key, value) in &request {
        let known = match protocol {
            // Its clients send new keys with each release.
            Api::Anthropic => {
                key.bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
                    && !key.contains("fallback")
            }
            Api::Openai => OPENAI_KEYS.split_whitespace().any(|known| known == key),
            Api::Ollama => OLLAMA_KEYS.split_whitespace().any(|known| known == key),
        };
        match OUTWARD_KEYS.contains(&key.as_str()) {
            true if !public => return Err(needs_web(&format!("`{key}`"))),
            false if !known => {
                return Err(format!(
                    "the key `{}` is not allowed",
                    crate::domain::text::clip(key, 60)
                ));
            }
            _ => inspect(key, value, model, public)?,
        }
    }
    let streams = request.get("stream").is_some_and(|stream| *stream != false);
    if protocol == Api::Openai
        && streams
        && request.get("stream_options") != Some(&json!({"include_usage": true}))
    {
        request.insert("stream_options".into(), json!({"include_usage": true}));
        return Ok(Some(Value::from(request).to_string().into()));
    }
    Ok(None)
}

fn needs_web(what: &str) -> String {
    format!("{what} would make the provider reach the web, which needs `network = \"public\"`")
}

/// Looks through `value`, which stands under `parent`. Some servers read keys in any case.
fn inspect(parent: &str, value: &Value, model: &Model, public: bool) -> Result<(), String> {
    match value {
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| inspect(parent, item, model, public)),
        Value::String(url) if !public && parent.ends_with("_url") && !url.starts_with("data:") => {
            Err(needs_web("a URL"))
        }
        Value::Object(fields) => fields.iter().try_for_each(|(key, inner)| {
            let (lower, text) = (
                key.to_uppercase().to_lowercase(),
                inner.as_str().unwrap_or_default(),
            );
            match (parent, lower.as_str()) {
                // These hold the caller's own data, which the provider does not act on.
                (
                    _,
                    "input" | "arguments" | "input_schema" | "input_examples" | "parameters"
                    | "schema",
                )
                | ("format", _) => Ok(()),
                ("tools", "type")
                    if !public
                        && !inner.is_null()
                        && !CLIENT_TOOLS.iter().any(|kind| text.starts_with(kind)) =>
                {
                    Err(needs_web("a server-side tool"))
                }
                (_, "model") if text != model.name => Err(format!(
                    "this group may use only the model `{}`",
                    model.name
                )),
                ("file" | "input_audio", _)
                    if !public && text.chars().take(16).collect::<String>().contains("://") =>
                {
                    Err(needs_web("a URL"))
                }
                (_, "file_id") => Err("files stored at the provider are not this group's".into()),
                (_, "url") if parent == "source" || parent.ends_with("_url") => {
                    inspect("source_url", inner, model, public)
                }
                _ => inspect(&lower, inner, model, public),
            }
        }),
        _ => Ok(()),
    }
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_keys).sum(),
        Value::Object(fields) => fields.len() + fields.values().map(count_keys).sum::<usize>(),
        _ => 0,
    }
}

/// The most output that a request asks for.
pub fn output_cap(body: &[u8]) -> Option<u32> {
    #[derive(Deserialize)]
    struct Caps {
        max_tokens: Option<u32>,
        max_completion_tokens: Option<u32>,
    }
    serde_json::from_slice::<Caps>(body)
        .ok()
        .and_then(|caps| caps.max_tokens.max(caps.max_completion_tokens))
}

/// Where the three protocols report usage, in a whole response or in one event of a stream.
#[derive(Deserialize)]
struct Report {
    usage: Option<Value>,
    message: Option<Box<Report>>,
    prompt_eval_count: Option<Value>,
    eval_count: Option<Value>,
}

const INPUT_KEYS: [&str; 4] = [
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "prompt_tokens",
];
const OUTPUT_KEYS: [&str; 2] = ["output_tokens", "completion_tokens"];

/// A response that is not a stream of events is kept up to this size, to be read when it is whole.
const MAX_WHOLE: usize = 8 << 20;

/// Reads usage from a response. Streams repeat running totals, so the highest of each counts.
#[derive(Default)]
pub struct Meter {
    /// The last event of a stream has passed, after which a client may well hang up.
    pub finished: bool,
    counts: [Option<u32>; 6],
    events: u32,
    bytes: usize,
    whole: Vec<u8>,
}

impl Meter {
    /// Takes whole lines.
    pub fn read(&mut self, lines: &[u8]) {
        self.bytes += lines.len();
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let json = line.strip_prefix(b"data:").unwrap_or(line);
            self.finished |=
                json.trim_ascii() == b"[DONE]" || line.starts_with(b"event: message_stop");
            if self.whole.is_empty()
                && json.trim_ascii().starts_with(b"{")
                && json.trim_ascii().ends_with(b"}")
            {
                self.events = self.events.saturating_add(1);
                self.note(json);
            } else if (line.starts_with(b"{") || !self.whole.is_empty())
                && self.whole.len() < MAX_WHOLE
            {
                self.whole.extend(line);
            }
        }
    }

    fn note(&mut self, json: &[u8]) {
        let Ok(report) = serde_json::from_slice::<Report>(json) else {
            return;
        };
        self.finished |= report.eval_count.is_some();
        let usage = report
            .usage
            .or(report.message.and_then(|message| message.usage));
        let usage = usage.unwrap_or_else(|| json!({"input_tokens": report.prompt_eval_count, "output_tokens": report.eval_count}));
        for (count, key) in self
            .counts
            .iter_mut()
            .zip(INPUT_KEYS.iter().chain(&OUTPUT_KEYS))
        {
            *count = (*count).max(
                usage[key]
                    .as_u64()
                    .map(|tokens| tokens.try_into().unwrap_or(u32::MAX)),
            );
        }
    }

    /// Tokens in and out. What a server did not report, or had not yet when the stream was cut, is
    /// estimated from sizes.
    pub fn total(&mut self, request_bytes: usize, complete: bool) -> (u32, u32) {
        let whole = std::mem::take(&mut self.whole);
        self.note(&whole);
        let sum =
            |counts: &[Option<u32>]| counts.iter().flatten().copied().reduce(u32::saturating_add);
        let (input, output) = self.counts.split_at(INPUT_KEYS.len());
        let guess = if self.events > 1 {
            self.events
        } else {
            (self.bytes / 4) as u32
        };
        let output = sum(output).map_or(guess, |reported| {
            if complete {
                reported
            } else {
                reported.max(guess)
            }
        });
        (sum(input).unwrap_or((request_bytes / 4) as u32), output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(api: Api, public: bool, rest: &str) -> bool {
        let model = Model {
            api,
            name: "m".into(),
            context_tokens: 0,
            max_output_tokens: 0,
            tools: true,
            images: true,
            web_search: true,
            oauth: false,
        };
        judge(
            api,
            &model,
            public,
            format!(r#"{{"model":"m",{rest}}}"#).as_bytes(),
        )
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

    #[test]
    fn usage_is_read_from_streams_and_estimated_when_they_are_cut() {
        let mut meter = Meter::default();
        meter.read(b"data: {\"usage\":{\"input_tokens\":7,\"cache_read_input_tokens\": 90,\"output_tokens\":1}}\n\n");
        meter.read(&b"data: {\"text\":\"\\\"output_tokens\\\":999\"}\n\n".repeat(20));
        assert_eq!(meter.total(4000, false), (97, 21));
        meter.read(b"data: {\"usage\":{\"output_tokens\":12}}\n\n");
        assert_eq!(meter.total(4000, true), (97, 12));
        let mut whole = Meter::default();
        whole.read(b"{\n\"content\": [{\"input\": {\"usage\": {\"input_tokens\": 999}}}],\n\"usage\": {\"input_tokens\": 5, \"output_tokens\": 2}\n}");
        assert_eq!(whole.total(4000, true), (5, 2));
        assert_eq!(Meter::default().total(4000, false), (1000, 0));
    }
}
