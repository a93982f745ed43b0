//! Decides what a model server's reply to a probe means.

use hyper::HeaderMap;
use serde_json::Value;

use super::probe::Reply;
use crate::wire::{cause::Cause, fault::Fault};

const BAD_TOKEN_WORDS: [&str; 3] = ["invalid", "expired", "revoked"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Diagnosis {
    Good,
    BadKey,
    NoCredit,
    UnknownModel,
    Busy,
    /// What answers is not this API.
    WrongAddress,
    Refused,
    /// The server refused only what sets a probe apart from a turn's request.
    Inconclusive,
}

pub fn of_request(reply: &Reply) -> Diagnosis {
    let json: Value = serde_json::from_str(&reply.body).unwrap_or_default();
    let mut status = reply.status.as_u16();
    if reply.status.is_success() && json.is_object() {
        if json["error"].is_null() {
            return Diagnosis::Good;
        }
        // OpenRouter sends an upstream's error under status 200.
        let code = json["error"]["code"].as_u64();
        status = code.and_then(|code| code.try_into().ok()).unwrap_or(400);
    }
    if mentions(reply, &["output limit was reached"]) {
        return Diagnosis::Good;
    }
    if mentions(reply, &["greater than `thinking.budget_tokens`"]) {
        return Diagnosis::Inconclusive;
    }
    let names_a_model = !json.is_null() && mentions(reply, &["model", "no endpoints"]);
    match Fault::from_response(status, &HeaderMap::new(), &reply.body).cause {
        // A firewall in front of the server answers with a page.
        Cause::BadKey if status == 403 && json.is_null() => Diagnosis::Refused,
        Cause::BadKey => Diagnosis::BadKey,
        Cause::NoCredit => Diagnosis::NoCredit,
        Cause::UnknownModel if names_a_model => Diagnosis::UnknownModel,
        Cause::UnknownModel => Diagnosis::WrongAddress,
        _ if status < 400 || mentions(reply, &["unexpected endpoint"]) => Diagnosis::WrongAddress,
        cause if cause.is_temporary() => Diagnosis::Busy,
        _ => Diagnosis::Refused,
    }
}

/// For the lookup of a model with an OAuth token. A good token may have no right to that.
pub fn of_oauth_lookup(reply: &Reply) -> Diagnosis {
    let json: Value = serde_json::from_str(&reply.body).unwrap_or_default();
    match of_request(reply) {
        Diagnosis::Good if json["lifecycle"] == "retired" => Diagnosis::UnknownModel,
        Diagnosis::BadKey if mentions(reply, &BAD_TOKEN_WORDS) => Diagnosis::BadKey,
        Diagnosis::UnknownModel if mentions(reply, &["not_found_error"]) => Diagnosis::UnknownModel,
        diagnosis @ (Diagnosis::Good | Diagnosis::Busy) => diagnosis,
        _ => Diagnosis::Inconclusive,
    }
}

fn mentions(reply: &Reply, words: &[&str]) -> bool {
    let body = reply.body.to_lowercase();
    words.iter().any(|word| body.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line of `cases` has a diagnosis, a status and a body.
    #[track_caller]
    fn assert_diagnoses(diagnose: fn(&Reply) -> Diagnosis, cases: &str) {
        for case in cases.trim().lines() {
            let (expected, rest) = case.trim().split_once(' ').unwrap();
            let (status, body) = rest.split_once(' ').unwrap();
            let reply = Reply {
                status: status.parse().unwrap(),
                body: body.into(),
            };
            assert_eq!(format!("{:?}", diagnose(&reply)), expected, "{case}");
        }
    }

    #[test]
    fn each_providers_way_to_say_no_is_understood() {
        let cases = r#"
            Good 200 {"status":"incomplete","error":null}
            Good 400 {"error":{"message":"max_tokens or model output limit was reached"}}
            BadKey 401 {"detail":"Invalid API Key"}
            BadKey 400 [{"error":{"code":400,"message":"Please pass a valid API key"}}]
            NoCredit 400 {"error":{"message":"Your credit balance is too low"}}
            NoCredit 400 {"error":{"message":"You have reached your specified API usage limits."}}
            NoCredit 429 {"error":{"code":"credit_balance_exhausted"}}
            NoCredit 429 {"error":{"code":"project_spend_limit_exceeded"}}
            NoCredit 402 {"error":{"message":"Insufficient Balance"}}
            NoCredit 200 {"error":{"code":402}}
            UnknownModel 404 {"error":{"type":"not_found_error","message":"model: a"}}
            UnknownModel 404 {"error":"model 'a' not found"}
            UnknownModel 400 {"error":{"code":"model_not_found"}}
            UnknownModel 400 {"message":"Invalid model: a"}
            Busy 429 [{"error":{"message":"You exceeded your current quota. Please retry in 28s."}}]
            Busy 529 {"error":{"type":"overloaded_error"}}
            Busy 503 {"error":{"message":"Loading model"}}
            WrongAddress 200 <html>Sign in</html>
            WrongAddress 308 moved
            WrongAddress 404 <html>See our models</html>
            Refused 400 {"error":{"message":"top_k: Extra inputs are not permitted"}}
            WrongAddress 200 {"error":"Unexpected endpoint or method."}
            Refused 403 <html>Access denied</html>
            Inconclusive 400 {"error":{"message":"`max_tokens` must be greater than `thinking.budget_tokens`"}}"#;
        assert_diagnoses(of_request, cases);
    }

    #[test]
    fn an_oauth_token_is_bad_only_if_the_server_says_so() {
        let cases = r#"
            Good 200 {"lifecycle":"active"}
            UnknownModel 200 {"lifecycle":"retired"}
            UnknownModel 404 {"error":{"type":"not_found_error","message":"model: a"}}
            BadKey 401 {"error":{"message":"Invalid bearer token"}}
            BadKey 401 {"error":{"message":"OAuth token has expired."}}
            Inconclusive 401 {"error":{"message":"OAuth authentication is currently not supported."}}
            Inconclusive 403 {"error":{"message":"OAuth token does not meet scope requirement"}}
            Inconclusive 404 {"error":"no route for /v1/models/a"}"#;
        assert_diagnoses(of_oauth_lookup, cases);
    }
}
