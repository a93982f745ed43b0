//! Why a model's server gave no answer. Servers agree on neither statuses nor codes, so their
//! messages are read too.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The server is overloaded, limits our rate, cannot be reached, or broke off.
    Busy,
    Silent,
    BadKey,
    NoCredit,
    UnknownModel,
    /// The proxy refused the request, which is final.
    RefusedByHost,
    /// The model wrote a call that its server could not read.
    GarbledCall,
    /// The messages do not fit the context.
    TooLong,
    /// The messages and the output limit together are more than the plan allows in a minute.
    Allowance,
    OutputLimit,
    /// The server wants `max_completion_tokens` in place of `max_tokens`.
    OutputLimitKey,
    Streaming,
    Effort,
    /// The server does not take earlier reasoning back.
    Reasoning,
    MissingReasoning,
    MissingSignature,
    NoTools,
    /// A router has no server with tools for this model just now.
    NoToolsForNow,
    /// The model takes tools on Chat Completions only if it does not reason.
    ToolsNeedResponses,
    ToolSchema,
    Search,
    NoImages,
    TooManyImages,
    BadImage,
    /// The server refused the request, and did not say which part of it.
    Unexplained,
}

/// Each row matches a message that has a phrase from each of its lists. The first match wins.
type Row = (Cause, &'static [&'static [&'static str]]);

#[rustfmt::skip]
const PHRASES: &[Row] = &[
    // These quote the model or the tools, so they can hold any of the later phrases.
    (Cause::GarbledCall, &[&["tool_use_failed", "failed to call a function", "error parsing tool call",
        "invalid tool call arguments", "tool call validation failed", "invalid diff",
        "output that does not match"]]),
    (Cause::ToolSchema, &[&["failed to parse tools", "input_schema", "schema for function",
        "schema for tool", "tool schema", "function_declarations", "json schema conversion",
        "json schema error", "parse grammar"]]),
    (Cause::OutputLimit, &[&["request too large"], &["output tokens per minute"]]),
    (Cause::Allowance, &[&["request too large"], &["per minute"]]),
    (Cause::Busy, &[&["rate limit", "per minute", "please retry in"]]),
    (Cause::OutputLimit, &[&["fewer max_tokens"]]),
    (Cause::NoCredit, &[&["credit balance", "credit_balance", "insufficient_quota", "insufficient balance",
        "insufficient credits", "no credits", "credits are depleted", "usage limit", "usage_limit", "spend_limit",
        "exceeded your current quota", "blocked_api_access"]]),
    (Cause::BadKey, &[&["valid api key", "api key not valid", "api key expired", "invalid_api_key"]]),
    // A model's name can hold "thinking" or "vision", so this comes before those words.
    (Cause::UnknownModel, &[&["model"], &["not found", "not_found", "does not exist", "invalid model",
        "not a valid model", "model names are", "no models loaded", "not loaded", "been deprecated",
        "decommissioned"]]),
    (Cause::ToolsNeedResponses, &[&["/v1/responses"], &["tools"]]),
    (Cause::NoToolsForNow, &[&["no endpoints"], &["tool"]]),
    (Cause::NoTools, &[&["not support tool", "not support function", "support tool use",
        "tools is not supported", "tools are not supported", "calling is not supported",
        "calling` is not supported", "calling is not enabled", "enable-auto-tool-choice",
        "tools param requires"]]),
    (Cause::OutputLimitKey, &[&["max_completion_tokens"], &["not supported", "unsupported"]]),
    (Cause::OutputLimit, &[&["max_tokens", "max_output_tokens", "max_completion_tokens"],
        &[" > ", "greater than", "too large", "less than", "valid range", "above maximum"]]),
    (Cause::TooManyImages, &[&["too many images", "number of images", "image(s) may be", "only supports one image"]]),
    (Cause::TooLong, &[&["prompt is too long", "input is too long", "context length", "context_length",
        "context size", "context window", "context limit", "n_ctx", "reduce the length",
        "input token count"]]),
    (Cause::NoImages, &[&["image", "vision", "multimodal"], &["not support", "support image",
        "only supported", "not enabled", "not a multimodal", "unknown variant", "missing data"]]),
    (Cause::NoImages, &[&["content must be a string"]]),
    (Cause::MissingReasoning, &[&["reasoning_content"], &["must be passed", "missing"]]),
    (Cause::MissingSignature, &[&["missing a thought_signature"]]),
    (Cause::Effort, &[&["effort", "not support thinking", "think value", "thinking level"]]),
    (Cause::Reasoning, &[&["signature", "thinking", "encrypted", "reasoning", "are not persisted"]]),
    (Cause::BadImage, &[&["image"]]),
    (Cause::Search, &[&["web_search", "web search"]]),
    (Cause::Streaming, &[&["stream_options", "to stream", "'stream'", "streaming is not"]]),
];

impl Cause {
    /// Whether the same request may succeed soon.
    pub fn is_temporary(self) -> bool {
        matches!(
            self,
            Self::Busy | Self::Silent | Self::GarbledCall | Self::Allowance | Self::NoToolsForNow
        )
    }

    /// Whether any other request to this model would fail too.
    pub fn is_outage(self) -> bool {
        matches!(
            self,
            Self::Busy | Self::Silent | Self::BadKey | Self::NoCredit | Self::UnknownModel
        )
    }

    /// `status` is absent for an error inside a stream that names none.
    pub(super) fn of(status: Option<u16>, text: &str) -> Self {
        let text = text.to_lowercase();
        let has_any = |phrases: &&[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let row = PHRASES.iter().find(|(_, lists)| lists.iter().all(has_any));
        match (status, row.map(|(cause, _)| *cause)) {
            (Some(401), _) => Self::BadKey,
            // A gateway's error page can hold any words.
            (Some(408 | 502..), _) => Self::Busy,
            // These single words prove little when the server blames itself or our rate.
            (Some(429 | 500), Some(Self::Effort | Self::Reasoning | Self::BadImage)) => Self::Busy,
            (_, Some(cause)) => cause,
            (Some(402), None) => Self::NoCredit,
            (Some(403), None) => Self::BadKey,
            (Some(404 | 405 | 300..=399), None) => Self::UnknownModel,
            (Some(409 | 429 | 500..) | None, None) => Self::Busy,
            (Some(_), None) => Self::Unexplained,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Cause::*, *};

    #[rustfmt::skip]
    const ERRORS: &[(u16, &str, Cause)] = &[
        (529, "Overloaded", Busy),
        (503, "<img src=image.png> upstream model not found", Busy),
        (500, "error while reasoning", Busy),
        (429, "Rate limit reached on tokens per minute (TPM): Limit 5000, Used 5747", Busy),
        (429, "You exceeded your current quota. Please retry in 28.9s.", Busy),
        (429, "You exceeded your current quota, please check your plan", NoCredit),
        (400, "Your credit balance is too low to access the Anthropic API.", NoCredit),
        (400, "You have reached your specified API usage limits.", NoCredit),
        (402, "This request requires more credits, or fewer max_tokens.", OutputLimit),
        (401, "invalid signature in token", BadKey),
        (404, "model: claude-sonnet-4-5", UnknownModel),
        (400, "The requested model 'x' does not exist.", UnknownModel),
        (404, "model 'llama3.2-vision' not found", UnknownModel),
        (404, "The model `kimi-k2-thinking` does not exist.", UnknownModel),
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 12000", Allowance),
        (429, "Request too large on output tokens per minute (OTPM): Limit 1000", OutputLimit),
        (400, "max_tokens: 128001 > 128000, which is the maximum", OutputLimit),
        (400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'", OutputLimitKey),
        (400, "prompt is too long: 208310 tokens > 200000 maximum", TooLong),
        (400, "Cannot truncate prompt with n_keep (9) >= n_ctx (4)", TooLong),
        (400, "Invalid 'input[1].call_id': string too long.", Unexplained),
        (400, "Invalid `signature` in `thinking` block.", Reasoning),
        (400, "property 'reasoning_content' is unsupported", Reasoning),
        (400, "The `reasoning_content` in the thinking mode must be passed back", MissingReasoning),
        (400, "Function call is missing a thought_signature", MissingSignature),
        (400, "\"m\" does not support thinking", Effort),
        (400, "Function tools with reasoning_effort are not supported. Use /v1/responses", ToolsNeedResponses),
        (404, "No endpoints found that support tool use.", NoToolsForNow),
        (400, "library/m-thinking does not support tools", NoTools),
        (404, "No endpoints found that support image input", NoImages),
        (500, "image input is not supported - hint: provide the mmproj", NoImages),
        (400, "Too many images provided. This model supports up to 3 images", TooManyImages),
        (400, "Could not process image", BadImage),
        (400, "Invalid schema for function 'show_image': array schema missing items", ToolSchema),
        (500, "error parsing tool call: raw='the prompt is too long'", GarbledCall),
        (400, "Unexpected role 'user' after role 'tool'", Unexplained),
    ];

    #[test]
    fn each_known_error_has_its_cause() {
        for (status, message, cause) in ERRORS {
            assert_eq!(Cause::of(Some(*status), message), *cause, "{message}");
        }
    }
}
