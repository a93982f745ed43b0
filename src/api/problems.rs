//! Reads from the status what needs attention, with the fix for each.

use jiff::Timestamp;

use super::status::{FailingSend, ProcessStatus, QueueStatus, Status};
use crate::{mcp::oauth::LoginNeeded, store::queue::SetAside};

const SEE_DOCTOR: &str = "see `nonnaclaw doctor`";
const CORRECT_CONFIG: &str = "correct the config, and test it with `nonnaclaw check`";

/// A skill's server, or one of its services.
pub struct Process<'a> {
    pub name: String,
    pub skill: &'a str,
    pub status: &'a ProcessStatus,
    pub tools: Option<usize>,
    pub login_needed: Option<&'a LoginNeeded>,
}

pub struct Problem {
    pub subject: String,
    pub cause: String,
    pub fix: String,
    /// The fix is to retry or drop something.
    pub is_in_queue: bool,
}

pub fn processes(status: &Status) -> Vec<Process<'_>> {
    let mut processes = Vec::new();
    for (id, skill) in &status.skills {
        if let Some(server) = &skill.server {
            let tools = skill.session.as_ref().map(|session| session.tools);
            processes.push(Process {
                name: id.to_string(),
                skill: id.skill(),
                status: server,
                tools,
                login_needed: skill.login_needed.as_ref(),
            });
        }
        for (service, status) in &skill.services {
            processes.push(Process {
                name: format!("{id}/{service}"),
                skill: id.skill(),
                status,
                tools: None,
                login_needed: None,
            });
        }
    }
    processes
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    /// Adds one problem for each cause that is not empty.
    fn add(&mut self, subject: &str, causes: impl IntoIterator<Item: AsRef<str>>, fix: &str) {
        for cause in causes
            .into_iter()
            .filter(|cause| !cause.as_ref().is_empty())
        {
            self.0.push(Problem {
                subject: subject.into(),
                cause: cause.as_ref().into(),
                fix: fix.into(),
                is_in_queue: false,
            });
        }
    }
}

pub fn problems(status: &Status) -> Vec<Problem> {
    let mut problems = Problems::default();
    add_daemon_problems(&mut problems, status);
    add_process_problems(&mut problems, status);
    add_skill_problems(&mut problems, status);
    add_scope_problems(&mut problems, status);
    add_model_problems(&mut problems, status);
    add_group_problems(&mut problems, status);
    for stranded in &status.stranded {
        problems.add("left behind", [&stranded.what], &stranded.fix);
    }
    add_failing_sends(&mut problems, &status.queues);
    add_queue_problems(&mut problems, &status.queues);
    problems.0
}

/// The part of [`problems`] that says that a skill does not work: it is down, it needs a login, or
/// its polls or sends fail.
pub fn skill_failures(status: &Status) -> Vec<Problem> {
    let mut problems = Problems::default();
    add_process_problems(&mut problems, status);
    add_failing_sends(&mut problems, &status.queues);
    problems.0
}

fn add_daemon_problems(problems: &mut Problems, status: &Status) {
    let Status {
        config, sandbox, ..
    } = status;
    problems.add("the last reload was refused", &config.error, CORRECT_CONFIG);
    problems.add(
        "changed, but waiting for a restart",
        [config.needs_restart.join(", ")],
        "restart the daemon",
    );
    problems.add("config", &config.warnings, CORRECT_CONFIG);
    problems.add(
        "the store",
        &status.store.error,
        "free some disk space, or see `nonnaclaw doctor`",
    );
    problems.add("the container runtime", &sandbox.error, SEE_DOCTOR);
    problems.add(
        "limits that the runtime cannot enforce",
        [sandbox.unenforced.join(", ")],
        SEE_DOCTOR,
    );
}

fn add_process_problems(problems: &mut Problems, status: &Status) {
    for Process {
        name,
        skill,
        status,
        login_needed,
        ..
    } in processes(status)
    {
        if let Some(needed) = login_needed {
            let subject = format!("skill {name} needs a login");
            let fix = format!("run `{}`", needed.command);
            problems.add(&subject, [&needed.reason], &fix);
        }
        let fix = format!("see `nonnaclaw skill logs {skill}` and `nonnaclaw skill try {skill}`");
        let error = status.error_besides(login_needed);
        problems.add(&format!("skill {name}"), error, &fix);
    }
}

fn add_skill_problems(problems: &mut Problems, status: &Status) {
    for (id, skill) in &status.skills {
        let fix = "change the config as it says, but only if the skill should have that";
        problems.add(&format!("skill {}", id.skill()), &skill.hints, fix);
        if let Some(package) = skill.package.as_ref().filter(|it| it.running.is_some()) {
            let fix = format!(
                "see `nonnaclaw skill logs {}`; it is tried again",
                id.skill()
            );
            problems.add(&format!("skill {}", id.skill()), &package.error, &fix);
        }
    }
}

fn add_scope_problems(problems: &mut Problems, status: &Status) {
    for (name, scope) in &status.scopes {
        let fix = format!(
            "compare the scope with `nonnaclaw skill try {}`; if its tools have changed, review them and run `nonnaclaw lock`",
            scope.skill
        );
        problems.add(&format!("scope {name}"), &scope.problems, &fix);
        let subject = format!("scope {name} withholds tools that take none of its pins");
        problems.add(
            &subject,
            [scope.withheld_as_unpinned.join(", ")],
            "name them in `tools` to grant them",
        );
    }
}

fn add_model_problems(problems: &mut Problems, status: &Status) {
    for (name, outage) in &status.unavailable_models {
        let seconds = outage.retry_at.duration_since(Timestamp::now()).as_secs();
        let fix = format!(
            "{SEE_DOCTOR}. It is asked again in {} s. If a message waits for it, `nonnaclaw queue retry ID` asks at once",
            seconds.max(0)
        );
        problems.add(
            &format!("the model {name} is unavailable"),
            [&outage.error],
            &fix,
        );
    }
}

fn add_group_problems(problems: &mut Problems, status: &Status) {
    for (name, group) in &status.groups {
        let fix = format!(
            "its messages are tried again; see `nonnaclaw turns -g {name}` and `nonnaclaw doctor`"
        );
        problems.add(&format!("group {name}"), &group.error, &fix);
        problems.add(
            &format!("group {name}"),
            &group.disk_error,
            "remove some of its files, or raise its `disk`",
        );
        for (hook, error) in &group.hook_errors {
            let subject = format!("hook {hook} refuses every request");
            problems.add(&subject, [error], "give the daemon that secret");
        }
        for left_out in &group.left_out_tools {
            problems.add(
                &format!(
                    "group {name} does not offer {} to the model {}",
                    left_out.tool, left_out.model
                ),
                [&left_out.reason],
                "take the tool out of its scope, or report its schema to the server's makers",
            );
        }
        if group.daily_cost.is_some() && group.cost_today.exact().is_none() {
            problems.add(
                &format!("group {name}"),
                ["`daily_cost` does not count today's calls to a model with no price"],
                "set `price` on each model that `nonnaclaw usage --by model` shows as unknown",
            );
        }
    }
}

fn add_failing_sends(problems: &mut Problems, queues: &QueueStatus) {
    for FailingSend {
        id, chat, error, ..
    } in &queues.failing
    {
        let fix = format!(
            "it is tried again; see `nonnaclaw skill logs {}`, or give up with `nonnaclaw queue drop {id}`",
            chat.skill()
        );
        problems.add(&format!("sending fails in {chat}"), [error], &fix);
    }
}

fn add_queue_problems(problems: &mut Problems, queues: &QueueStatus) {
    for note in &queues.voice_notes {
        let fix = format!(
            "it is tried again; see `nonnaclaw doctor`, or give up with `nonnaclaw queue drop {}`",
            note.id
        );
        problems.add(
            &format!("a voice note waits in {}", note.chat),
            &note.cause,
            &fix,
        );
    }
    let set_aside = &queues.set_aside;
    for (what, items) in [
        ("message", &set_aside.messages),
        ("reply", &set_aside.replies),
    ] {
        for SetAside { id, chat, error } in items {
            problems.0.push(Problem {
                subject: format!("a {what} was set aside in {chat}"),
                cause: error.clone(),
                fix: format!("`nonnaclaw queue retry {id}`, or `nonnaclaw queue drop {id}`"),
                is_in_queue: true,
            });
        }
    }
}
