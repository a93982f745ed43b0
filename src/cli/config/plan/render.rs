//! Writes a plan as text or as Markdown.

use super::compare::Plan;
use crate::domain::text::one_line;

#[derive(Clone, Copy)]
pub enum Style {
    Text,
    Markdown,
}

struct Section {
    title: String,
    body: String,
}

impl Section {
    fn new(title: impl Into<String>, body: String) -> Self {
        Self {
            title: title.into(),
            body,
        }
    }
}

pub fn plan(plan: &Plan, style: Style) -> String {
    let sections = sections(plan);
    let mut headline = if sections.is_empty() {
        "No changes.".into()
    } else {
        access_headline(plan.access.len())
    };
    for change in plan.reach.iter().filter(|change| change.widens) {
        headline += &format!("\nThe reach of the skill {} widens.", change.skill);
    }
    let mut text = match style {
        Style::Text => format!("{headline}\n"),
        Style::Markdown => format!("### nonnaclaw plan\n\n{headline}\n"),
    };
    for Section { title, body } in sections {
        text += &match style {
            Style::Text => format!("\n{title}\n{body}"),
            // Every line of the body starts with a prefix, so no text from a config can close the
            // code fence.
            Style::Markdown => format!("\n**{title}**\n```diff\n{body}```\n"),
        };
    }
    text
}

fn access_headline(changed_groups: usize) -> String {
    match changed_groups {
        0 => "No group's access changes.".into(),
        1 => "The access of 1 group changes.".into(),
        count => format!("The access of {count} groups changes."),
    }
}

/// The sections that are not empty.
fn sections(plan: &Plan) -> Vec<Section> {
    let mut sections = vec![];
    for change in &plan.access {
        let body = prefixed("+ gains:", &change.gains) + &prefixed("- loses:", &change.loses);
        sections.push(Section::new(format!("Access of {}", change.group), body));
    }
    for change in &plan.reach {
        let gains: Vec<_> = change.gains.iter().map(ToString::to_string).collect();
        let body = prefixed("+ gains:", &gains) + &prefixed("- loses:", &change.loses);
        sections.push(Section::new(
            format!("Reach of the skill {}", change.skill),
            body,
        ));
    }
    let left_behind = plan
        .stranded
        .iter()
        .map(|stranded| prefixed("-", &[&stranded.what]) + &prefixed("  fix:", &[&stranded.fix]));
    let what_runs = [
        prefixed("! rename", &plan.rename),
        prefixed("+ start", &plan.start),
        prefixed("- stop", &plan.stop),
        prefixed("! restart", &plan.restart),
        prefixed("! update", &plan.update),
    ];
    sections.extend([
        Section::new("What runs", what_runs.concat()),
        Section::new("Left behind", left_behind.collect()),
        Section::new(
            "Needs a restart of the daemon",
            prefixed("!", &plan.needs_restart),
        ),
        Section::new("Locked tools", prefixed("!", &plan.lock)),
        Section::new("Edited", prefixed("!", &plan.edited)),
        Section::new("Keys", prefixed("!", &plan.keys)),
    ]);
    sections.retain(|section| !section.body.is_empty());
    sections
}

fn prefixed(prefix: &str, lines: &[impl AsRef<str>]) -> String {
    lines
        .iter()
        .map(|line| format!("{prefix} {}\n", one_line(line.as_ref())))
        .collect()
}
