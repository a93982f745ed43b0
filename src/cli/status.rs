//! `nonnaclaw status`

use anyhow::Result;

use super::{global::Global, output};
use crate::api::status::{ProcessStatus, Status};

const SEE_DOCTOR: &str = "see `nonnaclaw doctor`";

/// A skill's server, or one of its services.
struct Process<'a> {
    name: String,
    skill: &'a str,
    status: &'a ProcessStatus,
    tools: Option<usize>,
}

pub async fn run(global: &Global) -> Result<()> {
    let status = global.daemon().await?.status().await?;
    if global.json {
        return output::json(&status);
    }
    print_overview(&status)?;
    print_tables(&status)?;
    problems(&status)
        .0
        .iter()
        .try_for_each(|problem| output::line(problem))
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

fn processes(status: &Status) -> Vec<Process<'_>> {
    let mut processes = Vec::new();
    for (id, skill) in &status.skills {
        if let Some(server) = &skill.server {
            let tools = skill.session.as_ref().map(|session| session.tools);
            processes.push(Process {
                name: id.to_string(),
                skill: id.skill(),
                status: server,
                tools,
            });
        }
        for (service, status) in &skill.services {
            processes.push(Process {
                name: format!("{id}/{service}"),
                skill: id.skill(),
                status,
                tools: None,
            });
        }
    }
    processes
}

#[derive(Default)]
struct Problems(Vec<String>);

impl Problems {
    /// Adds one problem for each cause that is not empty.
    fn add(
        &mut self,
        subject: &str,
        causes: impl IntoIterator<Item: AsRef<str>>,
        fix: Option<&str>,
    ) {
        let fix = fix.map_or_else(String::new, |fix| format!("\n  fix: {fix}"));
        for cause in causes
            .into_iter()
            .filter(|cause| !cause.as_ref().is_empty())
        {
            self.0.push(format!("! {subject}: {}{fix}", cause.as_ref()));
        }
    }
}

fn problems(status: &Status) -> Problems {
    let Status {
        config,
        sandbox,
        queues,
        ..
    } = status;
    let mut problems = Problems::default();
    problems.add("the last reload was refused", &config.error, None);
    problems.add(
        "changed, but waiting for a restart",
        [config.needs_restart.join(", ")],
        None,
    );
    problems.add("config", &config.warnings, None);
    problems.add(
        "the store",
        &status.store.error,
        Some("free some disk space, or see `nonnaclaw doctor`"),
    );
    problems.add("the container runtime", &sandbox.error, Some(SEE_DOCTOR));
    problems.add(
        "limits that the runtime cannot enforce",
        [sandbox.unenforced.join(", ")],
        Some(SEE_DOCTOR),
    );
    for Process {
        name,
        skill,
        status,
        ..
    } in processes(status)
    {
        let fix = format!("see `nonnaclaw skill logs {skill}` and `nonnaclaw skill try {skill}`");
        problems.add(&format!("skill {name}"), &status.error, Some(&fix));
    }
    for (name, scope) in &status.scopes {
        problems.add(&format!("scope {name}"), &scope.problems, None);
        let subject = format!("scope {name} withholds tools that take none of its pins");
        problems.add(
            &subject,
            [scope.withheld_as_unpinned.join(", ")],
            Some("name them in `tools` to grant them"),
        );
    }
    for (name, outage) in &status.unavailable_models {
        problems.add(
            &format!("the model {name} is unavailable"),
            [&outage.error],
            Some(SEE_DOCTOR),
        );
    }
    for (name, group) in &status.groups {
        problems.add(&format!("group {name}"), &group.error, None);
        problems.add(
            &format!("group {name}"),
            &group.disk_error,
            Some("remove some of its files, or raise its `disk`"),
        );
        for left_out in &group.left_out_tools {
            problems.add(
                &format!(
                    "group {name} does not offer {} to the model {}",
                    left_out.tool, left_out.model
                ),
                [&left_out.reason],
                Some("take the tool out of its scope, or report its schema to the server's makers"),
            );
        }
        if group.daily_cost.is_some() && group.cost_today.exact().is_none() {
            problems.add(
                &format!("group {name}"),
                ["`daily_cost` does not count today's calls to a model with no price"],
                Some(
                    "set `price` on each model that `nonnaclaw usage --by model` shows as unknown",
                ),
            );
        }
    }
    for stranded in &status.stranded {
        problems.add("left behind", [&stranded.what], Some(&stranded.fix));
    }
    for send in &queues.failing {
        problems.add(
            &format!("sending fails in {}", send.chat),
            [&send.error],
            None,
        );
    }
    for message in &queues.set_aside.messages {
        problems.add(
            &format!("a message was set aside in {}", message.chat),
            [&message.error],
            None,
        );
    }
    for reply in &queues.set_aside.replies {
        problems.add(
            &format!("a reply was set aside in {}", reply.chat),
            [&reply.error],
            None,
        );
    }
    problems
}
