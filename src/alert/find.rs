//! Reads from the daemon's status what needs the owner's attention, and puts it in words.

use std::{sync::Arc, time::Duration};

use super::concern::{Concern, Findings};
use crate::{
    api::status::{GroupStatus, ProcessState, SkillStatus, Status},
    config::{
        desired::{Desired, Model},
        types::SecretRef,
    },
    domain::{
        ids::MessageId,
        text::{clip, one_line},
        time::TimeExt,
    },
    mcp::oauth::LoginNeeded,
    platform::disk::MIN_FREE_BYTES,
    store::{
        queue::{ItemId, SetAside},
        restore,
    },
    turn::availability::{Availability, ModelState, Outage},
    wire::cause::Cause,
};

/// How long a problem that often goes away by itself must last to be worth an alert.
const MIN_DURATION: Duration = Duration::from_secs(30);
const MIN_SEND_FAILURE: Duration = Duration::from_mins(5);

/// An editor may save a file in several steps.
const MIN_RELOAD_FAILURE: Duration = Duration::from_secs(2);

/// A server that crashes soon after each start is still down.
const SKILL_RECOVERY_TIME: Duration = Duration::from_secs(10);

const MAX_CONFIG_ERROR_BYTES: usize = 300;

pub struct Facts<'a> {
    pub desired: &'a Desired,
    pub status: &'a Status,
    pub availability: &'a Availability,
    /// On the disk of the state directory, if that could be read.
    pub free_bytes: Option<u64>,
}

pub fn find(facts: &Facts) -> Findings {
    let mut findings = Findings::default();
    for model in facts.desired.models() {
        add_model(model, facts, &mut findings);
    }
    for (id, skill) in &facts.status.skills {
        add_login(id, skill, &mut findings);
        add_skill(id, skill, &mut findings);
    }
    add_groups(facts, &mut findings);
    add_queues(facts.status, &mut findings);
    add_daemon(facts, &mut findings);
    findings
}

fn add_model(model: &Arc<Model>, facts: &Facts, findings: &mut Findings) {
    let id = &model.for_sandbox.id;
    let key = format!("model {id}");
    let outage = match facts.availability.state(model) {
        ModelState::AnsweredAt(_) if facts.availability.ended_outage(model).is_none() => return,
        ModelState::AnsweredAt(_) | ModelState::Unknown => {
            findings.unknown.insert(key);
            return;
        }
        ModelState::Unavailable(outage) => outage,
    };
    let answering_fallback = model.fallbacks.iter().find(|fallback| {
        let state = facts.availability.state(fallback);
        matches!(state, ModelState::AnsweredAt(time) if time >= outage.since)
    });
    let needs_owner = !outage.cause.is_temporary();
    let is_brief = outage.retry_at.elapsed_since(outage.since) < MIN_DURATION;
    if !needs_owner && answering_fallback.is_none() && is_brief {
        findings.unknown.insert(key);
        return;
    }
    let meanwhile = match answering_fallback {
        Some(fallback) => format!(
            "The fallback `{}` answers meanwhile.",
            fallback.for_sandbox.id
        ),
        None => "Messages and schedules that need it wait, and nothing is lost.".into(),
    };
    let pause = if outage.is_retry_after {
        let time = facts.desired.settings.zone.to_datetime(outage.retry_at);
        format!(
            " Its server asked for a pause until {}.",
            time.strftime("%a %H:%M")
        )
    } else {
        String::new()
    };
    let concern = Concern {
        level: needs_owner.into(),
        ..Concern::new(
            format!(
                "The model `{id}` {} {meanwhile}{pause}",
                cause_and_fix(model, &outage)
            ),
            format!("The model `{id}` answers again."),
        )
    };
    // A model that is only a fallback elsewhere is listed there without its own fallbacks.
    if answering_fallback.is_some() || !findings.present.contains_key(&key) {
        findings.present.insert(key, concern);
    }
}

fn cause_and_fix(model: &Model, outage: &Outage) -> String {
    match (outage.cause, &model.key) {
        (Cause::BadKey, Some(key)) => {
            let source = &key.source;
            // A running daemon sees no change of its environment or its credentials.
            let restart = match source {
                SecretRef::File(_) => "",
                SecretRef::Env(_) | SecretRef::Credential(_) => ", and restart the daemon",
            };
            format!("cannot be used, because its key is refused or missing. Put a valid key in {source}{restart}.")
        }
        (Cause::BadKey, None) => "cannot be used without a key. Give it a `key` in the config.".into(),
        (Cause::NoCredit, _) => "cannot be used, because the account has no credit left or has reached its spending limit. Add credit at the provider.".into(),
        (Cause::UnknownModel, _) => "is not known to its server. Correct its `model` or its `url`; `nonnaclaw doctor` says more.".into(),
        _ => "is unavailable: its server is overloaded, limits our rate or cannot be reached. If that lasts, see `nonnaclaw doctor`.".into(),
    }
}

fn add_login(id: &str, skill: &SkillStatus, findings: &mut Findings) {
    let key = format!("login {id}");
    if let Some(LoginNeeded { reason, command }) = &skill.login_needed {
        let concern = Concern::new(
            format!("The skill `{id}` needs a login, because {reason}. Run `{command}`."),
            format!("The skill `{id}` no longer needs a login."),
        );
        findings.present.insert(key, concern);
    } else if skill.session.is_none() {
        // Only a server that answers shows whether it needs a login.
        findings.unknown.insert(key);
    }
}

fn add_skill(id: &str, skill: &SkillStatus, findings: &mut Findings) {
    let key = format!("skill {id}");
    let login = skill.login_needed.as_ref();
    let processes = || skill.server.iter().chain(skill.services.values());
    if processes().any(|process| process.error_besides(login).is_some()) {
        let name = id.split('/').next().unwrap_or(id);
        let text = format!(
            "The skill `{id}` is down, and keeps being tried. `nonnaclaw status` and `nonnaclaw skill logs {name}` say why."
        );
        let concern = Concern {
            min_duration: MIN_DURATION,
            recovery_time: SKILL_RECOVERY_TIME,
            ..Concern::new(text, format!("The skill `{id}` is no longer down."))
        };
        findings.present.insert(key, concern);
    } else if skill
        .package
        .as_ref()
        .is_some_and(|package| package.error.is_some())
    {
        let text = format!(
            "The skill `{id}` runs its old version, because the new one cannot be installed. `nonnaclaw status` says why."
        );
        let concern = Concern {
            min_duration: MIN_DURATION,
            ..Concern::new(
                text,
                format!("The skill `{id}` runs the version that the config names."),
            )
        };
        findings.present.insert(format!("package {id}"), concern);
    } else if processes().any(|process| process.state != ProcessState::Running) {
        findings.unknown.insert(key);
    }
}

fn add_groups(facts: &Facts, findings: &mut Findings) {
    for (name, group) in &facts.status.groups {
        let model = facts
            .desired
            .groups
            .get(name)
            .and_then(|group| group.model.as_ref());
        let waits_for_model =
            model.is_some_and(|model| facts.availability.are_all_unavailable(model));
        if let Some(limit) = reached_limit(group) {
            let concern = Concern::new(
                format!(
                    "The group `{name}` has spent its budget for today. Its messages wait until midnight, or until you raise its `{limit}`."
                ),
                format!("The budget of `{name}` no longer holds anything back."),
            );
            findings.present.insert(format!("budget {name}"), concern);
        } else if group.error.is_some() && group.waiting > 0 && !waits_for_model {
            let concern = Concern {
                min_duration: MIN_DURATION,
                ..Concern::new(
                    format!(
                        "The group `{name}` cannot answer, and its messages wait. `nonnaclaw status` says why."
                    ),
                    format!("The messages of the group `{name}` no longer wait."),
                )
            };
            findings.present.insert(format!("group {name}"), concern);
        }
        if let Some(error) = &group.disk_error {
            let concern = Concern::new(
                format!(
                    "The group `{name}` is short of room: {error}. Remove some of its files, or raise its `disk`."
                ),
                format!("The group `{name}` has room for its files again."),
            );
            findings.present.insert(format!("disk {name}"), concern);
        }
    }
}

/// The config key of the daily limit that the group has reached, if it has reached one.
fn reached_limit(group: &GroupStatus) -> Option<&'static str> {
    if group.tokens_today >= group.daily_tokens.max(1) {
        return Some("daily_tokens");
    }
    let cost = group.cost_today.known;
    let is_reached = |limit: f64| cost >= limit && cost > 0.0;
    group
        .daily_cost
        .is_some_and(is_reached)
        .then_some("daily_cost")
}

fn add_queues(status: &Status, findings: &mut Findings) {
    for send in &status.queues.failing {
        let chat = one_line(&send.chat);
        let concern = Concern {
            min_duration: MIN_SEND_FAILURE,
            ..Concern::new(
                format!("Replies to {chat} cannot be sent, and wait. `nonnaclaw status` says why."),
                format!("Replies to {chat} no longer wait."),
            )
        };
        findings.present.insert(format!("sending {chat}"), concern);
    }
    if !status.queues.voice_notes.is_empty() {
        let concern = Concern {
            min_duration: MIN_DURATION,
            ..Concern::new(
                "Voice notes cannot be transcribed, and wait. `nonnaclaw status` says why.",
                "Voice notes no longer wait.",
            )
        };
        findings.present.insert("voice notes".into(), concern);
    }
    let set_aside = &status.queues.set_aside;
    add_set_aside("message or reminder", &set_aside.messages, findings);
    add_set_aside("reply", &set_aside.replies, findings);
}

fn add_set_aside(kind: &str, items: &[SetAside], findings: &mut Findings) {
    // A terminal has shown the error to whoever typed the message.
    let mut items = items.iter().filter(|item| !item.chat.is_terminal());
    let Some(newest) = items.next() else { return };
    let chat = one_line(&newest.chat);
    let others = match items.count() {
        0 => String::new(),
        count => format!(" So were at least {count} more."),
    };
    // Any other cause may quote the group's text.
    let cause = if newest.error == restore::CAUSE {
        format!(": {}", restore::CAUSE)
    } else {
        String::new()
    };
    let (ItemId::Message(MessageId(number)) | ItemId::Reply(number) | ItemId::VoiceNote(number)) =
        newest.id;
    let concern = Concern {
        // Numbers rise, so the owner hears of each later item too.
        level: number,
        ..Concern::new(
            format!(
                "A {kind} in {chat} was set aside{cause}.{others} `nonnaclaw queue` shows each and says why; `queue retry` brings it back, and `queue drop` removes it."
            ),
            format!("No {kind} is set aside any more."),
        )
    };
    findings
        .present
        .insert(format!("set aside {kind}"), concern);
}

fn add_daemon(facts: &Facts, findings: &mut Findings) {
    let Facts { status, .. } = facts;
    if let Some(error) = &status.config.error {
        // The later lines quote the config, which holds other groups' instructions.
        let first_line = error
            .lines()
            .find(|line| line.starts_with("error"))
            .or(error.lines().next());
        let cause = one_line(&clip(
            first_line.unwrap_or_default(),
            MAX_CONFIG_ERROR_BYTES,
        ));
        let concern = Concern {
            min_duration: MIN_RELOAD_FAILURE,
            ..Concern::new(
                format!(
                    "The changed config was refused, and the old one still runs ({cause}). The daemon cannot start again until it is corrected. `nonnaclaw check` shows the line and the fix."
                ),
                "The config is valid again, and runs.",
            )
        };
        findings.present.insert("reload".into(), concern);
    }
    if facts.free_bytes.is_some_and(|free| free < MIN_FREE_BYTES) || status.store.error.is_some() {
        let concern = Concern::new(
            "The disk of the state directory is full, or cannot be written. Free some room, or I will soon be unable to take messages.",
            "The disk of the state directory has room again.",
        );
        findings.present.insert("disk".into(), concern);
    }
    if !status.stranded.is_empty() {
        let concern = Concern {
            min_duration: MIN_DURATION,
            level: i64::try_from(status.stranded.len()).unwrap_or(i64::MAX),
            ..Concern::new(
                "The config no longer refers to some stored data, such as reminders. `nonnaclaw status` says which, and how to fix that.",
                "No stored data is left behind any more.",
            )
        };
        findings.present.insert("stranded".into(), concern);
    }
}
