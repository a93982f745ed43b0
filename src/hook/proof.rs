//! Checks that a request comes from someone who has a hook's secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use hyper::{HeaderMap, header::AUTHORIZATION};
use sha2::Sha256;

use crate::{config::desired::Hook, http::credentials::has_bearer_token};

pub fn is_proved(hook: &Hook, headers: &HeaderMap, body: &[u8]) -> bool {
    let Ok(secret) = hook.secret.expose() else {
        return false;
    };
    let Some(name) = &hook.signature_header else {
        return has_bearer_token(headers.get(AUTHORIZATION), secret);
    };
    let signature = headers.get(name).and_then(|value| value.to_str().ok());
    signature.is_some_and(|signature| is_signature_of(body, secret, signature))
}

/// Whether a request whose body could not be read may be from the hook's sender. A signature cannot
/// be checked without the body, so any counts.
pub fn may_be_proved(hook: &Hook, headers: &HeaderMap) -> bool {
    match &hook.signature_header {
        Some(name) => headers.contains_key(name),
        None => is_proved(hook, headers, &[]),
    }
}

fn is_signature_of(body: &[u8], secret: &str, written: &str) -> bool {
    let written = written.trim_start_matches("sha256=");
    let decoded = hex::decode(written).or_else(|_| BASE64_STANDARD.decode(written));
    let (Ok(signature), Ok(hmac)) = (decoded, Hmac::<Sha256>::new_from_slice(secret.as_bytes()))
    else {
        return false;
    };
    hmac.chain_update(body).verify_slice(&signature).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second test case of RFC 4231.
    const HEX: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";

    #[test]
    fn only_the_whole_signature_of_this_body_counts() {
        let is_valid =
            |written: &str| is_signature_of(b"what do ya want for nothing?", "Jefe", written);
        assert!(is_valid(HEX));
        assert!(is_valid(&format!("sha256={}", HEX.to_uppercase())));
        assert!(is_valid(&BASE64_STANDARD.encode(hex::decode(HEX).unwrap())));
        for wrong in ["", "sha256=", &HEX[..32], &HEX.replace('5', "6")] {
            assert!(!is_valid(wrong), "{wrong}");
        }
    }
}
