//! Reads a model's response as it comes: server-sent events, lines of JSON, or one document.

use std::{io, time::Duration};

use futures::TryStreamExt;
use reqwest::RequestBuilder;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use super::{
    request::{Decoder, Request},
    split_characters::CharacterJoiner,
};
use crate::{
    agent::{
        exact::wrap_numbers,
        output::{DraftTimer, TurnOutput},
        reporter::Reporter,
    },
    wire::{
        Api,
        cause::Cause,
        fault::Fault,
        json::{repair, utf8_lossy},
        markup::has_unopened_reasoning,
        text::keep_ends,
        usage::{ReportedUsage, Tokens},
    },
};

/// How long to wait for the counts of tokens, and for the end of the response, after the answer.
const LAST_EVENT_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_QUOTED_BYTES: usize = 300;

/// Gives the response to `decoder`, and returns the tokens that the server counted.
pub async fn receive(
    http: RequestBuilder,
    request: &Request,
    decoder: &mut impl Decoder,
    reporter: &mut Reporter<'_>,
    output: Option<&TurnOutput>,
) -> Result<Tokens, Fault> {
    let response = http.send().await.map_err(|_| broke_off())?;
    let status = response.status();
    if !status.is_success() {
        let headers = response.headers().clone();
        let body = response.text().await.unwrap_or_default();
        return Err(Fault::from_response(status.as_u16(), &headers, &body));
    }

    let mut lines =
        StreamReader::new(response.bytes_stream().map_err(io::Error::other)).split(b'\n');
    let has_json_lines = request.model.api == Api::Ollama && request.streams();
    let mut usage = ReportedUsage::default();
    let mut document = String::new();
    let mut joiner = CharacterJoiner::default();
    let mut timer = DraftTimer::default();
    loop {
        let line = tokio::select! {
            line = lines.next_segment() => line,
            () = timer.wait() => {
                let text = decoder.text();
                let may_be_reasoning = request.learnt.has_unopened_reasoning && !has_unopened_reasoning(text);
                if let Some(output) = output.filter(|_| !may_be_reasoning) {
                    reporter.draft(output.draft(text)).await;
                }
                continue;
            }
            () = async { tokio::time::sleep(LAST_EVENT_TIMEOUT).await }, if decoder.is_finished() => break,
        };
        let Ok(Some(line)) = line else { break };
        let line = utf8_lossy(&line);
        let Some(event) = line
            .strip_prefix("data:")
            .or(has_json_lines.then_some(&line))
        else {
            if !document.is_empty() || !is_event_field(&line) {
                document += &line;
            }
            continue;
        };
        if event.trim_start().starts_with('{') {
            for event in joiner.push(event) {
                read_event(&event, decoder, &mut usage)?;
            }
            timer.note_change();
        }
    }
    if let Some(event) = joiner.finish() {
        read_event(&event, decoder, &mut usage)?;
    }

    if !decoder.is_finished() && !document.is_empty() {
        let document = repair(document.as_bytes());
        check(&document, &mut usage)?;
        decoder
            .read_whole(&wrap_numbers(&document))
            .map_err(|_| unreadable(&document))?;
    }
    if !decoder.is_finished() {
        return Err(broke_off());
    }
    Ok(usage.tokens())
}

fn read_event(
    event: &str,
    decoder: &mut impl Decoder,
    usage: &mut ReportedUsage,
) -> Result<(), Fault> {
    check(event, usage)?;
    decoder
        .read_event(&wrap_numbers(event))
        .map_err(|_| unreadable(event))
}

/// Whether a line is blank, a comment, or a field of an event other than its data.
fn is_event_field(line: &str) -> bool {
    let starts = [":", "event:", "id:", "retry:"];
    line.trim().is_empty() || starts.iter().any(|start| line.starts_with(start))
}

/// Fails if `json` is an error, and otherwise takes the counts of tokens from it.
fn check(json: &str, usage: &mut ReportedUsage) -> Result<(), Fault> {
    if let Some(fault) = Fault::from_event(json) {
        return Err(fault);
    }
    usage.merge(ReportedUsage::read_bytes(json.as_bytes()));
    Ok(())
}

fn broke_off() -> Fault {
    Fault::new(Cause::Busy, "the model's answer broke off")
}

fn unreadable(text: &str) -> Fault {
    let text = keep_ends(text, MAX_QUOTED_BYTES);
    Fault::new(
        Cause::Busy,
        format!("the model's answer cannot be read: {text}"),
    )
}
