//! Checks of a request's head that several listeners make.

use std::net::IpAddr;

use hyper::{
    HeaderMap,
    header::{AsHeaderName, HOST, HeaderValue},
    http::uri::Authority,
};
use subtle::ConstantTimeEq;

pub fn has_bearer_token(authorization: Option<&HeaderValue>, token: &str) -> bool {
    let parts = authorization.and_then(|value| value.to_str().ok()?.split_once(' '));
    parts.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && !token.is_empty()
            && bool::from(token.as_bytes().ct_eq(given.as_bytes()))
    })
}

/// The request's `Host`, if it is localhost, an address, or one of the `listed` names. Any other can
/// be the name of a site that DNS has rebound to us.
pub fn allowed_host(headers: &HeaderMap, listed: &[String]) -> Option<Authority> {
    let host: Authority = header(headers, HOST)?.parse().ok()?;
    is_allowed_host(&host, listed).then_some(host)
}

pub fn is_allowed_host(host: &Authority, listed: &[String]) -> bool {
    let is_listed = |name: &String| name.eq_ignore_ascii_case(host.host()) || host == name.as_str();
    is_loopback(host) || address_of(host).is_some() || listed.iter().any(is_listed)
}

pub fn is_loopback(host: &Authority) -> bool {
    host.host().eq_ignore_ascii_case("localhost")
        || address_of(host).is_some_and(|address| address.is_loopback())
}

fn address_of(host: &Authority) -> Option<IpAddr> {
    host.host().trim_matches(['[', ']']).parse().ok()
}

/// A header that is not text reads as empty, and not as absent.
pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    let value = headers.get(name)?;
    Some(value.to_str().unwrap_or_default())
}
