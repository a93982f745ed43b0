//! Keeps other sites from using, reading or framing the page.

use axum::{
    extract::Request,
    http::{
        HeaderMap, HeaderValue, Method, StatusCode,
        header::{HOST, ORIGIN},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{api::error::ApiError, http::credentials::header};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// A response keeps any of these that it has set itself.
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];

const REFUSAL: &str = "This request does not come from the page itself. A proxy in front of the \
                       page must pass on the Host header.";

pub async fn protect(request: Request, next: Next) -> Response {
    let mut response = if is_from_this_page(request.method(), request.headers()) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, ApiError::refused(REFUSAL)).into_response()
    };
    for (name, value) in HEADERS {
        let entry = response.headers_mut().entry(name);
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Another port of the same host counts as the same site, and so gets the cookie sent for it. Only
/// the origin tells the two apart. Any site may link to a screen.
fn is_from_this_page(method: &Method, headers: &HeaderMap) -> bool {
    if let Some(origin) = header(headers, ORIGIN) {
        let authority = origin
            .strip_prefix("http://")
            .or(origin.strip_prefix("https://"));
        return authority.is_some() && authority == header(headers, HOST);
    }
    let is_foreign = matches!(
        header(headers, "sec-fetch-site"),
        Some("same-site" | "cross-site")
    );
    let is_visit = header(headers, "sec-fetch-dest") == Some("document");
    method.is_safe() && (!is_foreign || is_visit)
}
