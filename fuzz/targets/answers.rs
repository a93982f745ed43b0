//! The readers of what a model's server sends.

use nonnaclaw::{
    agent::streams::{Anthropic, Chat, Decoder, Ollama, Responses},
    wire::fault::Fault,
};

/// A description has a short introduction, and at most 600 bytes of the server's own words.
const MAX_DESCRIPTION_BYTES: usize = 750;

/// `events` are the JSON documents of one answer, between tabs.
pub fn stream(events: &str) {
    decode::<Anthropic>(events);
    decode::<Chat>(events);
    decode::<Ollama>(events);
    decode::<Responses>(events);
}

fn decode<D: Decoder + Default>(events: &str) {
    let mut whole = D::default();
    if whole.read_whole(events).is_ok() {
        check_reply(whole);
    }
    let mut streamed = D::default();
    for event in events.split('\t') {
        let was_finished = streamed.is_finished();
        if streamed.read_event(event).is_err() {
            return;
        }
        assert!(streamed.is_finished() || !was_finished, "it began again");
    }
    check_reply(streamed);
}

fn check_reply(decoder: impl Decoder) {
    if decoder.is_finished()
        && let Ok(reply) = decoder.into_reply(String::new())
    {
        let stored = serde_json::to_string(&reply.answer).unwrap();
        let read_back = serde_json::from_str(&stored);
        let answers = [reply.answer, read_back.expect("it cannot be read back")];
        assert_eq!(answers[0].text, answers[1].text);
        assert_eq!(answers[0].calls.len(), answers[1].calls.len());
    }
}

pub fn fault([status, body]: [&str; 2]) {
    let status = status.parse().unwrap_or(500);
    let from_response = Fault::from_response(status, &Default::default(), body);
    for fault in Fault::from_event(body).into_iter().chain([from_response]) {
        assert!(fault.description.len() <= MAX_DESCRIPTION_BYTES, "{fault}");
        if let Some(index) = fault.tool_index() {
            assert!(fault.description.contains(&index.to_string()));
        }
    }
}
