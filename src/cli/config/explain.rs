//! `nonnaclaw explain`.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::{
    graph,
    loading::{DEFAULT_ORIGIN, origin_of, source_for, take_desired},
    reach::{self, Row, SkillReach},
};
use crate::{
    cli::global::Global,
    config::{
        self, Loaded,
        access::{self, Access},
        desired::{Desired, Group},
        did_you_mean,
        key::{self, Key},
        playbook::Pattern,
    },
    domain::text::one_line,
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "graph")]
    group: Option<String>,
    /// Draw the groups, models, scopes and skills as a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    graph: bool,
}

pub fn run(args: Args, global: &Global) -> Result<String> {
    let mut loaded = config::load(&source_for(global, None));
    let desired = take_desired(&mut loaded)?;
    let name = args.group.unwrap_or_default();
    if name.is_empty() {
        return Ok(graph::flowchart(
            &loaded,
            &desired,
            desired.groups.values().map(AsRef::as_ref),
        ));
    }
    let group = find_group(&desired, &name)?;
    if args.graph {
        return Ok(graph::flowchart(&loaded, &desired, [group]));
    }

    let rows: Vec<Row> = access::of_group(&desired, group)
        .into_iter()
        .chain(access::schedules(&desired, group))
        .map(|access| Row {
            origins: origins(&loaded, group, &access),
            access: access.text,
        })
        .collect();
    let skills = reach::of_group(&loaded, &desired, group);
    if global.json {
        let report = json!({
            "group": name, "registered": group.registered, "access": rows, "skills": skills,
        });
        return Ok(format!("{report:#}"));
    }
    Ok(render(group, &rows, &skills))
}

fn find_group<'a>(desired: &'a Desired, name: &str) -> Result<&'a Group> {
    if let Some(group) = desired.groups.get(name) {
        return Ok(group);
    }
    let hint = did_you_mean(name, desired.groups.keys().map(|name| &**name))
        .unwrap_or_else(|| "`nonnaclaw config show` lists them".into());
    Err(anyhow!(
        "no group `{}` is switched on; {hint}",
        one_line(name)
    ))
}

fn render(group: &Group, rows: &[Row], skills: &[SkillReach]) -> String {
    let kind = if group.registered {
        "registered group"
    } else {
        "group"
    };
    let mut text = format!("The {kind} `{}`:{}", group.name, render_rows(rows));
    for SkillReach { skill, access } in skills {
        text += &format!("\n\nThe skill `{skill}`:{}", render_rows(access));
    }
    text
}

fn render_rows(rows: &[Row]) -> String {
    let mut text = String::new();
    for row in rows {
        text += &format!(
            "\n  {}\n      {}",
            one_line(&row.access),
            row.origins.join(", ")
        );
    }
    text
}

/// The place of the setting that grants `access`, and then the places that set its terms.
fn origins(loaded: &Loaded, group: &Group, access: &Access) -> Vec<String> {
    let mut origins = vec![];
    if let Some((setting, item)) = access.setting.split_first() {
        origins.push(
            match setting_key(&loaded.merged, group, setting, item.first()) {
                Some(key) => origin_of(loaded, &key),
                None => DEFAULT_ORIGIN.into(),
            },
        );
    }
    let details = access.detail.iter().filter_map(|key| loaded.origin(key));
    origins.extend(details.map(|place| place.to_string()));
    origins.dedup();
    if origins.is_empty() {
        origins.push(DEFAULT_ORIGIN.into());
    }
    origins
}

/// The key from which a group gets a setting, or one item of a setting that is a list.
/// Returns `None` if the config does not set it.
fn setting_key(merged: &Value, group: &Group, setting: &str, item: Option<&String>) -> Option<Key> {
    for table in settings_tables(group) {
        let mut key = key::join(&table, &[setting]);
        let Some(value) = key::get(merged, &key).filter(|value| !value.is_null()) else {
            continue;
        };
        if let Some(index) = item.and_then(|item| index_in_list(setting, value, item)) {
            key.push(index.to_string());
        }
        return Some(key);
    }
    None
}

/// The tables that a group's settings come from. An earlier one overrides a later one.
fn settings_tables(group: &Group) -> Vec<Key> {
    if group.registered {
        vec![key::of(&["registration"])]
    } else {
        vec![key::of(&["groups", &group.name]), key::of(&["defaults"])]
    }
}

/// The index of `item` in the list as it is written, which includes items that are switched off.
/// A mount is identified by its `host`, and a playbook by a pattern that matches its folder.
fn index_in_list(setting: &str, list: &Value, item: &str) -> Option<usize> {
    let is_item = |written: &Value| match written.as_str() {
        Some(pattern) if setting == "playbooks" => {
            let folders = Pattern::new(Path::new(pattern)).folders();
            folders.is_ok_and(|folders| folders.contains(&item.into()))
        }
        _ => written == item || written["host"] == item,
    };
    list.as_array()?.iter().position(is_item)
}
