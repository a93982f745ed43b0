//! What is stored of a login. None of it can be printed, because it holds tokens.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use oauth2::TokenResponse;
use rmcp::transport::auth::OAuthTokenResponse;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{domain::time::TimeExt, policy::oauth::ServerLocation};

/// A token is refreshed when a fifth of its life is left, but no earlier than this before its end.
const MAX_REFRESH_MARGIN: Duration = Duration::from_mins(5);

/// A server decides which scopes it asks for, so it could add them without end.
const MAX_ADDED_SCOPES: usize = 64;
const MAX_SCOPE_BYTES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub made_for: LoginSettings,
    pub provider: Provider,
    /// Absent once the provider has ended the login.
    pub tokens: Option<Tokens>,
    /// The scopes that the server has asked for in its refusals. Each later login asks for them.
    pub added_scopes: BTreeSet<String>,
    /// Whether the server has refused this login for lack of a scope.
    pub lacks_scopes: bool,
}

/// The part of the config that a login is bound to. It is not used under any other.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LoginSettings {
    pub url: Url,
    pub client_id: Option<String>,
    pub scopes: BTreeSet<String>,
}

/// The authorization server, as it was at the login. The MCP server cannot name another one later.
#[derive(Clone, Serialize, Deserialize)]
pub struct Provider {
    pub issuer: Option<String>,
    pub token_endpoint: Url,
    pub revocation_endpoint: Option<Url>,
    pub server_location: ServerLocation,
    /// The MCP server's name for itself, exactly as the login sent it.
    pub resource: String,
    pub client_id: String,
    /// The secret that came with a dynamic registration. One from the config is not stored.
    pub registered_secret: Option<String>,
    /// Whether the client's secret goes in the form, and not in a header.
    pub takes_secret_in_form: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub received_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

impl Login {
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let tokens = self.tokens.iter();
        tokens
            .flat_map(|tokens| [&tokens.access].into_iter().chain(&tokens.refresh))
            .chain(&self.provider.registered_secret)
            .map(String::as_str)
    }

    /// Notes that the server wants the scopes in `list`, which spaces divide.
    pub fn add_missing_scopes(&mut self, list: &str) {
        self.lacks_scopes = true;
        for scope in list.split_whitespace() {
            if scope.len() <= MAX_SCOPE_BYTES && self.added_scopes.len() < MAX_ADDED_SCOPES {
                self.added_scopes.insert(scope.into());
            }
        }
    }
}

impl Tokens {
    pub fn new(response: &OAuthTokenResponse, now: Timestamp) -> Self {
        // Some providers write 0 for a token that never expires.
        let lifetime = response.expires_in().filter(|time| !time.is_zero());
        Self {
            access: response.access_token().secret().clone(),
            refresh: response.refresh_token().map(|token| token.secret().clone()),
            received_at: now,
            expires_at: lifetime.map(|lifetime| now.plus(lifetime)),
        }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|time| time <= now)
    }

    /// When they are to be refreshed. Without a refresh token, it is when the login ends.
    pub fn due_at(&self) -> Option<Timestamp> {
        let expires_at = self.expires_at?;
        if self.refresh.is_none() {
            return Some(expires_at);
        }
        let lifetime = expires_at.elapsed_since(self.received_at);
        Some(expires_at.minus((lifetime / 5).min(MAX_REFRESH_MARGIN)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_due_shortly_before_it_expires() {
        // The lifetime, the refresh token, and the seconds after which the token is due.
        let cases = [
            (Some(3600), Some("r"), Some(3300)),
            (Some(10), Some("r"), Some(8)),
            (Some(10), None, Some(10)),
            (Some(0), Some("r"), None),
            (None, Some("r"), None),
        ];
        for (lifetime, refresh, due) in cases {
            let response = json!({
                "access_token": "a",
                "token_type": "Bearer",
                "expires_in": lifetime,
                "refresh_token": refresh,
            });
            let response = serde_json::from_value(response).unwrap();
            let tokens = Tokens::new(&response, Timestamp::UNIX_EPOCH);
            assert_eq!(tokens.due_at().map(Timestamp::as_second), due);
        }
    }
}
