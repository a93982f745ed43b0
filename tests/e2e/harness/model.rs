//! A scripted model server. It speaks Anthropic's, OpenAI's and Ollama's API by path, streamed or
//! not as asked.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Channel};
use hyper::{HeaderMap, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::sync::oneshot;

type Script = dyn Fn(&Request) -> Answer + Send + Sync;

pub struct Model {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    _stop_on_drop: oneshot::Sender<()>,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Without the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    text: String,
    calls: Vec<(String, Value)>,
    usage: Option<(u64, u64)>,
    /// A status and a body to send as they are.
    raw: Option<(u16, String)>,
    retry_after: Option<u64>,
    cut: bool,
}

impl Model {
    /// The script may block.
    pub fn start(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let seen = requests.clone();
        let script: Arc<Script> = Arc::new(move |request| {
            seen.lock().unwrap().push(request.clone());
            script(request)
        });
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            runtime.spawn(serve(listener, script));
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        });
        Self {
            address,
            requests,
            _stop_on_drop: stop,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, or of a list of blocks.
fn text(content: &Value) -> String {
    let blocks = items(content)
        .iter()
        .filter_map(|block| block["text"].as_str());
    content
        .as_str()
        .into_iter()
        .chain(blocks)
        .collect::<Vec<_>>()
        .join("\n")
}

fn results(message: &Value) -> Vec<String> {
    let blocks = items(&message["content"])
        .iter()
        .filter(|block| block["type"] == "tool_result");
    blocks
        .chain((message["role"] == "tool").then_some(message))
        .map(|result| text(&result["content"]))
        .collect()
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The messages from the newest prompt on.
    fn turn(&self) -> &[Value] {
        let messages = items(&self.body["messages"]);
        &messages[messages
            .iter()
            .rposition(|m| m["role"] == "user" && results(m).is_empty())
            .unwrap_or(0)..]
    }

    /// The text of the newest user message that is not a tool result.
    pub fn prompt(&self) -> String {
        self.turn()
            .first()
            .map(|message| text(&message["content"]))
            .unwrap_or_default()
    }

    /// The tool results since that message.
    pub fn results(&self) -> Vec<String> {
        self.turn().iter().flat_map(results).collect()
    }

    pub fn system(&self) -> String {
        let messages = items(&self.body["messages"])
            .iter()
            .filter(|message| message["role"] == "system");
        [&self.body["system"]]
            .into_iter()
            .chain(messages.map(|message| &message["content"]))
            .map(text)
            .collect()
    }

    pub fn tools(&self) -> Vec<String> {
        items(&self.body["tools"])
            .iter()
            .map(|tool| text(&tool.get("function").unwrap_or(tool)["name"]))
            .collect()
    }
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn tool(name: impl Into<String>, arguments: Value) -> Self {
        Self::default().and_tool(name, arguments)
    }

    /// One more call in the same answer.
    pub fn and_tool(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    /// In place of 100 tokens in and 10 out.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self {
            usage: Some((input, output)),
            ..self
        }
    }

    /// A body that is not JSON becomes the message of an error object.
    pub fn error(status: u16, body: impl ToString) -> Self {
        let body = body.to_string();
        let wrap = |_| json!({"type": "error", "error": {"type": "invalid_request_error", "message": body}});
        Self::raw(status, serde_json::from_str(&body).unwrap_or_else(wrap))
    }

    pub fn raw(status: u16, body: Value) -> Self {
        Self {
            raw: Some((status, body.to_string())),
            ..Self::default()
        }
    }

    pub fn retry_after(status: u16, seconds: u64) -> Self {
        Self {
            retry_after: Some(seconds),
            ..Self::error(status, "slow down")
        }
    }

    /// The response breaks off midway.
    pub fn cut() -> Self {
        Self {
            cut: true,
            ..Self::text("This answer never arrives whole.")
        }
    }
}

async fn serve(listener: std::net::TcpListener, script: Arc<Script>) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let script = script.clone();
        let service = service_fn(move |request| respond(request, script.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(
    request: hyper::Request<Incoming>,
    script: Arc<Script>,
) -> anyhow::Result<Response<Channel<Bytes, std::io::Error>>> {
    let (head, body) = request.into_parts();
    let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let request = Request {
        path: head.uri.path().into(),
        headers: head.headers,
        body,
    };
    let path = request.path.clone();
    let asked = request.body["stream"].as_bool();
    let name = request.body["model"].clone();
    let answer = match path.rsplit('/').next() {
        Some("messages" | "completions" | "chat") => {
            tokio::task::spawn_blocking(move || script(&request)).await?
        }
        Some("count_tokens") => Answer::raw(200, json!({"input_tokens": 100})),
        _ => Answer::error(404, "no such path"),
    };
    let (kind, body) = match (&answer.raw, path.rsplit('/').next()) {
        (Some((_, body)), _) => (JSON, body.clone()),
        (None, Some("messages")) => anthropic(&answer, &name, asked == Some(true)),
        (None, Some("completions")) => openai(&answer, &name, asked == Some(true)),
        (None, _) => ollama(&answer, &name, asked != Some(false)),
    };
    let mut response = Response::builder()
        .status(answer.raw.map_or(200, |raw| raw.0))
        .header("content-type", kind);
    if let Some(seconds) = answer.retry_after {
        response = response.header("retry-after", seconds);
    }
    let (mut sender, channel) = Channel::new(1);
    let length = if answer.cut {
        body.len() / 2
    } else {
        body.len()
    };
    sender.send_data(Bytes::from(body).slice(..length)).await?;
    if answer.cut {
        tokio::spawn(async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            sender.abort(std::io::ErrorKind::ConnectionReset.into());
        });
    }
    Ok(response.body(channel)?)
}

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const USAGE: (u64, u64) = (100, 10);

fn id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn anthropic(answer: &Answer, model: &Value, stream: bool) -> (&'static str, String) {
    let (input, output) = answer.usage.unwrap_or(USAGE);
    let said = (!answer.text.is_empty()).then(|| json!({"type": "text", "text": answer.text}));
    let calls = answer.calls.iter();
    let calls = calls.map(|(name, input)| json!({"type": "tool_use", "id": id("toolu"), "name": name, "input": input}));
    let blocks: Vec<_> = said.into_iter().chain(calls).collect();
    let stop = if answer.calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    let message = |content: &[Value], stop: Option<&str>, output: u64| {
        json!({
            "id": id("msg"), "type": "message", "role": "assistant", "model": model, "content": content,
            "stop_reason": stop, "stop_sequence": null, "usage": {"input_tokens": input, "output_tokens": output},
        })
    };
    if !stream {
        return (JSON, message(&blocks, Some(stop), output).to_string());
    }
    let mut events = vec![json!({"type": "message_start", "message": message(&[], None, 1)})];
    for (index, mut block) in blocks.into_iter().enumerate() {
        let delta = match block.get_mut("input") {
            Some(input) => {
                json!({"type": "input_json_delta", "partial_json": std::mem::replace(input, json!({})).to_string()})
            }
            None => {
                json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})
            }
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}}));
    events.push(json!({"type": "message_stop"}));
    (
        EVENTS,
        events
            .iter()
            .map(|event| format!("event: {}\ndata: {event}\n\n", text(&event["type"])))
            .collect(),
    )
}

/// An assistant message as OpenAI and Ollama have it. They differ in how they write `arguments`.
fn chat_message(answer: &Answer, arguments: fn(&Value) -> Value) -> Value {
    let mut message = json!({"role": "assistant", "content": answer.text});
    if !answer.calls.is_empty() {
        let calls = answer
            .calls
            .iter()
            .enumerate()
            .map(|(index, (name, input))| {
                let function = json!({"name": name, "arguments": arguments(input)});
                json!({"index": index, "id": id("call"), "type": "function", "function": function})
            });
        message["tool_calls"] = calls.collect();
    }
    message
}

fn openai(answer: &Answer, model: &Value, stream: bool) -> (&'static str, String) {
    let (input, output) = answer.usage.unwrap_or(USAGE);
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
    let message = chat_message(answer, |input| input.to_string().into());
    let stop = if answer.calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    };
    let id = id("chatcmpl");
    let object = if stream {
        "chat.completion.chunk"
    } else {
        "chat.completion"
    };
    let frame = |choices: Value, usage: Value| json!({"id": id, "object": object, "created": 0, "model": model, "choices": choices, "usage": usage});
    if !stream {
        return (
            JSON,
            frame(
                json!([{"index": 0, "message": message, "finish_reason": stop}]),
                usage,
            )
            .to_string(),
        );
    }
    let said = frame(
        json!([{"index": 0, "delta": message, "finish_reason": null}]),
        Value::Null,
    );
    let end = frame(
        json!([{"index": 0, "delta": {}, "finish_reason": stop}]),
        Value::Null,
    );
    (
        EVENTS,
        format!(
            "data: {said}\n\ndata: {end}\n\ndata: {}\n\ndata: [DONE]\n\n",
            frame(json!([]), usage)
        ),
    )
}

fn ollama(answer: &Answer, model: &Value, stream: bool) -> (&'static str, String) {
    let (input, output) = answer.usage.unwrap_or(USAGE);
    let message = chat_message(answer, Value::clone);
    let done = |message: Value| {
        json!({
            "model": model, "message": message, "done": true, "done_reason": "stop",
            "prompt_eval_count": input, "eval_count": output,
        })
    };
    if !stream {
        return (JSON, done(message).to_string());
    }
    let said = json!({"model": model, "message": message, "done": false});
    (
        "application/x-ndjson",
        format!(
            "{said}\n{}\n",
            done(json!({"role": "assistant", "content": ""}))
        ),
    )
}
