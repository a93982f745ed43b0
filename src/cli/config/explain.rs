//! `explain`

use std::collections::BTreeSet;

use anyhow::anyhow;
use serde_json::json;

use super::{source, valid};
use crate::{
    cli::global::Global,
    config::{
        Loaded, access,
        desired::Desired,
        did_you_mean, key, {self},
    },
    domain::text::one_line,
    policy::address::Network,
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "graph")]
    group: Option<String>,
    /// Draw the groups, scopes and skills as a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    graph: bool,
}

pub fn run(args: Args, global: &Global) -> anyhow::Result<String> {
    let mut loaded = config::load(&source(global, None));
    let mut desired = valid(&mut loaded)?;
    let name = args.group.unwrap_or_default();
    let Some(group) = desired.groups.get(&*name).cloned() else {
        if name.is_empty() {
            return Ok(graph(&desired));
        }
        let near = did_you_mean(&name, desired.groups.keys().map(|name| &**name));
        let fix = near.unwrap_or_else(|| "`nonnaclaw config show` lists them".into());
        return Err(anyhow!(
            "no group `{}` is switched on; {fix}",
            one_line(&name)
        ));
    };
    if args.graph {
        desired.groups.retain(|other, _| *other == group.name);
        return Ok(graph(&desired));
    }
    let own = if group.registered {
        key::of(&["registration"])
    } else {
        key::of(&["groups", &name])
    };
    let mut rows = access::of(&group);
    rows.extend(access::schedules(&desired, &group));
    let rows = rows.into_iter().map(|access| {
        let mut places = vec![granted_at(&loaded, &own, &access.setting, group.registered)];
        places.extend(
            access
                .detail
                .iter()
                .filter_map(|key| loaded.origin(key))
                .map(|place| place.to_string()),
        );
        places.retain(|place| !access.setting.is_empty() || place != "default");
        places.dedup();
        (
            access.text,
            if places.is_empty() {
                vec!["default".into()]
            } else {
                places
            },
        )
    });
    if global.json {
        let access: Vec<_> = rows
            .map(|(text, places)| json!({"access": text, "origins": places}))
            .collect();
        return Ok(format!(
            "{:#}",
            json!({"group": name, "registered": group.registered, "access": access})
        ));
    }
    let lines =
        rows.map(|(text, places)| format!("\n  {}\n      {}", one_line(&text), places.join(", ")));
    let kind = if group.registered {
        "registered group"
    } else {
        "group"
    };
    Ok(format!("The {kind} `{name}`:{}", lines.collect::<String>()))
}

/// Where a group has a setting from: its own table, what it inherits, or nowhere.
fn granted_at(loaded: &Loaded, own: &[String], setting: &[String], registered: bool) -> String {
    let tables = [
        Some(own.to_vec()),
        (!registered).then(|| key::of(&["defaults"])),
    ]
    .into_iter()
    .flatten();
    let mut holders = tables.filter(|table| {
        let name = setting.first();
        name.and_then(|name| key::get(&loaded.merged, table)?.get(name))
            .is_some_and(|value| !value.is_null())
    });
    let place = holders.next().and_then(|table| {
        // A list's items are numbered as written, with those that are switched off.
        let list = key::get(&loaded.merged, &[&table, &setting[..1]].concat())?.as_array();
        let at = list.zip(setting.get(1)).and_then(|(list, item)| {
            list.iter()
                .position(|one| one == item || one["host"] == *item)
        });
        loaded.origin(
            &[
                table,
                setting[..1].into(),
                at.iter().map(usize::to_string).collect(),
            ]
            .concat(),
        )
    });
    place.map_or("default".into(), |place| place.to_string())
}

/// Names have only letters, digits and single `-` or `_`, so they need no escaping.
fn graph(desired: &Desired) -> String {
    let node = |kind: &str, name: &str, open: &str, close: &str| {
        format!("{kind}_{}{open}\"{name}\"{close}", name.replace('-', "__"))
    };
    let skill = |name: &str| node("skill", name, "[(", ")]");
    let mut lines = BTreeSet::new();
    for (name, group) in &desired.groups {
        let from = if group.admin {
            node("group", name, "{{", "}}")
        } else {
            node("group", name, "[", "]")
        };
        lines.extend(
            group
                .chats
                .iter()
                .map(|chat| format!("{from} -. chats .- {}", skill(chat.skill()))),
        );
        for (name, scope) in &group.scopes {
            let to = node("scope", name, "([", "])");
            lines.extend([
                format!("{from} --> {to}"),
                format!("{to} --> {}", skill(&scope.skill)),
            ]);
        }
        lines.extend(
            (group.network != Network::None).then(|| format!("{from} --> web((\"the web\"))")),
        );
        lines.insert(from);
    }
    lines.into_iter().fold("flowchart LR".into(), |text, line| {
        format!("{text}\n  {line}")
    })
}
