//! The tokens that a model's server reports. The proxy bills by them, and the built-in engine
//! learns from them how full the context is.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How the names of counts end.
const COUNT_WORDS: [&[u8]; 2] = [b"_tokens\"", b"eval_count\""];

/// The tokens of one model call, or of several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// All that the model read, from a cache or not.
    pub input: u64,
    /// The part of `input` that was read from the provider's cache.
    pub cached: u64,
    /// The part of `input` that was written to the provider's cache.
    #[serde(default)]
    pub cache_write: u64,
    /// All that the model wrote, its reasoning included.
    pub output: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.cached += other.cached;
        self.cache_write += other.cache_write;
        self.output += other.output;
    }
}

/// The counts that a server has reported for one call so far, in any of the protocols.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ReportedUsage {
    input: Option<u32>,
    /// Only Anthropic's protocol leaves `cached` and `cache_write` out of `input`.
    input_includes_cache: bool,
    cached: Option<u32>,
    cache_write: Option<u32>,
    output: Option<u32>,
}

/// The fields that carry usage in a whole response, or in one event of a stream.
#[derive(Deserialize)]
struct UsageFields {
    usage: Option<Value>,
    /// In Anthropic's `message_start` event.
    message: Option<Nested>,
    /// In the last event of OpenAI's Responses.
    response: Option<Nested>,
    x_groq: Option<Nested>,
    /// llama.cpp has its cached count here.
    #[serde(default)]
    timings: Value,
    /// This and the next two are Ollama's.
    #[serde(default)]
    prompt_eval_count: Value,
    #[serde(default)]
    prompt_eval_cached_count: Value,
    #[serde(default)]
    eval_count: Value,
}

#[derive(Deserialize)]
struct Nested {
    usage: Option<Value>,
}

impl ReportedUsage {
    fn read<'de>(json: impl serde::Deserializer<'de>) -> Self {
        let Ok(fields) = UsageFields::deserialize(json) else {
            return Self::default();
        };
        let nested = [fields.message, fields.response, fields.x_groq];
        let nested = nested.into_iter().flatten().find_map(|part| part.usage);
        let mut reported = match fields.usage.or(nested) {
            Some(usage) => Self::from_usage(&usage),
            None => Self {
                input: count(&fields.prompt_eval_count),
                input_includes_cache: !fields.prompt_eval_count.is_null(),
                cached: count(&fields.prompt_eval_cached_count),
                cache_write: None,
                output: count(&fields.eval_count),
            },
        };
        reported.cached = reported.cached.or(count(&fields.timings["cache_n"]));
        reported
    }

    /// Reads a whole response or one event from its text. Most events have no counts, and are not
    /// parsed.
    pub fn read_bytes(json: &[u8]) -> Self {
        let has_word = |word: &&[u8]| memchr::memmem::find(json, word).is_some();
        if !COUNT_WORDS.iter().any(has_word) {
            return Self::default();
        }
        Self::read(&mut serde_json::Deserializer::from_slice(json))
    }

    fn from_usage(usage: &Value) -> Self {
        let prompt = count(&usage["prompt_tokens"]);
        let details = match prompt {
            Some(_) => &usage["prompt_tokens_details"],
            None => &usage["input_tokens_details"],
        };
        // Gemini counts its reasoning only in the total.
        let rest_of_total = count(&usage["total_tokens"])
            .zip(prompt)
            .and_then(|(total, prompt)| total.checked_sub(prompt));
        Self {
            input: prompt.or(count(&usage["input_tokens"])),
            input_includes_cache: prompt.is_some() || details.is_object(),
            cached: count(&details["cached_tokens"])
                .max(count(&usage["cache_read_input_tokens"]))
                // DeepSeek's name for it.
                .max(count(&usage["prompt_cache_hit_tokens"])),
            cache_write: count(&details["cache_write_tokens"])
                .max(count(&usage["cache_creation_input_tokens"])),
            output: count(&usage["output_tokens"])
                .max(count(&usage["completion_tokens"]))
                .max(rest_of_total),
        }
    }

    /// Adds a later event of the same stream. Streams repeat running totals, so the highest of
    /// each count is kept.
    pub fn merge(&mut self, later: Self) {
        self.input = self.input.max(later.input);
        self.input_includes_cache |= later.input_includes_cache;
        self.cached = self.cached.max(later.cached);
        self.cache_write = self.cache_write.max(later.cache_write);
        self.output = self.output.max(later.output);
    }

    /// All tokens read, if the server reported that.
    pub fn input(self) -> Option<u64> {
        let input = u64::from(self.input?);
        if self.input_includes_cache {
            return Some(input);
        }
        Some(input + or_zero(self.cached) + or_zero(self.cache_write))
    }

    pub fn output(self) -> Option<u64> {
        self.output.map(u64::from)
    }

    /// The counts, with zero for whatever was not reported.
    pub fn tokens(self) -> Tokens {
        Tokens {
            input: self.input().unwrap_or(0),
            cached: or_zero(self.cached),
            cache_write: or_zero(self.cache_write),
            output: or_zero(self.output),
        }
    }
}

fn count(value: &Value) -> Option<u32> {
    Some(value.as_u64()?.try_into().unwrap_or(u32::MAX))
}

fn or_zero(count: Option<u32>) -> u64 {
    count.map_or(0, u64::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const EXPECTED: Tokens = Tokens {
        input: 100,
        cached: 90,
        cache_write: 3,
        output: 5,
    };

    #[test]
    fn each_protocol_gives_the_same_counts() {
        let anthropic = json!({
            "input_tokens": 7, "cache_creation_input_tokens": 3, "cache_read_input_tokens": 90, "output_tokens": 5,
        });
        let details = json!({"cached_tokens": 90, "cache_write_tokens": 3});
        let chat =
            json!({"prompt_tokens": 100, "prompt_tokens_details": details, "completion_tokens": 5});
        let responses = json!({
            "input_tokens": 100, "input_tokens_details": details, "output_tokens": 5, "total_tokens": 105,
        });
        let gateway = json!({
            "prompt_tokens": 100, "cache_creation_input_tokens": 3, "cache_read_input_tokens": 90, "completion_tokens": 5,
        });
        for response in [
            json!({"usage": anthropic}),
            json!({"message": {"usage": anthropic}}),
            json!({"usage": chat}),
            json!({"usage": null, "x_groq": {"usage": chat}}),
            json!({"usage": responses}),
            json!({"type": "response.incomplete", "response": {"usage": responses}}),
            json!({"usage": gateway}),
        ] {
            let tokens = ReportedUsage::read(&response).tokens();
            assert_eq!(tokens, EXPECTED, "{response}");
        }
    }

    #[test]
    fn counts_that_a_server_keeps_in_a_place_of_its_own_are_found() {
        let deepseek = json!({"usage": {"prompt_tokens": 100, "prompt_cache_hit_tokens": 90, "completion_tokens": 5}});
        let llama_cpp = json!({"usage": {"prompt_tokens": 100, "completion_tokens": 5}, "timings": {"cache_n": 90}});
        let ollama = json!({
            "message": {"content": "hi"}, "prompt_eval_count": 100, "prompt_eval_cached_count": 90, "eval_count": 5,
        });
        let gemini = json!({"usage": {
            "prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}, "completion_tokens": 1, "total_tokens": 105,
        }});
        let expected = Tokens {
            cache_write: 0,
            ..EXPECTED
        };
        for response in [deepseek, llama_cpp, ollama, gemini] {
            let tokens = ReportedUsage::read(&response).tokens();
            assert_eq!(tokens, expected, "{response}");
        }
    }

    #[test]
    fn a_count_that_is_missing_is_not_zero() {
        let usage = ReportedUsage::read(json!({"usage": {"output_tokens": 0}}));
        assert_eq!((usage.input(), usage.output()), (None, Some(0)));
    }
}
