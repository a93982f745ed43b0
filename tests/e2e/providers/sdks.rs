//! Holds our requests to the types of the vendors' SDKs, and the scripted streams to their readers.

use std::{
    io::Write,
    process::{Command, Output},
};

use serde_json::{Value, json};

use super::strict::{
    Provider, Server,
    anthropic::ANTHROPIC,
    compatible::{DEEPSEEK, GROQ, OPENROUTER},
    local::{LLAMA_CPP, LM_STUDIO, OLLAMA, VLLM},
    openai::{CHAT, RESPONSES},
};
use crate::{
    engine::has,
    harness::{Answer, KEY, model::Api, test_tool},
};

fn python(script: &str, args: &[&str]) -> Output {
    Command::new(test_tool("sdks/bin/python"))
        .arg(format!(
            "{}/tests/servers/sdks/{script}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .args(args)
        .env_clear()
        .output()
        .unwrap()
}

/// The error says what is wrong with the first request that does not fit.
fn check(api: &str, requests: impl IntoIterator<Item = Value>) -> Result<(), String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    for request in requests {
        file.write_all(format!("{request}\n").as_bytes()).unwrap();
    }
    let output = python("check_requests.py", &[api, file.path().to_str().unwrap()]);
    if output.status.success() {
        return Ok(());
    }
    Err(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Every request that the server has had fits the types of its API's SDK.
#[track_caller]
pub fn assert_fit(server: &Server) {
    let requests = server.model.requests();
    assert!(!requests.is_empty());
    if let Err(errors) = check(
        server.api_name(),
        requests.into_iter().map(|request| request.body),
    ) {
        panic!("{errors}");
    }
}

#[test]
fn an_unknown_key_deep_in_a_request_fails_the_check_of_types() {
    let cases = [
        (
            "anthropic",
            json!({"max_tokens": 9, "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}),
            "/messages/0/content/0",
        ),
        (
            "openai-responses",
            json!({"input": [{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}]}),
            "/input/0/content/0",
        ),
        (
            "openai",
            json!({"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}),
            "/messages/0/content/0",
        ),
        (
            "ollama",
            json!({"messages": [{"role": "user", "content": "Hi"}]}),
            "/messages/0",
        ),
    ];
    for (api, mut right, place) in cases {
        right["model"] = "any".into();
        right["stream"] = true.into();
        let mut wrong = right.clone();
        wrong.pointer_mut(place).unwrap()["colour"] = "red".into();
        let errors = check(api, [right, wrong]).unwrap_err();
        assert!(errors.starts_with("request 2: "), "{api}: {errors}");
        has(&errors, "colour: Extra inputs are not permitted");
    }
}

/// OpenAI's reader cannot follow Gemini's calls, which have no index, or Mistral's lists in `content`.
#[test]
fn the_sdks_read_the_scripted_streams_and_the_errors_in_them() {
    let answering = [
        ANTHROPIC, RESPONSES, CHAT, OLLAMA, DEEPSEEK, GROQ, OPENROUTER, LLAMA_CPP, VLLM, LM_STUDIO,
    ];
    // The SDK's types lack the keepalive event, which only its lenient mode lets through.
    let without_keepalive = |provider: Provider| match provider.api {
        Api::Responses => Provider {
            quirks: &[],
            ..provider
        },
        _ => provider,
    };
    let start = |provider, answer: Answer| {
        Server::start(without_keepalive(provider), move |_| answer.clone())
    };
    let answer = Answer::text("Two calls, in pieces.")
        .and_tool("weigh", json!({"what": "più rice", "grams": 80}))
        .and_tool("stir", json!({}))
        .usage(0, 40)
        .cached(7);
    let mut servers = Vec::from(answering.map(|provider| start(provider, answer.clone())));
    servers.extend(
        [ANTHROPIC, RESPONSES, CHAT, OLLAMA]
            .map(|provider| start(provider, Answer::error_in_stream("it broke"))),
    );

    let describe = |server: &Server| json!({"api": server.api_name(), "url": server.base_url(), "model": server.provider.model, "key": KEY});
    let output = python(
        "read_streams.py",
        &[&Value::from_iter(servers.iter().map(describe)).to_string()],
    );
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let read: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(read.len(), servers.len());

    let (answers, errors) = read.split_at(answering.len());
    for (provider, read) in answering.iter().zip(answers) {
        let mut expected = json!({
            "text": "Two calls, in pieces.", "calls": [["weigh", {"what": "più rice", "grams": 80}], ["stir", {}]], "output": 40,
        });
        if provider.api != Api::Ollama {
            expected["cached"] = 7.into();
        }
        assert_eq!(*read, expected, "{}", provider.model);
    }
    for read in errors {
        has(&read["error"].to_string(), "it broke");
    }
}
