//! `nonnaclaw status`

use anyhow::Result;

use super::{global::Global, output};
use crate::api::{
    problems::{Problem, problems, processes},
    status::Status,
};

pub async fn run(global: &Global) -> Result<()> {
    let status = global.daemon().await?.status().await?;
    if global.json {
        return output::json(&status);
    }
    print_overview(&status)?;
    print_tables(&status)?;
    for Problem {
        subject,
        cause,
        fix,
        ..
    } in problems(&status)
    {
        output::line(&format!("! {subject}: {cause}\n  fix: {fix}"))?;
    }
    Ok(())
}

fn print_overview(status: &Status) -> Result<()> {
    let Status {
        version,
        pid,
        sandbox,
        queues,
        ..
    } = status;
    let state = if status.ready { "ready" } else { "starting" };
    output::line(&format!(
        "nonnaclaw {version}, {state}, process {pid}, config {}",
        status.config.file.display()
    ))?;
    let runtime = format!(
        "{:?} {}",
        sandbox.runtime,
        or_blank(sandbox.version.as_ref())
    )
    .to_lowercase();
    output::line(&format!(
        "sandboxes: {} ({}); waiting: {} in, {} out\n",
        sandbox.running,
        runtime.trim(),
        queues.inbox,
        queues.outbox
    ))
}

fn print_tables(status: &Status) -> Result<()> {
    let processes = processes(status).into_iter().map(|process| {
        [
            process.name,
            process.status.state.to_string(),
            or_blank(process.status.pid),
            or_blank(process.tools),
        ]
    });
    output::table(["SKILL", "STATE", "PID", "TOOLS"], processes)?;

    let packages = status
        .skills
        .values()
        .filter_map(|skill| skill.package.as_ref());
    let packages = packages
        .filter(|package| !package.installed)
        .map(|package| {
            let state = if package.error.is_some() {
                "failed"
            } else {
                "installing"
            };
            [
                package.wanted.to_string(),
                state.into(),
                or_blank(package.running.as_ref()),
            ]
        });
    output::table(["PACKAGE", "STATE", "STILL RUNNING"], packages)?;

    let groups = status.groups.iter().map(|(name, group)| {
        let tokens = format!("{} of {}", group.tokens_today, group.daily_tokens);
        [
            name.to_string(),
            group.state.to_string(),
            group.waiting.to_string(),
            tokens,
            group.cost_today.against(group.daily_cost),
            group.chats.join(", "),
        ]
    });
    output::table(
        [
            "GROUP",
            "STATE",
            "WAITING",
            "TOKENS TODAY",
            "COST TODAY",
            "CHATS",
        ],
        groups,
    )?;

    let chats = status.undeclared_chats.iter();
    let chats = chats.map(|chat| {
        [
            chat.chat.to_string(),
            or_blank(chat.name.as_ref()),
            or_blank(chat.last_message),
        ]
    });
    output::table(["UNDECLARED CHAT", "NAME", "LAST MESSAGE"], chats)?;

    let approvals = status.approvals.iter();
    let approvals = approvals.map(|request| {
        [
            request.code.clone(),
            request.group.to_string(),
            request.tool.clone(),
        ]
    });
    output::table(["APPROVAL", "GROUP", "TOOL"], approvals)
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}
