//! `plan`

use std::{collections::BTreeSet, fmt::Display, path::PathBuf, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use super::{lock::changed_tools, running::running, source, valid};
use crate::{
    cli::global::Global,
    config::{
        Source, access,
        desired::{Desired, Lock},
        diff::{Change, Changes, diff},
        key, {self},
    },
    domain::text::{clip, one_line},
};

#[derive(clap::Args)]
pub struct Args {
    /// OLD and NEW, or only NEW to compare it with the running daemon
    #[arg(num_args = 1..=2, required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

#[derive(Default, Serialize)]
struct Plan {
    access: Vec<Shift>,
    /// Each as its kind and its name.
    start: Vec<String>,
    stop: Vec<String>,
    restart: Vec<String>,
    /// What takes its new settings as it runs.
    update: Vec<String>,
    /// Each changed key, with its old and its new value.
    keys: Vec<String>,
    lock: Vec<String>,
    needs_restart: Vec<&'static str>,
}

#[derive(Serialize)]
struct Shift {
    group: String,
    gains: Vec<String>,
    loses: Vec<String>,
}

pub async fn run(args: Args, global: &Global) -> anyhow::Result<String> {
    let mut place = source(global, args.files.last().map(PathBuf::as_path));
    let mut new = config::load(&place);
    let new_lock = valid(&mut new)?.settings.lock.clone();
    // Both are read as if they stood in one place, so that two checkouts of one config differ in no path.
    let (old, old_lock) = if let [old, _] = &args.files[..] {
        let mut old = config::load(&Source {
            set: vec![],
            ..source(global, Some(old))
        });
        (
            old.moved_to(&place.file),
            Some(valid(&mut old)?.settings.lock.clone()),
        )
    } else {
        (running(global, &mut place).await?, None)
    };
    let new = new.moved_to(&place.file);
    let (before, after) = (
        resolved(&old, &place, old_lock)?,
        resolved(&new, &place, Some(new_lock))?,
    );
    let mut plan = plan(&before, &after);
    changed_keys(&[], &old, &new, &mut plan.keys);
    Ok(
        match if global.json {
            Format::Json
        } else {
            args.format
        } {
            Format::Json => serde_json::to_string_pretty(&plan)?,
            format => plan.render(format == Format::Markdown),
        },
    )
}

/// With `lock` in place of what the lock file there says.
fn resolved(merged: &Value, place: &Source, lock: Option<Option<Lock>>) -> anyhow::Result<Desired> {
    let mut desired = config::load_merged(merged.clone(), place).into_desired()?;
    if let Some(lock) = lock {
        Arc::make_mut(&mut desired.settings).lock = lock;
    }
    Ok(desired)
}

fn plan(old: &Desired, new: &Desired) -> Plan {
    let diff = diff(old, new);
    let lock = changed_tools(old.settings.lock.as_ref(), new.settings.lock.as_ref());
    let mut plan = Plan {
        needs_restart: diff.needs_restart,
        lock,
        ..Plan::default()
    };
    plan.add("service", &diff.services, true);
    plan.add("skill", &diff.bridges, true);
    plan.add("channel", &diff.channels, false);
    plan.add("group", &diff.groups, false);
    plan.add("schedule", &diff.schedules, false);
    for name in diff.groups.keys() {
        let reach = |side: &Desired| -> Vec<String> {
            side.groups
                .get(name)
                .into_iter()
                .flat_map(|group| access::of(group))
                .map(|access| access.text)
                .collect()
        };
        let (before, after) = (reach(old), reach(new));
        let only = |one: &[String], other: &[String]| {
            one.iter()
                .filter(|line| !other.contains(line))
                .cloned()
                .collect()
        };
        let shift = Shift {
            group: name.to_string(),
            gains: only(&after, &before),
            loses: only(&before, &after),
        };
        plan.access
            .extend((shift.gains.len() + shift.loses.len() > 0).then_some(shift));
    }
    plan
}

fn changed_keys(at: &[String], old: &Value, new: &Value, lines: &mut Vec<String>) {
    let name = key::dotted(at);
    match (old, new) {
        _ if old == new => {}
        // A whole skill, scope, group or the like is one line.
        (Value::Null, Value::Object(_)) if at.len() == 2 => lines.push(format!("{name} is added")),
        (Value::Object(_), Value::Null) if at.len() == 2 => {
            lines.push(format!("{name} is removed"))
        }
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let parts: BTreeSet<_> = [old, new]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|t| t.keys())
                .collect();
            parts.into_iter().for_each(|part| {
                changed_keys(&key::join(at, &[part]), &old[part], &new[part], lines)
            });
        }
        _ => {
            let shown = |value: &Value| {
                if value.is_null() {
                    "unset".into()
                } else {
                    clip(&value.to_string(), 200)
                }
            };
            lines.push(format!("{name}: {} -> {}", shown(old), shown(new)));
        }
    }
}

impl Plan {
    fn add<K: Display, T>(&mut self, kind: &str, changes: &Changes<K, T>, is_process: bool) {
        for (name, change) in changes {
            let list = match change {
                Change::Start(_) => &mut self.start,
                Change::Stop(_) => &mut self.stop,
                Change::Restart { .. } if is_process => &mut self.restart,
                Change::Restart { .. } => &mut self.update,
            };
            list.push(format!("{kind} {name}"));
        }
    }

    fn render(&self, markdown: bool) -> String {
        fn marked(mark: &str, lines: &[impl AsRef<str>]) -> String {
            lines
                .iter()
                .map(|line| format!("{mark} {}\n", one_line(line.as_ref())))
                .collect()
        }
        let access = self.access.iter().map(
            |Shift {
                 group,
                 gains,
                 loses,
             }| {
                (
                    format!("Access of {group}"),
                    marked("+ gains:", gains) + &marked("- loses:", loses),
                )
            },
        );
        let runs = [
            ("+ start", &self.start),
            ("- stop", &self.stop),
            ("! restart", &self.restart),
            ("! update", &self.update),
        ];
        let rest = [
            (
                "What runs",
                runs.map(|(mark, lines)| marked(mark, lines)).concat(),
            ),
            (
                "Needs a restart of the daemon",
                marked("!", &self.needs_restart),
            ),
            ("Locked tools", marked("!", &self.lock)),
            ("Keys", marked("!", &self.keys)),
        ];
        let sections = access
            .chain(rest.map(|(title, body)| (title.into(), body)))
            .filter(|(_, body)| !body.is_empty());
        // Each line starts with a mark, so nothing in a config can close the fence.
        let sections = sections.map(|(title, body)| match markdown {
            true => format!("\n**{title}**\n```diff\n{body}```\n"),
            false => format!("\n{title}\n{body}"),
        });
        let sections: String = sections.collect();
        let headline = match self.access.len() {
            _ if sections.is_empty() => "No changes.".into(),
            0 => "No group's access changes.".into(),
            1 => "The access of 1 group changes.".into(),
            count => format!("The access of {count} groups changes."),
        };
        format!(
            "{}{headline}\n{sections}",
            if markdown {
                "### nonnaclaw plan\n\n"
            } else {
                ""
            }
        )
    }
}
