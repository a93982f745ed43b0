//! `nonnaclaw status`

use anyhow::Result;
use serde_json::Value;

use super::output;
use crate::{cli::global::Global, daemon::control::Request};

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

fn named(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

fn listed(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub async fn run(global: &Global) -> Result<()> {
    let status: Value = global.daemon().await?.ask(&Request::Status).await?;
    if global.json {
        return output::json(&status);
    }
    let (sandbox, queues) = (&status["sandbox"], &status["queues"]);
    let state = if status["ready"] == true {
        "ready"
    } else {
        "starting"
    };
    output::line(&format!(
        "nonnaclaw {}, {state}, process {}, config {}",
        text(&status["version"]),
        status["pid"],
        text(&status["config"]["file"])
    ))?;
    let runtime = [&sandbox["runtime"], &sandbox["version"]]
        .map(text)
        .join(" ");
    output::line(&format!(
        "sandboxes: {} ({}); waiting: {} in, {} out\n",
        sandbox["running"],
        runtime.trim(),
        queues["inbox"],
        queues["outbox"]
    ))?;

    let skills = named(&status["skills"]).flat_map(|(name, skill)| {
        let services = named(&skill["services"])
            .map(move |(service, report)| (format!("{name}/{service}"), report));
        [(name.clone(), skill)].into_iter().chain(services)
    });
    let skills: Vec<_> = skills.collect();
    output::table(
        ["SKILL", "STATE", "PID", "TOOLS"],
        skills.iter().map(|(name, s)| {
            [
                name.clone(),
                text(&s["state"]),
                text(&s["pid"]),
                text(&s["tools"]),
            ]
        }),
    )?;
    let group = |(name, g): (&String, &Value)| {
        [
            name.clone(),
            text(&g["state"]),
            text(&g["waiting"]),
            format!("{} of {}", g["tokens_today"], g["daily_tokens"]),
            text(&g["chats"]),
        ]
    };
    output::table(
        ["GROUP", "STATE", "WAITING", "TOKENS TODAY", "CHATS"],
        named(&status["groups"]).map(group),
    )?;
    let columns = |list: &Value, keys: [&str; 3]| {
        listed(list)
            .map(|item| keys.map(|key| text(&item[key])))
            .collect::<Vec<_>>()
    };
    output::table(
        ["UNDECLARED CHAT", "NAME", "LAST MESSAGE"],
        columns(
            &status["undeclared_chats"],
            ["chat", "name", "last_message"],
        ),
    )?;
    output::table(
        ["APPROVAL", "GROUP", "TOOL"],
        columns(&status["approvals"], ["code", "group", "tool"]),
    )?;

    let mut problems = Vec::new();
    let mut note = |about: String, cause: &Value, fix: &str| {
        problems.extend(
            Some(text(cause))
                .filter(|cause| !cause.is_empty())
                .map(|cause| format!("{about}: {cause}{fix}")),
        )
    };
    note(
        "the last reload was refused".into(),
        &status["config"]["error"],
        "",
    );
    note(
        "changed, but waiting for a restart".into(),
        &status["config"]["needs_restart"],
        "",
    );
    listed(&status["config"]["warnings"]).for_each(|warning| note("config".into(), warning, ""));
    note(
        "the store".into(),
        &status["store"]["error"],
        "\n  fix: free some disk space, or see `nonnaclaw doctor`",
    );
    note(
        "the container runtime".into(),
        &sandbox["error"],
        "\n  fix: see `nonnaclaw doctor`",
    );
    note(
        "limits that the runtime cannot enforce".into(),
        &sandbox["unenforced"],
        "\n  fix: see `nonnaclaw doctor`",
    );
    for (name, skill) in &skills {
        let own = name.split('/').next().unwrap_or(name);
        note(
            format!("skill {name}"),
            &skill["error"],
            &format!("\n  fix: see `nonnaclaw skill logs {own}` and `nonnaclaw skill try {own}`"),
        );
    }
    for (name, scope) in named(&status["scopes"]) {
        listed(&scope["problems"]).for_each(|problem| note(format!("scope {name}"), problem, ""));
        note(
            format!("scope {name} withholds tools that take none of its pins"),
            &scope["withheld_as_unpinned"],
            "\n  fix: name them in `tools` to grant them",
        );
    }
    named(&status["groups"])
        .for_each(|(name, group)| note(format!("group {name}"), &group["error"], ""));
    let set_aside = &queues["set_aside"];
    for (list, what) in [
        (&queues["failing"], "sending fails"),
        (&set_aside["messages"], "a message was set aside"),
        (&set_aside["replies"], "a reply was set aside"),
    ] {
        listed(list).for_each(|item| {
            note(
                format!("{what} in {}", text(&item["chat"])),
                &item["error"],
                "",
            )
        });
    }
    problems
        .iter()
        .try_for_each(|problem| output::line(&format!("! {problem}")))
}
