//! Makes a login: finds the provider, registers, and trades the redirect for tokens.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use jiff::Timestamp;
use reqwest::{
    StatusCode,
    header::{ACCEPT, HeaderMap},
};
use rmcp::transport::auth::{
    AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{
    account::Account,
    guard::Guard,
    login::{Login, Provider, Tokens},
};
use crate::{
    domain::text::one_line,
    http::client::query_value,
    mcp::http_headers::{bearer_challenge, configured_headers},
};

const CLIENT_NAME: &str = "nonnaclaw";

/// OpenID providers issue a refresh token only for this scope.
const OFFLINE_SCOPE: &str = "offline_access";

/// Where a person allows the login.
#[derive(Debug, Serialize, Deserialize)]
pub struct LoginLink {
    pub url: Url,
    pub scopes: Vec<String>,
}

/// A login that waits for its redirect.
pub struct PendingLogin {
    account: Account,
    manager: AuthorizationManager,
    provider: Provider,
    added_scopes: BTreeSet<String>,
}

impl PendingLogin {
    pub async fn begin(account: Account, redirect_uri: &Url) -> Result<(Self, LoginLink)> {
        account.open_directory()?;
        let server_url = &account.settings.url;
        let guard = Arc::new(Guard::for_server(server_url).await?);
        let mut manager =
            AuthorizationManager::new_with_oauth_http_client(server_url.clone(), guard.clone())
                .await?;
        // MCP requires `iss` only of a provider that says that it sends one.
        manager.set_allow_missing_response_issuer(true);
        let metadata = discover(&account, &guard, &manager).await?;
        manager.set_metadata(metadata.clone());
        checked_url(&metadata.authorization_endpoint, &guard).await?;
        let token_endpoint = checked_url(&metadata.token_endpoint, &guard).await?;

        // A file that cannot be read is replaced by this login.
        let previous = account.read_any().unwrap_or_default();
        let mut added_scopes = BTreeSet::new();
        if let Some(previous) = previous {
            check_same_provider(&account, &previous.provider, &metadata)?;
            if previous.made_for == account.settings {
                added_scopes = previous.added_scopes;
            }
        }
        let scopes = choose_scopes(&account, &manager, &metadata, &added_scopes).await;
        let scope_refs: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = set_up_client(&account, &mut manager, redirect_uri, &scope_refs).await?;
        let url: Url = manager.get_authorization_url(&scope_refs).await?.parse()?;

        let revocation_endpoint = metadata.additional_fields.get("revocation_endpoint");
        let is_registered = account.settings.client_id.is_none();
        let provider = Provider {
            token_endpoint,
            revocation_endpoint: revocation_endpoint.and_then(|url| url.as_str()?.parse().ok()),
            server_location: guard.server_location,
            resource: query_value(&url, "resource").unwrap_or_else(|| server_url.to_string()),
            client_id: client.client_id,
            registered_secret: client.client_secret.filter(|_| is_registered),
            takes_secret_in_form: takes_secret_only_in_form(&metadata),
            issuer: metadata.issuer,
        };
        let pending = Self {
            account,
            manager,
            provider,
            added_scopes,
        };
        Ok((pending, LoginLink { url, scopes }))
    }

    /// Stores the login. rmcp checks the redirect's `state` and `iss` before it uses the code.
    pub async fn finish(self, redirect: &Url) -> Result<()> {
        if let Some(error) = query_value(redirect, "error") {
            let issuer = query_value(redirect, "iss");
            ensure!(
                issuer.is_none() || issuer == self.provider.issuer,
                "the redirect came from another provider"
            );
            let description = query_value(redirect, "error_description").unwrap_or_default();
            let cause = one_line(&format!("{error} {description}"));
            bail!("the provider refused the login: {}", cause.trim());
        }
        let callback = AuthorizationCallback::from_redirect_url(redirect.as_str())?;
        let issuer = callback.issuer.as_deref();
        let response = self
            .manager
            .exchange_code_for_token_with_issuer(&callback.code, &callback.csrf_token, issuer)
            .await?;
        let login = Login {
            made_for: self.account.settings.clone(),
            provider: self.provider,
            tokens: Some(Tokens::new(&response, Timestamp::now())),
            added_scopes: self.added_scopes,
            lacks_scopes: false,
        };
        self.account.lock().await?.write(&login)
    }
}

async fn discover(
    account: &Account,
    guard: &Guard,
    manager: &AuthorizationManager,
) -> Result<AuthorizationMetadata> {
    let refusal = ask_without_token(account, guard).await?;
    let found = manager
        .resolve_metadata_from_challenge(bearer_challenge(&refusal))
        .await?;
    ensure!(
        found.source.is_discovered(),
        "the server publishes no OAuth metadata; if it takes a token, put that in \
         `headers.Authorization`"
    );
    let methods = &found.metadata.code_challenge_methods_supported;
    ensure!(
        methods.iter().flatten().any(|method| method == "S256"),
        "the provider does not advertise PKCE with S256, without which a login is not safe"
    );
    ensure!(
        account.settings.client_id.is_some() || found.metadata.registration_endpoint.is_some(),
        "the provider does not register clients by itself; register one there, and put its id in \
         `oauth.client_id`"
    );
    Ok(found.metadata)
}

/// The headers of the server's 401. They are empty if it gives any other answer.
async fn ask_without_token(account: &Account, guard: &Guard) -> Result<HeaderMap> {
    let url = &account.settings.url;
    let client = guard.client_for(url).await?;
    let request = client
        .post(url.clone())
        .headers(configured_headers(&account.headers)?)
        .header(ACCEPT, "application/json, text/event-stream")
        .json(&json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": {}}));
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.context("cannot reach the server")?;
    Ok(match response.status() {
        StatusCode::UNAUTHORIZED => response.headers().clone(),
        _ => HeaderMap::new(),
    })
}

async fn checked_url(text: &str, guard: &Guard) -> Result<Url> {
    let url = Url::parse(text).with_context(|| format!("the provider names {text:?} as a URL"))?;
    guard.check(&url).await?;
    Ok(url)
}

/// A client that was registered by hand belongs to one provider, and so does its secret. A client
/// id that is a URL works at any provider.
fn check_same_provider(
    account: &Account,
    previous: &Provider,
    metadata: &AuthorizationMetadata,
) -> Result<()> {
    let is_same_client = account.settings.client_id.as_ref() == Some(&previous.client_id);
    let is_portable =
        previous.client_id.starts_with("https://") && account.configured_secret()?.is_none();
    ensure!(
        !is_same_client || is_portable || previous.issuer == metadata.issuer,
        "`oauth.client_id` was used at {:?}, but the server now names the provider {:?}; if you \
         trust that, run `nonnaclaw skill logout` first",
        previous.issuer.as_deref().unwrap_or_default(),
        metadata.issuer.as_deref().unwrap_or_default(),
    );
    Ok(())
}

/// The config's scopes, or else those that the server names, and then those that it has missed.
async fn choose_scopes(
    account: &Account,
    manager: &AuthorizationManager,
    metadata: &AuthorizationMetadata,
    added_scopes: &BTreeSet<String>,
) -> Vec<String> {
    let mut scopes: IndexSet<_> = account.settings.scopes.iter().cloned().collect();
    if scopes.is_empty() {
        scopes.extend(manager.select_initial_scopes(&[]).await);
    }
    scopes.extend(added_scopes.iter().cloned());
    let mut supported = metadata.scopes_supported.iter().flatten();
    if !scopes.is_empty() && supported.any(|scope| scope == OFFLINE_SCOPE) {
        scopes.insert(OFFLINE_SCOPE.into());
    }
    scopes.into_iter().collect()
}

/// Uses the config's client, or else registers a new one.
async fn set_up_client(
    account: &Account,
    manager: &mut AuthorizationManager,
    redirect_uri: &Url,
    scopes: &[&str],
) -> Result<OAuthClientConfig> {
    let Some(client_id) = &account.settings.client_id else {
        let registering = manager.register_client(CLIENT_NAME, redirect_uri.as_str(), scopes);
        return registering
            .await
            .context("cannot register a client; one in `oauth.client_id` would be used instead");
    };
    let mut client = OAuthClientConfig::new(client_id, redirect_uri.as_str());
    client.client_secret = account.configured_secret()?.map(Into::into);
    manager.configure_client(client.clone())?;
    Ok(client)
}

fn takes_secret_only_in_form(metadata: &AuthorizationMetadata) -> bool {
    let fields = &metadata.additional_fields;
    let methods = fields.get("token_endpoint_auth_methods_supported");
    methods.and_then(Value::as_array).is_some_and(|methods| {
        let takes = |name: &str| methods.iter().any(|method| method == name);
        takes("client_secret_post") && !takes("client_secret_basic")
    })
}
