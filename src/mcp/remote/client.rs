//! Makes single HTTP requests to one server, with the headers that its session needs.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::{Result, bail};
use bytes::Bytes;
use reqwest::{
    RequestBuilder, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue},
    redirect,
};
use serde_json::Value;
use tokio::sync::{Notify, watch};
use url::Url;

use super::mirror;
use crate::{
    config::desired::Text,
    domain::sync::lock,
    http::client::builder_for,
    mcp::{
        http_headers::configured_headers,
        oauth::Authorizer,
        protocol::{EVENT_STREAM, INITIALIZE, INITIALIZED, SESSION_HEADER, VERSION_HEADER},
        tool_list::ToolList,
    },
};

/// The limit on the URLs that one request visits through redirects, including the first.
const MAX_URLS_VISITED: usize = 5;

pub struct HttpClient {
    http: reqwest::Client,
    url: Url,
    /// Absent if the config sets the `Authorization` header.
    authorizer: Option<Arc<Authorizer>>,
    /// Where a server with the legacy transport has told us to post.
    legacy_endpoint: watch::Sender<Option<Url>>,
    /// The session id and the revision, once the handshake has given them.
    session_headers: Mutex<HeaderMap>,
    session_started: Notify,
    tools: ToolList,
}

impl HttpClient {
    pub fn new(
        url: &Url,
        headers: &BTreeMap<String, Text>,
        authorizer: Option<Arc<Authorizer>>,
        tools: ToolList,
    ) -> Result<Self> {
        let headers = configured_headers(headers)?;
        let http = builder_for(url)
            .default_headers(headers)
            .redirect(same_origin_redirects(url))
            .build()?;
        Ok(Self {
            http,
            url: url.clone(),
            authorizer,
            legacy_endpoint: watch::Sender::default(),
            session_headers: Mutex::default(),
            session_started: Notify::new(),
            tools,
        })
    }

    /// Posts one message. `body` is its text, and `message` is the same text parsed.
    pub async fn post(&self, body: String, message: &Value) -> Result<Response> {
        let method = message["method"].as_str().unwrap_or_default();
        let session_headers = if method == INITIALIZE {
            HeaderMap::new()
        } else {
            lock(&self.session_headers).clone()
        };
        let body = Bytes::from(body);
        let request = || {
            self.http
                .post(self.post_url())
                .headers(session_headers.clone())
                .headers(mirror::headers(message, &self.tools.get()))
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, "application/json, text/event-stream")
                .body(body.clone())
        };
        let response = self.send(request).await?;
        self.check_authorized(method, &response)?;

        let status = response.status();
        if status.is_redirection() {
            bail!("it answered HTTP {status}; set `url` to where that leads");
        }
        if method == INITIALIZE
            && let Some(session_id) = response.headers().get(SESSION_HEADER)
        {
            lock(&self.session_headers).insert(SESSION_HEADER, session_id.clone());
        }
        if method == INITIALIZED && !self.uses_legacy_transport() {
            self.session_started.notify_one();
        }
        Ok(response)
    }

    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        match &self.authorizer {
            Some(authorizer) => authorizer.send(request).await,
            None => Ok(request()
                .send()
                .await
                .map_err(reqwest::Error::without_url)?),
        }
    }

    /// Fails if the answer to `method` is a 401.
    pub fn check_authorized(&self, method: &str, response: &Response) -> Result<()> {
        if let Some(authorizer) = &self.authorizer {
            authorizer.check_answer(method, response)?;
        }
        let status = response.status();
        if status == StatusCode::UNAUTHORIZED {
            bail!("it answered HTTP {status}; check the skill's `headers`");
        }
        Ok(())
    }

    /// Fails if the answer says that the login lacks a scope.
    pub async fn check_scopes(&self, response: &Response) -> Result<()> {
        match &self.authorizer {
            Some(authorizer) => authorizer.check_scopes(response).await,
            None => Ok(()),
        }
    }

    fn post_url(&self) -> Url {
        let legacy_endpoint = self.legacy_endpoint.borrow();
        legacy_endpoint.as_ref().unwrap_or(&self.url).clone()
    }

    /// Asks for an event stream, which continues after `last_event_id` if there is one. The
    /// response may be a refusal.
    pub async fn get_events(&self, last_event_id: Option<&str>) -> Result<Response> {
        let session_headers = lock(&self.session_headers).clone();
        let request = || {
            let mut request = self.http.get(self.url.clone());
            if let Some(last_event_id) = last_event_id {
                request = request.header("last-event-id", last_event_id);
            }
            request
                .headers(session_headers.clone())
                .header(ACCEPT, EVENT_STREAM)
        };
        self.send(request).await
    }

    pub fn session_id(&self) -> Option<HeaderValue> {
        lock(&self.session_headers).get(SESSION_HEADER).cloned()
    }

    /// Completes when the next Streamable HTTP session has finished its handshake.
    pub async fn session_started(&self) {
        self.session_started.notified().await;
    }

    pub fn has_negotiated_version(&self) -> bool {
        lock(&self.session_headers).contains_key(VERSION_HEADER)
    }

    pub fn set_negotiated_version(&self, version: HeaderValue) {
        lock(&self.session_headers).insert(VERSION_HEADER, version);
    }

    pub fn uses_legacy_transport(&self) -> bool {
        self.legacy_endpoint.borrow().is_some()
    }

    /// Posts go to `path` from now on. It must be on the server's own origin.
    pub fn set_legacy_endpoint(&self, path: &str) -> Result<()> {
        match self.url.join(path) {
            Ok(endpoint) if endpoint.origin() == self.url.origin() => {
                self.legacy_endpoint.send_replace(Some(endpoint));
                Ok(())
            }
            _ => bail!("it named an endpoint on another origin"),
        }
    }

    pub async fn wait_for_legacy_endpoint(&self) -> Result<()> {
        let mut endpoint = self.legacy_endpoint.subscribe();
        endpoint.wait_for(Option::is_some).await?;
        Ok(())
    }
}

/// The configured headers are secret, so a redirect to another origin is never followed. Only 307
/// and 308 are followed, because the other statuses would turn a POST into a GET.
fn same_origin_redirects(url: &Url) -> redirect::Policy {
    let origin = url.origin();
    redirect::Policy::custom(move |attempt| {
        let keeps_method = matches!(
            attempt.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
        if keeps_method
            && attempt.url().origin() == origin
            && attempt.previous().len() < MAX_URLS_VISITED
        {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}
