//! The HTTP headers by which a remote server learns who we are, or asks for that.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};

use crate::config::desired::Text;

/// The skill's `headers`. An `Authorization` secret that names no scheme is sent as a bearer token.
pub fn configured_headers(headers: &BTreeMap<String, Text>) -> Result<HeaderMap> {
    let mut configured = HeaderMap::new();
    for (name, text) in headers {
        let name = HeaderName::try_from(name)?;
        let value = text.expose().map_err(|reason| anyhow!(reason))?;
        let is_bare_token =
            name == AUTHORIZATION && matches!(text, Text::Secret(_)) && !value.contains(' ');
        let scheme = if is_bare_token { "Bearer " } else { "" };
        let value = HeaderValue::try_from(format!("{scheme}{value}"))
            .with_context(|| format!("the header {name} is not valid"))?;
        configured.insert(name, value);
    }
    Ok(configured)
}

/// The `WWW-Authenticate` header that asks for a bearer token, if there is one.
pub fn bearer_challenge(headers: &HeaderMap) -> Option<&str> {
    let values = headers.get_all(WWW_AUTHENTICATE).into_iter();
    let mut challenges = values.filter_map(|value| value.to_str().ok());
    challenges.find(|challenge| {
        let mut words = challenge.split([' ', ',']);
        words.any(|word| word.eq_ignore_ascii_case("bearer"))
    })
}
