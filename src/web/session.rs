//! Signing in with the code of a link, and the cookie that follows from it.

use axum::{
    Json,
    extract::{Request, State},
    http::{
        HeaderMap,
        header::{COOKIE, ORIGIN, SET_COOKIE},
    },
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;

use super::{
    common::{Daemon, ROOT, SIGN_IN},
    document::{Page, notice_page},
    error::PageResult,
};
use crate::{
    api::{
        error::ApiResult,
        page_types::{Credential, SignOut},
        routes::extract::JsonBody,
    },
    http::credentials::header,
    store::web_secrets::WebSecret,
};

const COOKIE_NAME: &str = "nonnaclaw";

/// Lets only a browser that is signed in go on.
pub async fn require(
    State(daemon): State<Daemon>,
    request: Request,
    next: Next,
) -> PageResult<Response> {
    if is_signed_in(&daemon, request.headers()).await? {
        return Ok(next.run(request).await);
    }
    Ok(Redirect::to(SIGN_IN).into_response())
}

pub async fn is_signed_in(daemon: &Daemon, headers: &HeaderMap) -> anyhow::Result<bool> {
    match token(headers) {
        Some(secret) => daemon.is_signed_in(&Credential { secret }).await,
        None => Ok(false),
    }
}

fn token(headers: &HeaderMap) -> Option<String> {
    // Other programs on the same host may have set cookies that are not text.
    let lines = headers.get_all(COOKIE).iter();
    let lines: Vec<_> = lines
        .map(|line| String::from_utf8_lossy(line.as_bytes()))
        .collect();
    let mut cookies = lines.iter().flat_map(|line| line.split(';'));
    let token =
        cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
    token.map(String::from)
}

pub async fn page() -> Page {
    let help = html! {
        p #sign-in-error .bad role="alert" {}
        p {
            "Run " code { "nonnaclaw web" } " on the machine where the assistant runs, and open the "
            "link that it prints."
        }
        noscript { p { "The page needs JavaScript." } }
    };
    notice_page("sign-in", "Sign in", help)
}

pub async fn sign_in(
    State(daemon): State<Daemon>,
    headers: HeaderMap,
    JsonBody(code): JsonBody<Credential>,
) -> ApiResult<Response> {
    let token = daemon.sign_in(&code).await?;
    let seconds = WebSecret::Session.lifetime().as_secs();
    Ok(with_cookie(&headers, &token, seconds))
}

pub async fn sign_out(State(daemon): State<Daemon>, headers: HeaderMap) -> ApiResult<Response> {
    // With `None`, every browser would be signed out.
    let secret = Some(token(&headers).unwrap_or_default());
    daemon.sign_out(&SignOut { secret }).await?;
    Ok(with_cookie(&headers, "", 0))
}

fn with_cookie(request: &HeaderMap, token: &str, seconds: u64) -> Response {
    let is_over_tls = header(request, ORIGIN).is_some_and(|origin| origin.starts_with("https://"));
    let secure = if is_over_tls { "; Secure" } else { "" };
    let cookie = format!(
        "{COOKIE_NAME}={token}; Path={ROOT}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
    );
    ([(SET_COOKIE, cookie)], Json(())).into_response()
}
