//! Checks and resolves the `oauth` table of a skill or a scope.

use super::{
    secrets::{SecretReader, TextTable},
    values::is_blank,
};
use crate::config::{desired::OAuth, key, problem::Problems, types};

/// How a remote server logs in. It is absent if the config sets the `Authorization` header.
pub fn resolve(skill: &types::Skill, secrets: &mut SecretReader) -> Option<OAuth> {
    if has_authorization(&skill.headers) {
        return None;
    }
    let keys = skill.oauth.clone().unwrap_or_default();
    Some(OAuth {
        client_id: keys.client_id,
        client_secret: keys.client_secret.map(|reference| secrets.read(&reference)),
        scopes: keys.scopes,
    })
}

/// Puts a scope's `oauth` over that of its skill. The scope then logs in by itself, so it does not
/// send the skill's `Authorization` header.
pub fn apply_scope(skill: &mut types::Skill, scope: &types::OAuth) {
    skill.headers.retain(|name, _| !is_authorization(name));
    let keys = skill.oauth.get_or_insert_default();
    if scope.client_id.is_some() {
        keys.client_id.clone_from(&scope.client_id);
        keys.client_secret.clone_from(&scope.client_secret);
    }
    if !scope.scopes.is_empty() {
        keys.scopes.clone_from(&scope.scopes);
    }
}

/// Checks the `oauth` in `table`, which is `skill` itself or one of its scopes, and has `headers`.
pub fn check(
    table: &[&str],
    oauth: &types::OAuth,
    headers: &TextTable,
    skill: &types::Skill,
    problems: &mut Problems,
) {
    let key = |rest: &[&str]| key::join(table, &[&["oauth"], rest].concat());
    if skill.url.is_none() {
        problems
            .error(&key(&[]), "this is only for a skill with a `url`")
            .fix("remove it");
    } else if has_authorization(headers) {
        let message = "this has no effect beside an `Authorization` header";
        problems.warn(&key(&[]), message).fix("remove one of them");
    }
    if oauth.client_id.as_deref().is_some_and(is_blank) {
        problems
            .error(&key(&["client_id"]), "this is empty")
            .fix("remove it, to have a client registered for you");
    }
    if oauth.client_secret.is_some() && oauth.client_id.is_none() {
        problems
            .error(&key(&["client_secret"]), "this secret has no client")
            .fix("add `client_id` beside it");
    }
    for (index, scope) in oauth.scopes.iter().enumerate() {
        if scope.is_empty() || scope.contains(char::is_whitespace) {
            problems
                .error(&key(&["scopes", &index.to_string()]), "this is not a scope")
                .fix("write one in each string, as in [\"read\", \"write\"]");
        }
    }
}

fn has_authorization(headers: &TextTable) -> bool {
    headers.keys().any(|name| is_authorization(name))
}

fn is_authorization(header: &str) -> bool {
    header.eq_ignore_ascii_case("authorization")
}
