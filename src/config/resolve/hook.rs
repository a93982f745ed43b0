//! Resolves `[hooks]`.

use std::sync::Arc;

use hyper::header::HeaderName;

use super::{
    group_settings::Groups,
    secrets::SecretReader,
    values::{is_blank, warn_if_not_listening},
};
use crate::{
    config::{
        desired::Hook,
        problem::Problems,
        types::{self, Config, SecretRef},
    },
    policy::jq::{Filter, check_regexes, vars},
};

const DEFAULT_PROMPT: &str = "Tell the chat about this event, briefly.";

/// Gives each enabled hook to its group, if that is enabled too.
pub fn add_to_groups(
    config: &Config,
    groups: &mut Groups,
    secrets: &mut SecretReader,
    problems: &mut Problems,
) {
    for (name, keys) in config.hooks.iter().filter(|(_, keys)| keys.enable) {
        let table = ["hooks", name];
        warn_if_not_listening(config, &table, problems);
        check_map(name, keys, problems);
        let secret = secret_of(name, keys, problems);
        let group_key = ["hooks", name, "group"];
        let Some(group_name) = &keys.group else {
            problems.missing_key(&table, "group", "\"GROUP\"");
            continue;
        };
        if !config.groups.contains_key(group_name) {
            problems.undeclared(&group_key, "group", group_name, config.groups.keys());
            continue;
        }
        let Some(group) = groups.get_mut(group_name) else {
            problems
                .warn(&group_key, "this group is switched off, so the hook is too")
                .fix("add `enable = false`, or name another group");
            continue;
        };
        if group.model.is_none() {
            problems
                .error(&group_key, "this group has no model")
                .fix("add [models.default]");
        }
        let Some(secret) = secret else { continue };
        let prompt = keys.prompt.as_deref().filter(|text| !is_blank(text));
        let hook = Hook {
            secret: secrets.read(secret),
            signature_header: keys.hmac.as_ref().map(|hmac| hmac.header.clone()),
            prompt: prompt.unwrap_or(DEFAULT_PROMPT).into(),
            map: keys.map.clone(),
        };
        Arc::make_mut(group).hooks.insert(name.clone(), hook);
    }
}

fn secret_of<'a>(
    name: &str,
    keys: &'a types::Hook,
    problems: &mut Problems,
) -> Option<&'a SecretRef> {
    let hmac = match (&keys.token, &keys.hmac) {
        (Some(token), None) => return Some(token),
        (None, Some(hmac)) => hmac,
        _ => {
            problems
                .error(&["hooks", name], "a hook needs either `token` or `hmac`")
                .fix("give exactly one, such as token = { env = \"HOOK_TOKEN\" }");
            return None;
        }
    };
    let table = ["hooks", name, "hmac"];
    if hmac.header.is_empty() {
        problems.missing_key(&table, "header", "\"X-Signature\"");
    } else if hmac.header.parse::<HeaderName>().is_err() {
        problems
            .error(
                &["hooks", name, "hmac", "header"],
                "this is not the name of a header",
            )
            .fix("write one such as \"X-Signature\"");
    }
    if hmac.secret.is_none() {
        problems.missing_key(&table, "secret", "{ env = \"HOOK_SECRET\" }");
    }
    hmac.secret.as_ref()
}

fn check_map(name: &str, keys: &types::Hook, problems: &mut Problems) {
    let Some(code) = &keys.map else { return };
    if let Err(error) = Filter::compile(code, vars::HOOK).and_then(|_| check_regexes(code)) {
        problems
            .error(&["hooks", name, "map"], format!("invalid jq: {error}"))
            .fix("correct the filter");
    }
}
