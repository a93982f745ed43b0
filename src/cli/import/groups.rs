//! Turns the original's groups into tables of the new config.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    chats,
    install::Install,
    mounts::{self, Mount},
    names::{GLOBAL_FOLDER, GroupNames, MAIN_FOLDER, unique_name},
    report::Report,
    scopes,
    settings::TURN_TIMEOUT,
};
use crate::{domain::names::ChatId, store::original::Group};

const MAX_FOLDER_LENGTH: usize = 64;

/// The `container_config` column.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerConfig {
    additional_mounts: Option<Vec<Mount>>,
    #[serde(rename = "timeout")]
    timeout_millis: Option<u64>,
}

/// Adds every group and its scopes to `config`, and returns the groups' names.
pub fn add_to_config(
    install: &Install,
    admins: &[ChatId],
    config: &mut Value,
    report: &mut Report,
) -> Result<GroupNames> {
    let mut names = GroupNames::new();
    for group in &install.tables.groups {
        let folder = &group.folder;
        if !is_valid_folder(folder) || names.contains_key(folder) {
            report.left_behind.add(format!(
                "group {folder:?}: the original refuses this folder name too"
            ));
            continue;
        }
        let name = unique_name(folder, |name| config["groups"].get(name).is_some());
        if *name != **folder {
            let note = format!("group {folder} is now named {name}");
            report.review.add(note);
        }
        let mut table = group_table(install, group, admins, report);
        let grants = parse_column(group, "authorized_skills", &group.authorized_skills, report);
        let scope_names = scopes::convert(install, &name, grants, &mut config["scopes"], report);
        table["scopes"] = json!(scope_names);
        report_unscoped_servers(group, report);
        config["groups"][&*name] = table;
        names.insert(folder.clone(), name);
    }
    ensure!(
        admins.is_empty() || names.contains_key(MAIN_FOLDER),
        "--admin: the original has no main group"
    );
    Ok(names)
}

/// A group's table, without its scopes.
fn group_table(install: &Install, group: &Group, admins: &[ChatId], report: &mut Report) -> Value {
    let mut table = json!({"chats": chats::of_group(install, group, report)});

    let is_main = group.folder == MAIN_FOLDER;
    if is_main && admins.is_empty() {
        report.review.add(
            "group main is not admin, because the original does not record who its owner is; add \
             `admin = true` and `senders = [\"SKILL:YOUR-ID\"]`, or import with --admin",
        );
    } else if is_main {
        table["admin"] = json!(true);
        table["senders"] = json!(admins);
    }

    let requires_trigger = matches!(group.requires_trigger.as_deref(), None | Some("1"));
    if is_main || !requires_trigger {
        table["trigger"] = json!(false);
    }

    let container: ContainerConfig =
        parse_column(group, "container_config", &group.container_config, report);
    let timeout = Duration::from_millis(container.timeout_millis.unwrap_or_default());
    if timeout > TURN_TIMEOUT {
        table["turn_timeout"] = json!(humantime::format_duration(timeout).to_string());
    }
    let old_mounts = container.additional_mounts.unwrap_or_default();
    table["mounts"] = mounts::convert(install, &group.folder, &old_mounts, report).into();
    table
}

fn report_unscoped_servers(group: &Group, report: &mut Report) {
    let servers: Vec<String> = parse_column(
        group,
        "authorized_mcp_servers",
        &group.authorized_mcp_servers,
        report,
    );
    for server in servers {
        report.left_behind.add(format!(
            "group {}: the server {server}, which ran unscoped in its container; declare a skill \
             and a scope",
            group.folder
        ));
    }
}

/// Whether the original serves a group with this folder.
fn is_valid_folder(folder: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    folder.starts_with(|c: char| c.is_ascii_alphanumeric())
        && folder.chars().all(is_allowed)
        && folder.len() <= MAX_FOLDER_LENGTH
        && !folder.eq_ignore_ascii_case(GLOBAL_FOLDER)
}

/// Parses a column that holds JSON. One that is empty, null or malformed gives the default.
fn parse_column<T: DeserializeOwned + Default>(
    group: &Group,
    column: &str,
    json: &str,
    report: &mut Report,
) -> T {
    if json.is_empty() {
        return T::default();
    }
    match serde_json::from_str::<Option<T>>(json) {
        Ok(value) => value.unwrap_or_default(),
        // The parser's error is not shown: it would quote the value, which may be a secret.
        Err(_) => {
            let note = format!("group {}: its {column} is malformed", group.folder);
            report.left_behind.add(note);
            T::default()
        }
    }
}
