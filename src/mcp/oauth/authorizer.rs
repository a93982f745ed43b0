//! Puts a token on a connection's requests, and reads from the answers whether a login is needed.

use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use jiff::Timestamp;
use reqwest::{RequestBuilder, Response, StatusCode};
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::{Notify, watch};

use super::{
    account::Account,
    keeper::Keeper,
    need::{LoginNeeded, NotAuthorized},
    token_requests::RefreshError,
};
use crate::{
    domain::{sync::lock, tasks::Tasks},
    mcp::http_headers::bearer_challenge,
};

/// It lasts as long as its bridge, across the restarts of the connection.
pub struct Authorizer {
    keeper: Arc<Keeper>,
    /// The MCP method that the server has refused with a 401, and has not accepted since. Some
    /// servers take a handshake from anyone, so the success of another method proves nothing.
    refused_method: Mutex<Option<String>>,
    login_changed: Notify,
    status_changed: watch::Sender<()>,
}

impl Authorizer {
    pub fn new(account: Account, tasks: Tasks, status_changed: watch::Sender<()>) -> Self {
        Self {
            keeper: Keeper::new(account, tasks, status_changed.clone()),
            refused_method: Mutex::default(),
            login_changed: Notify::new(),
            status_changed,
        }
    }

    /// Sends the request that `build` makes. After a 401, it is sent once more with a new token.
    pub async fn send(&self, build: impl Fn() -> RequestBuilder) -> Result<Response> {
        let mut token = None;
        if let Some(tokens) = self.keeper.tokens() {
            let has_expired = tokens.has_expired(Timestamp::now());
            token = Some(tokens.access);
            if has_expired {
                token = self.new_token(token).await?;
            }
        }
        let response = send_with(build(), token.as_deref()).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.new_token(token).await? {
            Some(token) => send_with(build(), Some(&token)).await,
            None => Ok(response),
        }
    }

    /// Absent if only a login can give one.
    async fn new_token(&self, stale: Option<String>) -> Result<Option<String>, NotAuthorized> {
        match self.keeper.replace(stale).await {
            Ok(()) => Ok(self.keeper.access_token()),
            Err(RefreshError::Ended | RefreshError::Refused(_)) => Ok(None),
            Err(error @ RefreshError::Unavailable(_)) => Err(NotAuthorized(error.to_string())),
        }
    }

    /// Takes note of the last answer to a request, and fails if that is a 401 that a login mends.
    pub fn check_answer(&self, method: &str, response: &Response) -> Result<()> {
        if response.status() != StatusCode::UNAUTHORIZED {
            let mut refused_method = lock(&self.refused_method);
            if refused_method
                .take_if(|refused| refused == method)
                .is_some()
            {
                self.status_changed.send_replace(());
            }
            return Ok(());
        }
        let has_login = matches!(*self.keeper.stored.borrow(), Ok(Some(_)));
        if has_login || bearer_challenge(response.headers()).is_some() {
            *lock(&self.refused_method) = Some(method.into());
            self.status_changed.send_replace(());
            if let Some(needed) = self.login_needed() {
                bail!(NotAuthorized(needed.to_string()));
            }
        }
        Ok(())
    }

    /// If the answer is a 403 for lack of a scope, this has the next login ask for it, and fails.
    pub async fn check_scopes(&self, response: &Response) -> Result<()> {
        if response.status() == StatusCode::FORBIDDEN
            && let Some(challenge) = bearer_challenge(response.headers())
            && let challenge = WWWAuthenticateParams::parse(challenge, response.url())
            && challenge.is_insufficient_scope()
            && let Some(scopes) = &challenge.scope
        {
            self.keeper.add_missing_scopes(scopes).await?;
            if let Some(needed) = self.login_needed() {
                bail!(needed);
            }
        }
        Ok(())
    }

    pub fn login_needed(&self) -> Option<LoginNeeded> {
        let is_refused = lock(&self.refused_method).is_some();
        let stored = self.keeper.stored.borrow();
        let reason = match &*stored {
            Ok(Some(login)) if login.tokens.is_none() => "its login has expired or was revoked",
            Ok(Some(_)) if is_refused => "the server refuses its login",
            Ok(Some(login)) if login.lacks_scopes => "the server wants more scopes than it has",
            Ok(None) if is_refused => "it has none for this `url` and `oauth`",
            Err(error) if is_refused => error.as_str(),
            _ => return None,
        };
        Some(LoginNeeded::new(&self.keeper.account.id, reason.into()))
    }

    /// Takes up a login or a logout that has just been stored.
    pub fn reload(&self) {
        *lock(&self.refused_method) = None;
        self.keeper.read_file();
        self.login_changed.notify_one();
    }

    /// Refreshes the login whenever it is due, until [`Self::reload`] is called.
    pub async fn keep_fresh_until_reload(&self) {
        tokio::select! {
            () = self.keeper.keep_fresh() => {}
            () = self.login_changed.notified() => {}
        }
    }

    /// Completes when no refresh is under way.
    pub async fn settled(&self) {
        self.keeper.settled().await;
    }
}

async fn send_with(mut request: RequestBuilder, token: Option<&str>) -> Result<Response> {
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    Ok(request.send().await.map_err(reqwest::Error::without_url)?)
}
