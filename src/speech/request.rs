//! One request to a transcription server.

use std::time::Duration;

use hyper::StatusCode;
use reqwest::{
    Response,
    multipart::{Form, Part},
    redirect::Policy,
};
use serde::Deserialize;
use serde_json::Value;

use super::note::VoiceNote;
use crate::{
    config::desired::Transcriber,
    domain::{
        redact,
        text::{clip, one_line},
    },
    http::client,
    wire::{fault::Fault, json::repair},
};

/// A request may take this long, and a second more for each second of speech at a low bit rate.
const MIN_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_TIMEOUT: Duration = Duration::from_mins(20);
const BYTES_PER_SECOND: usize = 2000;

const MAX_RESPONSE_BYTES: usize = 4 << 20;
const MAX_QUOTED_BYTES: usize = 300;

/// These say nothing about the audio.
const OUTAGE_STATUSES: [StatusCode; 4] = [
    StatusCode::PAYMENT_REQUIRED,
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
];

/// The header of a WAV file with one second of 16-bit samples, in one channel at 16 kHz.
const WAV_HEADER: &[u8] =
    b"RIFF\x24\x7d\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x80\x3e\0\0\0\x7d\0\0\x02\0\x10\0data\0\x7d\0\0";
const WAV_SAMPLE_BYTES: usize = 32_000;

#[derive(Deserialize)]
pub(super) struct Transcript {
    pub text: String,
    /// It has `seconds`, or `input_tokens` and `output_tokens`, or nothing.
    #[serde(default)]
    pub usage: Value,
}

pub(super) struct RequestError {
    pub cause: String,
    /// No other audio would fare better.
    pub is_outage: bool,
}

impl RequestError {
    fn outage(cause: String) -> Self {
        Self {
            cause,
            is_outage: true,
        }
    }

    fn unclear(cause: String) -> Self {
        Self {
            cause,
            is_outage: false,
        }
    }

    fn of_transport(error: reqwest::Error) -> Self {
        let is_outage = error.is_connect() || error.is_builder();
        let error = anyhow::Error::from(error.without_url());
        let cause = format!(
            "the transcription server did not answer: {}",
            error.root_cause()
        );
        Self { cause, is_outage }
    }
}

/// Has the server transcribe a second of silence, to see whether it works at all.
pub async fn probe(server: &Transcriber) -> Result<(), String> {
    let silence = VoiceNote {
        bytes: [WAV_HEADER, &[0; WAV_SAMPLE_BYTES]].concat().into(),
        extension: "wav",
    };
    match send(server, &silence, None).await {
        Ok(_) => Ok(()),
        Err(error) => Err(error.cause),
    }
}

/// `hint` is a word for the server to spell right. A `prompt` in the config takes its place.
pub(super) async fn send(
    server: &Transcriber,
    note: &VoiceNote,
    hint: Option<&str>,
) -> Result<Transcript, RequestError> {
    // A redirect could carry the key to another server.
    let client = client::builder_for(&server.url)
        .redirect(Policy::none())
        .build();
    let url = client::join(&server.url, "audio/transcriptions");
    let speech = Duration::from_secs((note.bytes.len() / BYTES_PER_SECOND) as u64);
    let mut request = client
        .map_err(RequestError::of_transport)?
        .post(url)
        .timeout((MIN_TIMEOUT + speech).min(MAX_TIMEOUT))
        .multipart(form(server, note, hint).map_err(RequestError::of_transport)?);
    if let Some(key) = &server.key {
        request = request.bearer_auth(key.expose().map_err(RequestError::outage)?);
    }
    let response = request.send().await.map_err(RequestError::of_transport)?;
    let status = response.status();
    let headers = response.headers().clone();
    let body = read_body(response).await?;
    if status.is_success() {
        return serde_json::from_str(&body).map_err(|_| {
            RequestError::unclear(format!(
                "the transcription server gave no text: {}",
                quote(&body)
            ))
        });
    }
    // This reply is not quoted, since some servers repeat a part of the key in it.
    if status == StatusCode::UNAUTHORIZED {
        let cause = "the transcription server refuses the key, or needs one";
        return Err(RequestError::outage(cause.into()));
    }
    let fault = Fault::from_response(status.as_u16(), &headers, &body);
    let words = quote(fault.servers_words());
    Err(RequestError {
        cause: format!(
            "the transcription server answered {}: {words}",
            status.as_u16()
        ),
        is_outage: OUTAGE_STATUSES.contains(&status),
    })
}

fn form(server: &Transcriber, note: &VoiceNote, hint: Option<&str>) -> reqwest::Result<Form> {
    let mime = mime_guess::from_ext(note.extension).first_or_octet_stream();
    let file = Part::stream_with_length(note.bytes.clone(), note.bytes.len() as u64)
        .file_name(format!("note.{}", note.extension))
        .mime_str(mime.as_ref())?;
    let mut form = Form::new().text("model", server.model.clone());
    for (name, value) in &server.extra {
        form = form.text(name.clone(), value.clone());
    }
    if let Some(hint) = hint.filter(|_| !server.extra.contains_key("prompt")) {
        form = form.text("prompt", hint.to_owned());
    }
    Ok(form.part("file", file))
}

async fn read_body(mut response: Response) -> Result<String, RequestError> {
    let mut body = Vec::new();
    while body.len() < MAX_RESPONSE_BYTES
        && let Some(chunk) = response.chunk().await.map_err(RequestError::of_transport)?
    {
        body.extend(chunk);
    }
    Ok(repair(&body).into())
}

fn quote(text: &str) -> String {
    one_line(&clip(&redact::text(text), MAX_QUOTED_BYTES))
}
