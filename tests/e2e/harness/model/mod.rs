//! A scripted model server. By path, it speaks Anthropic Messages, OpenAI Responses, Chat
//! Completions and Ollama's own API, streamed or not as asked.

mod answer;
mod anthropic;
mod chat;
mod ollama;
mod request;
mod responses;
mod stream;

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Channel};
use hyper::{Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::sync::oneshot;

use self::stream::Body;
pub use self::{
    answer::{Answer, Quirk},
    request::{Api, Request, items, text},
    stream::{Frame, next_number},
};

type Script = dyn Fn(&Request) -> Answer + Send + Sync;

pub struct Model {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    _stop_on_drop: oneshot::Sender<()>,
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

    /// Frees the memory of the requests so far.
    pub fn forget_requests(&self) {
        self.requests.lock().unwrap().clear();
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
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
    let bytes = body.collect().await?.to_bytes();
    let request = Arc::new(Request {
        arrived: std::time::Instant::now(),
        path: head.uri.path().into(),
        headers: head.headers,
        body: serde_json::from_slice(&bytes).unwrap_or_default(),
        bytes,
    });
    let answer = if Api::at(&request.path).is_some() {
        let request = request.clone();
        tokio::task::spawn_blocking(move || script(&request)).await?
    } else {
        unscripted(&request.path)
    };
    let body = encode(&answer, &request);
    let mut response = Response::builder()
        .status(answer.raw.as_ref().map_or(200, |raw| raw.0))
        .header("content-type", body.content_type);
    if let Some(seconds) = answer.retry_after {
        response = response.header("retry-after", seconds);
    }
    let (sender, channel) = Channel::new(1);
    tokio::spawn(body.send(sender, answer));
    Ok(response.body(channel)?)
}

/// Answers the paths that do not reach the script.
fn unscripted(path: &str) -> Answer {
    match path.rsplit('/').next() {
        Some("count_tokens") => Answer::raw(200, json!({"input_tokens": 100})),
        Some("show") => Answer::raw(200, ollama::show()),
        _ => Answer::error(404, "no such path"),
    }
}

fn encode(answer: &Answer, request: &Request) -> Body {
    if let Some((_, document)) = &answer.raw {
        return Body::document(document);
    }
    let api = request.api();
    if let Some(events) = &answer.events {
        return Body::events(api, events);
    }
    if !request.is_streamed() && answer.error_in_stream.is_none() {
        let whole = match api {
            Api::Anthropic => anthropic::whole,
            Api::Responses => responses::whole,
            Api::Chat => chat::whole,
            Api::Ollama => ollama::whole,
        };
        return Body::document(&whole(answer, request));
    }
    let stream = match api {
        Api::Anthropic => anthropic::stream,
        Api::Responses => responses::stream,
        Api::Chat => chat::stream,
        Api::Ollama => ollama::stream,
    };
    let mut frames = stream(answer, request);
    for quirk in answer.quirks {
        quirk(&mut frames, request);
    }
    Body::stream(api, frames)
}
