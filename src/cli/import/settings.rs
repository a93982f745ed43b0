//! The part of the new config that belongs to no group.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{install::Install, report::Report};
use crate::{config::catalogue, wire::Api};

/// The original gives every turn this long, even if a group sets a shorter limit.
pub const TURN_TIMEOUT: Duration = Duration::from_secs(30 * 60);

const API_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
const OAUTH_TOKEN_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";

/// The new config, with its `groups` and `scopes` still empty.
pub fn base_config(install: &Install, report: &mut Report) -> Result<Value> {
    let model = model_table(install, report);
    report.review.add(
        "every group runs Claude Code, so its sandbox needs `claude`: build \
         container/Containerfile, and name it as `image` under [defaults] and [registration]",
    );
    let env_path = install.dir.join(".env");
    let env_file = env_path
        .to_str()
        .context("the original's path is not UTF-8")?;
    let has_only_docker = which::which("podman").is_err() && which::which("docker").is_ok();
    let group_defaults = json!({
        "engine": "claude-code",
        "network": "public",
        "turn_timeout": humantime::format_duration(TURN_TIMEOUT).to_string(),
    });
    let skills = skill_tables(install, report);
    Ok(json!({
        "assistant": {
            "name": install.assistant_name(),
            "timezone": install.zone.iana_name(),
        },
        "daemon": {
            "state_dir": report.state_dir,
            "env_file": env_path.is_file().then_some(env_file),
        },
        "sandbox": {"runtime": has_only_docker.then_some("docker")},
        "models": {"default": model},
        "defaults": group_defaults,
        "registration": group_defaults,
        "skills": skills,
        "scopes": {},
        "groups": {},
    }))
}

/// The default model. It uses the subscription's token only if there is no API key.
fn model_table(install: &Install, report: &mut Report) -> Value {
    let has_api_key = install.env.contains_key(API_KEY_VARIABLE);
    let has_oauth_token = install.env.contains_key(OAUTH_TOKEN_VARIABLE);
    if !has_api_key && !has_oauth_token {
        report.review.add(format!(
            ".env has no key for the model; set {API_KEY_VARIABLE}"
        ));
    }
    let mut model = json!({"model": catalogue::default_model(Api::Anthropic)});
    if has_oauth_token && !has_api_key {
        model["oauth_token"] = json!({"env": OAUTH_TOKEN_VARIABLE});
    } else {
        model["key"] = json!({"env": API_KEY_VARIABLE});
    }
    model
}

fn skill_tables(install: &Install, report: &mut Report) -> Value {
    let mut tables = json!({});
    for skill in &install.skills {
        tables[&*skill.name] = json!({"from": skill.dir});
        report.review.add(format!(
            "skill {} runs in a container, where {} is read-only; list the directories that it writes in its `paths`",
            skill.name, skill.dir
        ));
        if *skill.name != *skill.old_name {
            report.review.add(format!(
                "skill {} is now named {}",
                skill.old_name, skill.name
            ));
        }
    }
    if !install.skills.is_empty() {
        report.review.add(
            "a skill now has a HOME of its own, and of your variables only those in its `envKeys`",
        );
    }
    tables
}
