//! Each strict server answers a good request, and refuses those that its provider refuses.

use serde_json::{Value, json};

use super::strict::{
    Provider, Server,
    anthropic::ANTHROPIC,
    compatible::{DEEPSEEK, GROQ, GROQ_FREE_PLAN, OPENROUTER},
    gemini::GEMINI,
    local::{LLAMA_CPP, LM_STUDIO, OLLAMA, VLLM},
    mistral::MISTRAL,
    openai::{CHAT, RESPONSES},
};
use crate::{
    engine::has,
    harness::{
        Answer, KEY,
        http::{Endpoint, Reply},
        model::Api,
    },
};

struct Probe(Server);

impl Probe {
    fn new(provider: Provider) -> Self {
        let probe = Self(Server::start(provider, |_| {
            Answer::text("Fine.").usage(0, 500)
        }));
        probe.accepts(json!({}));
        probe
    }

    /// Sends a good request with these keys in place of its own.
    fn send(&self, changes: Value) -> Reply {
        let provider = self.0.provider;
        let list = if provider.api == Api::Responses {
            "input"
        } else {
            "messages"
        };
        let mut body = json!({"model": provider.model, list: [user()], "stream": false});
        if provider.api == Api::Anthropic {
            body["max_tokens"] = 1000.into();
        }
        body.as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        let port = self
            .0
            .model
            .url()
            .rsplit(':')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        Endpoint::tcp(port, &provider.path())
            .header("authorization", &format!("Bearer {KEY}"))
            .header("anthropic-version", "2023-06-01")
            .post(body)
    }

    #[track_caller]
    fn accepts(&self, changes: Value) -> Value {
        let reply = self.send(changes);
        assert_eq!(reply.status, 200, "{}", reply.body);
        reply.json()
    }

    #[track_caller]
    fn refuses(&self, changes: Value, status: u16, words: &str) {
        let before = self.0.state.refusals().len();
        let reply = self.send(changes);
        assert_eq!(reply.status, status, "{}", reply.body);
        has(&reply.body, words);
        assert_eq!(self.0.state.refusals().len(), before + 1);
    }
}

fn user() -> Value {
    json!({"role": "user", "content": "Hi"})
}

fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

/// A user's message, a call and its result, in Chat Completions.
fn with_call(id: &str) -> Vec<Value> {
    let call = json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let result = json!({"role": "tool", "tool_call_id": id, "content": "done"});
    vec![
        user(),
        json!({"role": "assistant", "tool_calls": [call]}),
        result,
    ]
}

fn tool(schema: Value) -> Value {
    json!({"type": "function", "function": {"name": "f", "parameters": schema}})
}

fn object(property: Value) -> Value {
    json!({"type": "object", "properties": {"a": property}})
}

#[test]
fn anthropic_binds_thinking_to_all_that_came_before_it() {
    let probe = Probe::new(ANTHROPIC);
    let mut messages = vec![user()];
    for _ in 0..3 {
        let answer = probe.accepts(json!({"messages": messages}));
        messages.extend([assistant(answer["content"].clone()), user()]);
    }
    let with = |index: usize, content: Value| {
        let mut changed = messages.clone();
        changed[index]["content"] = content;
        json!({"messages": changed})
    };
    let bound = "bound to a different conversation";
    let tools = json!([{"name": "f", "input_schema": {"type": "object"}}]);
    probe.refuses(
        json!({"messages": messages, "system": "Be brief."}),
        400,
        bound,
    );
    probe.refuses(json!({"messages": messages, "tools": tools}), 400, bound);
    probe.refuses(with(0, json!("Ho")), 400, bound);
    probe.accepts(with(
        0,
        json!([{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]),
    ));
    // Thinking may be left out at the start, but not in the middle.
    probe.accepts(with(1, json!("Fine.")));
    probe.refuses(with(3, json!("Fine.")), 400, bound);
}

#[test]
fn anthropic_counts_thinking_against_max_tokens() {
    let answer = Probe::new(ANTHROPIC).accepts(json!({"max_tokens": 100}));
    assert_eq!(answer["stop_reason"], "max_tokens");
    assert_eq!(answer["content"][0]["type"], "thinking");
    assert_eq!(answer["content"][1], Value::Null);
}

#[test]
fn anthropic_refuses_a_retired_model_and_malformed_requests() {
    let probe = Probe::new(ANTHROPIC);
    let after = |message: Value| json!({"messages": [user(), message, user()]});
    let call = |id| assistant(json!([{"type": "tool_use", "id": id, "name": "f", "input": {}}]));
    let mark = json!({"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}});
    let tools = json!([{"name": "f", "input_schema": {"type": "object", "anyOf": [{}]}}]);
    probe.refuses(
        json!({"model": "claude-sonnet-4-5"}),
        404,
        "not_found_error",
    );
    probe.refuses(
        json!({"messages": [user(), assistant("So")]}),
        400,
        "prefill",
    );
    probe.refuses(after(call("a")), 400, "without `tool_result`");
    probe.refuses(after(call("functions.f:0")), 400, "should match pattern");
    probe.refuses(
        after(assistant(json!([{"type": "text", "text": ""}]))),
        400,
        "must be non-empty",
    );
    probe.refuses(
        json!({"system": vec![mark; 5]}),
        400,
        "A maximum of 4 blocks",
    );
    probe.refuses(json!({"tools": tools}), 400, "at the top level");
}

#[test]
fn openai_responses_refuses_bad_tools_and_reasoning_that_it_cannot_read() {
    let probe = Probe::new(RESPONSES);
    let flat = |property| json!({"type": "function", "name": "f", "parameters": object(property)});
    let after = |item: Value| json!({"input": [user(), item, assistant("So."), user()]});
    probe.refuses(json!({"model": "gpt-5"}), 404, "has been deprecated");
    probe.refuses(
        json!({"tools": vec![flat(json!({})); 129]}),
        400,
        "maximum length 128",
    );
    probe.refuses(
        json!({"tools": [flat(json!({"type": "array"}))]}),
        400,
        "array schema missing items",
    );
    probe.refuses(
        after(json!({"type": "reasoning", "id": "rs_1", "summary": []})),
        404,
        "not persisted",
    );
    let foreign = json!({"type": "reasoning", "summary": [], "encrypted_content": "abc"});
    probe.refuses(after(foreign), 400, "invalid_encrypted_content");
    let unanswered =
        json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"});
    probe.refuses(after(unanswered), 400, "No tool output found");
}

#[test]
fn openai_chat_completions_takes_tools_only_with_no_reasoning() {
    let probe = Probe::new(CHAT);
    let tools = [tool(object(json!({})))];
    probe.refuses(json!({"tools": tools}), 400, "use /v1/responses");
    probe.accepts(json!({"tools": tools, "reasoning_effort": "none"}));
    probe.refuses(json!({"max_tokens": 1000}), 400, "max_completion_tokens");
    probe.refuses(
        json!({"messages": with_call("a")[..2]}),
        400,
        "must be followed by tool messages",
    );
}

#[test]
fn deepseek_wants_reasoning_back_also_where_no_call_was_made() {
    let request =
        json!({"tools": [tool(object(json!({})))], "messages": [user(), assistant("So."), user()]});
    Probe::new(DEEPSEEK).refuses(request, 400, "must be passed back");
}

#[test]
fn mistral_refuses_a_user_after_a_tool_and_long_ids_and_unknown_keys() {
    let probe = Probe::new(MISTRAL);
    let messages = [with_call("abcdefghi"), vec![user()]].concat();
    probe.refuses(
        json!({"messages": messages}),
        400,
        "Unexpected role 'user' after role 'tool'",
    );
    probe.refuses(
        json!({"messages": with_call("call_1")}),
        400,
        "with a length of 9",
    );
    probe.refuses(
        json!({"max_completion_tokens": 1000}),
        422,
        "extra_forbidden",
    );
}

#[test]
fn groq_counts_max_tokens_against_the_minute_and_refuses_foreign_reasoning() {
    Probe::new(GROQ_FREE_PLAN).refuses(json!({"max_tokens": 8192}), 413, "tokens per minute");
    let foreign = json!({"role": "assistant", "content": "So.", "reasoning_content": "Hm."});
    Probe::new(GROQ).refuses(
        json!({"messages": [user(), foreign, user()]}),
        400,
        "'reasoning_content' is unsupported",
    );
}

#[test]
fn openrouter_refuses_reasoning_that_is_still_in_fragments() {
    let mut answer = assistant("So.");
    answer["reasoning_details"] = json!([{"type": "reasoning.text", "text": "Let "}]);
    Probe::new(OPENROUTER).refuses(
        json!({"messages": [user(), answer, user()]}),
        400,
        "Invalid `signature`",
    );
}

#[test]
fn gemini_refuses_an_unsigned_call_and_keys_that_it_does_not_know() {
    let probe = Probe::new(GEMINI);
    probe.refuses(
        json!({"messages": with_call("a")}),
        400,
        "missing a thought_signature",
    );
    probe.refuses(json!({"store": false}), 400, "Cannot find field");
    probe.refuses(
        json!({"tools": [tool(object(json!({"const": 1})))]}),
        400,
        "Cannot find field",
    );
}

#[test]
fn ollama_refuses_arguments_as_text_and_if_asked_a_prompt_that_does_not_fit() {
    let probe = Probe::new(OLLAMA);
    probe.refuses(
        json!({"messages": with_call("a")}),
        400,
        "cannot unmarshal string",
    );
    probe.refuses(
        json!({"truncate": false, "options": {"num_ctx": 4}}),
        400,
        "exceeds the available context size",
    );
}

#[test]
fn llama_cpp_refuses_what_its_template_or_its_grammar_cannot_take() {
    let probe = Probe::new(LLAMA_CPP);
    probe.refuses(json!({"messages": [user(), user()]}), 400, "must alternate");
    probe.refuses(
        json!({"tools": [tool(object(json!({"pattern": "a+"})))]}),
        400,
        "Pattern must start with",
    );
}

#[test]
fn vllm_refuses_an_output_limit_above_its_context() {
    Probe::new(VLLM).refuses(
        json!({"max_tokens": 64_000}),
        400,
        "cannot be greater than max_model_len",
    );
}

#[test]
fn lm_studio_refuses_a_schema_with_no_properties() {
    Probe::new(LM_STUDIO).refuses(
        json!({"tools": [tool(json!({"type": "object"}))]}),
        400,
        "Required",
    );
}
