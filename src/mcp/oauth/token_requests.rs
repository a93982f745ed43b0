//! Refreshes and revokes a stored login. rmcp's own refresh would respell the `resource`, and does
//! not tell a refused client from a provider that is down.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use oauth2::HttpResponse;
use reqwest::{
    StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::{
    guard::{Guard, read_whole},
    login::{Provider, Tokens},
};
use crate::domain::text::{clip, one_line};

const MAX_QUOTED_ERROR_BYTES: usize = 60;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum RefreshError {
    /// The tokens will never work again.
    #[error("the login has ended")]
    Ended,
    /// The tokens are kept, because a corrected `client_secret` may make them work again.
    #[error("the login was not refreshed: {0}")]
    Refused(String),
    /// This says nothing about the login.
    #[error("cannot refresh its login for now: {0}")]
    Unavailable(String),
}

impl From<anyhow::Error> for RefreshError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(format!("{error:#}"))
    }
}

#[derive(Deserialize)]
struct ErrorAnswer {
    error: String,
}

pub struct TokenClient<'a> {
    pub provider: &'a Provider,
    pub secret: Option<&'a str>,
}

impl TokenClient<'_> {
    pub async fn refresh(&self, old: &Tokens) -> Result<Tokens, RefreshError> {
        let Some(refresh_token) = &old.refresh else {
            return Err(if old.has_expired(Timestamp::now()) {
                RefreshError::Ended
            } else {
                RefreshError::Refused("it has no refresh token".into())
            });
        };
        let form = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token.as_str()),
            ("resource", self.provider.resource.as_str()),
        ];
        let answer = self.post(&self.provider.token_endpoint, form).await?;
        let response = serde_json::from_slice(answer.body()).ok();
        let Some(response) = response.filter(|_| answer.status().is_success()) else {
            return Err(classify_failure(answer.status(), answer.body()));
        };
        let mut tokens = Tokens::new(&response, Timestamp::now());
        tokens.refresh.get_or_insert_with(|| refresh_token.clone());
        Ok(tokens)
    }

    pub async fn revoke(&self, tokens: &Tokens) -> Result<()> {
        let endpoint = self.provider.revocation_endpoint.as_ref();
        let endpoint = endpoint.context("the provider offers no way to do that")?;
        let token = tokens.refresh.as_ref().unwrap_or(&tokens.access);
        let answer = self.post(endpoint, vec![("token", token.as_str())]).await?;
        let status = answer.status();
        ensure!(status.is_success(), "the provider answered HTTP {status}");
        Ok(())
    }

    async fn post<'a>(
        &'a self,
        endpoint: &Url,
        mut form: Vec<(&'a str, &'a str)>,
    ) -> Result<HttpResponse> {
        let guard = Guard::for_location(self.provider.server_location);
        let client = guard.client_for(endpoint).await?;
        let mut request = client
            .post(endpoint.clone())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let client_id = self.provider.client_id.as_str();
        match self.secret {
            None => form.push(("client_id", client_id)),
            Some(secret) if self.provider.takes_secret_in_form => {
                form.extend([("client_id", client_id), ("client_secret", secret)]);
            }
            Some(secret) => request = request.basic_auth(encode(client_id), Some(encode(secret))),
        }
        let request = request.body(serde_urlencoded::to_string(form)?);
        read_whole(request.send().await?).await
    }
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Some providers send an OAuth error with the status 200.
fn classify_failure(status: StatusCode, body: &[u8]) -> RefreshError {
    let is_busy = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let answer = serde_json::from_slice::<ErrorAnswer>(body).ok();
    let code = answer.filter(|_| !is_busy).map(|answer| answer.error);
    match code.as_deref() {
        Some("invalid_grant") => RefreshError::Ended,
        None | Some("server_error" | "temporarily_unavailable") => {
            RefreshError::Unavailable(format!("the provider answered HTTP {status}, and no token"))
        }
        Some(code) => RefreshError::Refused(one_line(&clip(code, MAX_QUOTED_ERROR_BYTES))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refused_grant_ends_a_login() {
        let cases = [
            (400, r#"{"error": "invalid_grant"}"#, "Ended"),
            (401, r#"{"error": "invalid_client"}"#, "Refused"),
            (200, r#"{"error": "bad_refresh_token"}"#, "Refused"),
            (400, r#"{"error": "server_error"}"#, "Unavailable"),
            (503, r#"{"error": "invalid_grant"}"#, "Unavailable"),
            (429, r#"{"error": "slow_down"}"#, "Unavailable"),
            (403, "<html>", "Unavailable"),
            (307, "", "Unavailable"),
        ];
        for (status, body, expected) in cases {
            let error = classify_failure(StatusCode::from_u16(status).unwrap(), body.as_bytes());
            assert!(format!("{error:?}").starts_with(expected), "{body}");
        }
    }
}
