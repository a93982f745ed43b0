//! The tokens that a model's server reports. The proxy bills by them, and the built-in engine
//! learns from them how full the context is.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The tokens of one model call, or of several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// All that the model read, from a cache or not.
    pub input: u64,
    /// The part of `input` that was read from the provider's cache.
    pub cached: u64,
    pub output: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// The counts that a server has reported for one call so far, in any of the protocols.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ReportedUsage {
    /// Includes the cached tokens, except in Anthropic's protocol.
    input: Option<u32>,
    /// Only Anthropic's protocol counts these two apart from `input`.
    cache_written: Option<u32>,
    cache_read: Option<u32>,
    /// The cached tokens that `input` includes.
    cached_in_input: Option<u32>,
    output: Option<u32>,
}

/// The fields that carry usage in a whole response, or in one event of a stream.
#[derive(Deserialize)]
struct Carrier {
    usage: Option<Value>,
    /// Anthropic's `message_start` event holds a response.
    message: Option<Box<Carrier>>,
    prompt_eval_count: Option<Value>,
    eval_count: Option<Value>,
}

impl ReportedUsage {
    /// Reads a whole response or one event, from its text or from a parsed [`Value`].
    pub fn read<'de>(json: impl serde::Deserializer<'de>) -> Self {
        let Ok(carrier) = Carrier::deserialize(json) else {
            return Self::default();
        };
        let nested = carrier.message.and_then(|message| message.usage);
        let Some(usage) = carrier.usage.or(nested) else {
            return Self {
                input: carrier.prompt_eval_count.as_ref().and_then(count),
                output: carrier.eval_count.as_ref().and_then(count),
                ..Self::default()
            };
        };
        Self {
            input: count(&usage["input_tokens"]).max(count(&usage["prompt_tokens"])),
            cache_written: count(&usage["cache_creation_input_tokens"]),
            cache_read: count(&usage["cache_read_input_tokens"]),
            cached_in_input: count(&usage["prompt_tokens_details"]["cached_tokens"]),
            output: count(&usage["output_tokens"]).max(count(&usage["completion_tokens"])),
        }
    }

    /// Adds a later event of the same stream. Streams repeat running totals, so the highest of
    /// each count is kept.
    pub fn merge(&mut self, later: Self) {
        self.input = self.input.max(later.input);
        self.cache_written = self.cache_written.max(later.cache_written);
        self.cache_read = self.cache_read.max(later.cache_read);
        self.cached_in_input = self.cached_in_input.max(later.cached_in_input);
        self.output = self.output.max(later.output);
    }

    /// All tokens read, if the server reported any.
    pub fn input(self) -> Option<u64> {
        let parts = [self.input, self.cache_written, self.cache_read];
        parts
            .into_iter()
            .flatten()
            .map(u64::from)
            .reduce(u64::saturating_add)
    }

    pub fn output(self) -> Option<u64> {
        self.output.map(u64::from)
    }

    /// The counts, with zero for whatever was not reported.
    pub fn tokens(self) -> Tokens {
        Tokens {
            input: self.input().unwrap_or(0),
            cached: self
                .cache_read
                .max(self.cached_in_input)
                .map_or(0, u64::from),
            output: self.output().unwrap_or(0),
        }
    }
}

fn count(value: &Value) -> Option<u32> {
    Some(value.as_u64()?.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_protocol_gives_the_same_counts() {
        let anthropic = json!({
            "input_tokens": 7, "cache_creation_input_tokens": 3, "cache_read_input_tokens": 90, "output_tokens": 5,
        });
        let openai = json!({
            "prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}, "completion_tokens": 5,
        });
        let expected = Tokens {
            input: 100,
            cached: 90,
            output: 5,
        };
        for response in [
            json!({"usage": anthropic}),
            json!({"message": {"usage": anthropic}}),
            json!({"usage": openai}),
        ] {
            assert_eq!(
                ReportedUsage::read(&response).tokens(),
                expected,
                "{response}"
            );
        }
        let ollama =
            json!({"message": {"content": "hi"}, "prompt_eval_count": 100, "eval_count": 5});
        assert_eq!(
            ReportedUsage::read(&ollama).tokens(),
            Tokens {
                cached: 0,
                ..expected
            }
        );
    }

    #[test]
    fn a_count_that_is_missing_is_not_zero() {
        let usage = ReportedUsage::read(json!({"usage": {"output_tokens": 0}}));
        assert_eq!((usage.input(), usage.output()), (None, Some(0)));
    }
}
