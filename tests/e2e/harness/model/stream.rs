//! Cuts an answer into pieces, frames them as each API does, and sends them.

use std::{
    io,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::channel::Sender;
use serde_json::Value;

use super::{Answer, Api, text};

/// A long text comes in no more pieces than this, so that it stays quick to send.
const MAX_PIECES: usize = 32;
const ARGUMENT_PIECES: usize = 3;
const RELEASE_POLL: Duration = Duration::from_millis(5);
/// The time for the first half of a cut answer to reach the client.
const CUT_DELAY: Duration = Duration::from_millis(20);

pub enum Frame {
    Event(Value),
    /// A line of server-sent events that is not JSON.
    Line(&'static str),
    /// The place where a held answer waits.
    Hold,
}

pub const DONE: Frame = Frame::Line("data: [DONE]");

pub fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub fn id(prefix: &str) -> String {
    format!("{prefix}_{}", next_number())
}

fn words(text: &str) -> Vec<&str> {
    text.split_inclusive(char::is_whitespace).collect()
}

/// One piece for each word, with the space that follows it.
pub fn pieces(text: &str) -> Vec<String> {
    let words = words(text);
    let size = words.len().div_ceil(MAX_PIECES).max(1);
    words.chunks(size).map(<[_]>::concat).collect()
}

/// The JSON of a call's arguments, cut with no regard for its syntax.
pub fn argument_pieces(json: &str) -> Vec<String> {
    let characters: Vec<char> = json.chars().collect();
    let size = characters.len().div_ceil(ARGUMENT_PIECES).max(1);
    characters.chunks(size).map(String::from_iter).collect()
}

/// The answer's text as one event for each piece, with the hold in its place.
pub fn text_frames(answer: &Answer, event: impl Fn(&str) -> Value) -> Vec<Frame> {
    let frames = |text| {
        pieces(text)
            .into_iter()
            .map(|piece| Frame::Event(event(&piece)))
    };
    let Some(hold) = &answer.hold else {
        return frames(&answer.text).collect();
    };
    let mut end = 0;
    let mut words_left = hold.after_words;
    for word in words(&answer.text) {
        if words_left == 0 {
            break;
        }
        end += word.len();
        words_left -= usize::from(!word.trim().is_empty());
    }
    let (before, after) = answer.text.split_at(end);
    frames(before)
        .chain([Frame::Hold])
        .chain(frames(after))
        .collect()
}

enum Chunk {
    Data(Bytes),
    Hold,
}

pub struct Body {
    pub content_type: &'static str,
    chunks: Vec<Chunk>,
}

impl Body {
    pub fn document(document: &Value) -> Self {
        Self {
            content_type: "application/json",
            chunks: vec![Chunk::Hold, Chunk::Data(document.to_string().into())],
        }
    }

    pub fn events(api: Api, events: &[Value]) -> Self {
        let frames = events.iter().cloned().map(Frame::Event);
        let end = (api == Api::Chat).then_some(DONE);
        Self::stream(api, frames.chain(end).collect())
    }

    pub fn stream(api: Api, frames: Vec<Frame>) -> Self {
        let chunk = |frame| match frame {
            Frame::Event(event) => Chunk::Data(framed(api, &event).into()),
            Frame::Line(line) => Chunk::Data(format!("{line}\n\n").into()),
            Frame::Hold => Chunk::Hold,
        };
        Self {
            content_type: match api {
                Api::Ollama => "application/x-ndjson",
                _ => "text/event-stream",
            },
            chunks: frames.into_iter().map(chunk).collect(),
        }
    }

    pub async fn send(self, mut sender: Sender<Bytes, io::Error>, answer: Answer) {
        let chunks = if answer.cut {
            vec![Chunk::Data(self.first_half())]
        } else {
            self.chunks
        };
        for chunk in chunks {
            match chunk {
                Chunk::Data(data) => {
                    if sender.send_data(data).await.is_err() {
                        return;
                    }
                }
                Chunk::Hold => await_release(&answer).await,
            }
        }
        if answer.cut {
            tokio::time::sleep(CUT_DELAY).await;
            sender.abort(io::ErrorKind::ConnectionReset.into());
        }
    }

    fn first_half(&self) -> Bytes {
        let mut bytes = Vec::new();
        for chunk in &self.chunks {
            if let Chunk::Data(data) = chunk {
                bytes.extend_from_slice(data);
            }
        }
        bytes.truncate(bytes.len() / 2);
        bytes.into()
    }
}

fn framed(api: Api, event: &Value) -> String {
    match api {
        Api::Anthropic | Api::Responses => {
            format!("event: {}\ndata: {event}\n\n", text(&event["type"]))
        }
        Api::Chat => format!("data: {event}\n\n"),
        Api::Ollama => format!("{event}\n"),
    }
}

async fn await_release(answer: &Answer) {
    let Some(hold) = &answer.hold else { return };
    while !hold.release.load(Ordering::SeqCst) {
        tokio::time::sleep(RELEASE_POLL).await;
    }
}
