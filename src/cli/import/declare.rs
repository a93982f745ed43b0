//! The config that says what the original's database said.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Install, Names, Report, install::Skill, mounts, name, scopes};
use crate::{domain::names::ChatId, store::original::Group};

const MAIN: &str = "main";

/// The original gives every turn this long, whatever shorter limit a group names.
const TIMEOUT: Duration = Duration::from_secs(1800);

pub fn config(install: &Install, admins: &[ChatId], report: &mut Report) -> Result<(Value, Names)> {
    for admin in admins {
        ensure!(
            channels(install).any(|skill| *skill.name == *admin.skill()),
            "--admin {admin}: no imported channel is named `{}`",
            admin.skill()
        );
    }
    let mut config = common(install, report)?;
    let mut names = Names::new();
    for group in &install.data.groups {
        let folder = &group.folder;
        if !is_served(folder) || names.contains_key(folder) {
            report.left_behind.add(format!(
                "group {folder:?}: the original refuses this folder name too"
            ));
            continue;
        }
        let name = name(folder, |name| config["groups"].get(name).is_some());
        if *name != **folder {
            report
                .review
                .add(format!("group {folder} is now named {name}"));
        }
        let mut keys = json!({"chats": chats(install, group, report)});
        if folder == MAIN && admins.is_empty() {
            report.review.add(
                "group main is not admin, because the original does not record who its owner is; add `admin = true` \
                 and `senders = [\"SKILL:YOUR-ID\"]`, or import with --admin",
            );
        } else if folder == MAIN {
            (keys["admin"], keys["senders"]) = (true.into(), json!(admins));
        }
        if folder == MAIN
            || group
                .requires_trigger
                .as_ref()
                .is_some_and(|required| required != "1")
        {
            keys["trigger"] = false.into();
        }
        let container: mounts::Container =
            column(group, "container_config", &group.container_config, report);
        if let Some(timeout) = container
            .timeout
            .map(Duration::from_millis)
            .filter(|timeout| *timeout > TIMEOUT)
        {
            keys["turn_timeout"] = humantime::format_duration(timeout).to_string().into();
        }
        keys["mounts"] = mounts::carry(install, folder, folder == MAIN, &container, report).into();
        let grants = column(group, "authorized_skills", &group.authorized_skills, report);
        keys["scopes"] = json!(scopes::carry(
            install,
            &name,
            grants,
            &mut config["scopes"],
            report
        ));
        for server in column::<Vec<String>>(
            group,
            "authorized_mcp_servers",
            &group.authorized_mcp_servers,
            report,
        ) {
            report
                .left_behind
                .add(format!("group {folder}: the server {server}, which ran unscoped in its container; declare a skill and a scope"));
        }
        config["groups"][&*name] = keys;
        names.insert(folder.clone(), name);
    }
    ensure!(
        admins.is_empty() || names.contains_key(MAIN),
        "--admin: the original has no main group"
    );
    Ok((config, names))
}

/// All but the groups and their scopes.
fn common(install: &Install, report: &mut Report) -> Result<Value> {
    let (api_key, oauth) = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN");
    let subscribed = install.env.contains_key(oauth) && !install.env.contains_key(api_key);
    let (key, variable) = if subscribed {
        ("oauth_token", oauth)
    } else {
        ("key", api_key)
    };
    if !install.env.contains_key(variable) {
        report
            .review
            .add(format!(".env has no key for the model; set {api_key}"));
    }
    report.review.add(
        "every group runs Claude Code, so its sandbox needs `claude`: build container/Containerfile, and name it as \
         `image` under [defaults] and [registration]",
    );
    let env_file = install.dir.join(".env");
    let env_file = env_file.is_file().then_some(
        env_file
            .to_str()
            .context("the original's path is not UTF-8")?,
    );
    let only_docker = which::which("podman").is_err() && which::which("docker").is_ok();
    let timeout = humantime::format_duration(TIMEOUT).to_string();
    let settings = json!({"engine": "claude-code", "network": "public", "turn_timeout": timeout});
    let mut config = json!({
        "assistant": {"name": install.assistant(), "timezone": install.zone.iana_name()},
        "daemon": {"state_dir": report.state_dir, "env_file": env_file},
        "sandbox": {"runtime": only_docker.then_some("docker")},
        "models": {"default": {"model": "claude-sonnet-5-6", key: {"env": variable}}},
        "defaults": settings, "registration": settings, "skills": {}, "scopes": {}, "groups": {},
    });
    for Skill {
        old_name,
        name,
        dir,
        ..
    } in &install.skills
    {
        config["skills"][&**name] = json!({"from": dir});
        if **name != **old_name {
            report
                .review
                .add(format!("skill {old_name} is now named {name}"));
        }
    }
    if !install.skills.is_empty() {
        report.review.add(
            "a skill now has a HOME of its own, and of your variables only those in its `envKeys`",
        );
    }
    Ok(config)
}

/// Whether the original serves a group with this folder.
fn is_served(folder: &str) -> bool {
    folder.starts_with(|c: char| c.is_ascii_alphanumeric())
        && folder
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        && folder.len() <= 64
        && !folder.eq_ignore_ascii_case("global")
}

fn column<T: DeserializeOwned + Default>(
    group: &Group,
    column: &str,
    json: &str,
    report: &mut Report,
) -> T {
    let parsed = serde_json::from_str::<Option<T>>(if json.is_empty() { "null" } else { json });
    // The parser's error would quote the value, which may be a secret.
    let malformed = |_| {
        report
            .left_behind
            .add(format!("group {}: its {column} is malformed", group.folder))
    };
    parsed.map_err(malformed).ok().flatten().unwrap_or_default()
}

fn channels(install: &Install) -> impl Iterator<Item = &Skill> {
    install
        .skills
        .iter()
        .filter(|skill| skill.keys.inbound.is_some())
}

/// The original takes a mapped chat from its skill, and an id with `@` from any.
fn chats(install: &Install, Group { jid, folder, .. }: &Group, report: &mut Report) -> Vec<ChatId> {
    let mappings = &install.data.mappings;
    let mut chats = vec![];
    for mapping in mappings.iter().filter(|mapping| mapping.jid == *jid) {
        match channels(install).find(|skill| skill.old_name == mapping.channel) {
            Some(skill) => chats.push(ChatId::new(&skill.name, &mapping.chat_id)),
            None => report.left_behind.add(format!(
                "group {folder}: its chat on {}, no channel here",
                mapping.channel
            )),
        }
    }
    // It replies through the first skill that may send.
    let sends = |skill: &&Skill| {
        skill
            .keys
            .tools
            .as_ref()
            .is_some_and(|tools| tools.contains_key("send_message"))
    };
    let usual = channels(install)
        .find(sends)
        .or_else(|| channels(install).next())
        .filter(|skill| {
            let mut own = mappings
                .iter()
                .filter(|mapping| mapping.channel == skill.old_name);
            jid.contains('@') && own.all(|mapping| mapping.chat_id != *jid && mapping.jid != *jid)
        });
    if let Some(skill) = usual {
        chats.push(ChatId::new(&skill.name, jid));
        if channels(install).count() > 1 {
            report.review.add(format!(
                "group {folder}: its chat {jid} is taken to be on {}",
                skill.name
            ));
        }
    } else if chats.is_empty() {
        report.left_behind.add(format!(
            "group {folder}: its chat {jid} is on no channel; add it to `chats`"
        ));
    }
    chats
}
