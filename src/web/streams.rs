//! What the page gets besides HTML: the news of a change, and a group's files.

use std::{convert::Infallible, path::Path};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{
        HeaderMap,
        header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE},
    },
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
    routing::get,
};
use futures::stream;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{common::Daemon, error::PageResult, session::is_signed_in};
use crate::{
    api::{
        error::ApiResult,
        page_types::{ChangesQuery, FileQuery},
        routes::extract::{PathParam, QueryParams},
    },
    domain::names::Name,
    sandbox::workspace::name_as_sent,
};

pub const CHANGES: &str = "/web/changes";
pub const FILE: &str = "/web/file/{group}";

/// None of these can hold a script.
const PHOTO_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];

pub fn routes() -> Router<Daemon> {
    Router::new()
        .route(CHANGES, get(changes))
        .route(FILE, get(file))
}

/// The stream ends when the daemon stops, or the browser is signed out.
async fn changes(
    State(daemon): State<Daemon>,
    headers: HeaderMap,
    QueryParams(query): QueryParams<ChangesQuery>,
) -> ApiResult<Response> {
    let changes = daemon.changes(&query).await?;
    let state = (changes, daemon, headers);
    let events = stream::unfold(state, async |(mut changes, daemon, headers)| {
        changes.next().await.ok()?;
        let is_allowed = is_signed_in(&daemon, &headers).await.ok()?;
        let event = Ok::<_, Infallible>(Event::default().data("changed"));
        is_allowed.then_some((event, (changes, daemon, headers)))
    });
    // Without these, a proxy would hold the events back, or close a quiet stream.
    let events = Sse::new(events).keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

/// The type of a file that the page may show as a photo.
pub fn photo_type(path: &str) -> Option<&'static str> {
    let guess = mime_guess::from_path(path).first_raw();
    guess.filter(|kind| PHOTO_TYPES.contains(kind))
}

pub fn file_name(path: &str) -> &str {
    let path = name_as_sent(path).unwrap_or(path);
    let name = Path::new(path).file_name();
    name.and_then(|name| name.to_str()).unwrap_or(path)
}

/// A browser never opens it as a document of this site, whatever it holds.
async fn file(
    State(daemon): State<Daemon>,
    PathParam(group): PathParam<Name>,
    QueryParams(query): QueryParams<FileQuery>,
) -> PageResult<Response> {
    let chunks = daemon.file(&group, &query).await?;
    let name = utf8_percent_encode(file_name(&query.path), NON_ALPHANUMERIC);
    let kind = photo_type(&query.path).unwrap_or("application/octet-stream");
    let headers = [
        (CONTENT_TYPE, kind),
        (
            CONTENT_DISPOSITION,
            &format!("attachment; filename*=UTF-8''{name}"),
        ),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox"),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}
