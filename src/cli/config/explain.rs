//! `nonnaclaw explain`.

use anyhow::{Result, anyhow};

use super::{
    graph,
    loading::{source_for, take_desired},
};
use crate::{
    cli::global::Global,
    config::{
        self,
        desired::{Desired, Group},
        did_you_mean,
        explanation::{Explanation, Row, SkillReach},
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

    let explanation = Explanation::of(&loaded, &desired, group);
    if global.json {
        return Ok(serde_json::to_string_pretty(&explanation)?);
    }
    Ok(render(group, &explanation.access, &explanation.skills))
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
