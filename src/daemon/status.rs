//! How the daemon is doing: as JSON for `status`, a line for systemd, and Prometheus metrics.

use std::{collections::HashMap, fmt::Write};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::Parts;
use crate::{
    domain::sync::lock,
    mcp::{State, service},
    store::usage::today,
};

pub fn line(parts: &Parts) -> String {
    let desired = parts.desired();
    let refused = if lock(&parts.config).error.is_some() {
        "; the last reload was refused"
    } else {
        ""
    };
    format!(
        "{} groups, {} servers, {} schedules{refused}",
        desired.groups.len(),
        desired.bridges.len(),
        desired.schedules.len()
    )
}

pub async fn report(parts: &Parts) -> Result<Value> {
    let (desired, groups) = (parts.desired(), &parts.dispatcher.groups);
    let channels: Vec<_> = desired.channels.keys().cloned().collect();
    let stored = parts.store.run(move |db| {
        let heads = channels
            .iter()
            .map(|skill| db.outbox_heads(skill))
            .collect::<Result<Vec<_>>>()?;
        Ok((
            db.inbox_depths()?,
            db.outbox_depth(None)?,
            heads.concat(),
            db.set_aside()?,
            db.usage()?,
            db.list_chats(2000)?,
        ))
    });
    let (depths, outbox, heads, [messages, replies], usage, chats) = stored.await?;
    let (depths, day): (HashMap<_, _>, _) =
        (depths.into_iter().collect(), today(&desired.settings.zone));
    let used: HashMap<_, _> = usage
        .iter()
        .filter(|usage| usage.day == day)
        .map(|usage| (&*usage.group, usage.input + usage.output))
        .collect();
    let group_reports = desired.groups.iter().map(|(name, group)| {
        let container = groups.container(name);
        let state = if groups.turn(name).is_some() { "working" } else { container.as_ref().map_or("idle", |_| "warm") };
        let report = json!({
            "state": state, "admin": group.admin, "registered": group.registered, "chats": group.chats,
            "container": container, "waiting": depths.get(&**name).unwrap_or(&0), "error": groups.error(name),
            "tokens_today": used.get(&**name).unwrap_or(&0), "daily_tokens": group.daily_tokens,
        });
        (name.to_string(), report)
    });
    let group_reports: Map<_, _> = group_reports.collect();
    let (ready, skills) = skills(parts);
    let (facts, sandbox_error) = groups.runtime.health();
    let failing = heads.iter().filter_map(|piece| {
        Some(
            json!({"chat": piece.chat, "attempts": piece.attempts, "error": piece.error.as_ref()?}),
        )
    });
    let undeclared = chats
        .iter()
        .filter(|chat| !chat.declared && chat.last_message.is_some())
        .take(100);
    Ok(json!({
        "ready": ready,
        "version": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(),
        "config": *lock(&parts.config),
        "store": {"error": parts.store.fault()},
        "sandbox": {
            "runtime": groups.runtime.kind, "version": facts.map(|facts| &facts.version),
            "rootless": facts.map(|facts| facts.rootless),
            "unenforced": facts.map(|facts| facts.unenforced()).unwrap_or_default(), "error": sandbox_error,
            "running": group_reports.values().filter(|group| !group["container"].is_null()).count(),
        },
        "skills": skills,
        "scopes": scopes(parts),
        "groups": group_reports,
        "queues": {
            "inbox": depths.values().sum::<u32>(), "outbox": outbox, "failing": failing.collect::<Value>(),
            "set_aside": {"messages": messages, "replies": replies},
        },
        "approvals": parts.dispatcher.approvals.waiting(),
        "undeclared_chats": undeclared.collect::<Vec<_>>(),
        "usage": usage,
    }))
}

/// Whether all are ready, and each one's report.
fn skills(parts: &Parts) -> (bool, Value) {
    let (mut all_ready, mut reports) = (true, json!({}));
    let channels = lock(&parts.channels);
    let snapshot = parts.dispatcher.current.borrow();
    for (id, bridge) in &snapshot.bridges {
        let unstarted = (!snapshot.desired.channels.contains_key(&**id), vec![]);
        let (polled, problems) = channels
            .get(&**id)
            .map_or(unstarted, |runner| runner.health());
        let state = bridge.state();
        all_ready &=
            matches!(state, State::Failed(_)) || (polled && matches!(state, State::Ready(_)));
        reports[&**id] = match state {
            State::Ready(session) => json!({
                "state": "running", "pid": session.pid, "error": problems.first(), "failing_feeds": problems.len(),
                "tools": session.tools().len(), "protocol": session.protocol,
            }),
            State::Failed(why) => json!({"state": "failed", "pid": null, "error": why}),
            State::Starting | State::Stopped => {
                json!({"state": "starting", "pid": null, "error": null})
            }
        };
    }
    for (id, service) in &*lock(&parts.services) {
        let (skill, name) = id.split_once('/').unwrap_or_default();
        reports[skill]["services"][name] = match service.state() {
            service::State::Running(pid) => json!({"state": "running", "pid": pid, "error": null}),
            service::State::Failed(why) => json!({"state": "failed", "pid": null, "error": why}),
            service::State::Starting => json!({"state": "starting", "pid": null, "error": null}),
        };
    }
    (all_ready, reports)
}

fn scopes(parts: &Parts) -> Value {
    let snapshot = parts.dispatcher.current.borrow();
    let mut reports = json!({});
    for (name, scope) in snapshot.desired.scopes() {
        let grants = match snapshot
            .bridges
            .get(&scope.bridge)
            .map(|bridge| bridge.state())
        {
            Some(State::Ready(session)) => session.grants(name, scope, &snapshot.desired.settings),
            _ => Default::default(),
        };
        reports[&**name] = json!({
            "skill": scope.skill,
            "tools": grants.tools.keys().collect::<Vec<_>>(),
            "problems": grants.problems,
            "withheld_as_unpinned": grants.unpinned,
        });
    }
    reports
}

/// No chat or group is named: this needs no token.
pub async fn metrics(parts: &Parts) -> String {
    let report = report(parts).await.unwrap_or_default();
    let each = |key: &str| report[key].as_object().into_iter().flatten();
    let sum = |key: &str| {
        each("groups")
            .filter_map(|(_, group)| group[key].as_u64())
            .sum::<u64>()
    };
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let mut text = String::new();
    let mut metric = |name: &str, help: &str, samples: Vec<(String, u64)>| {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(
            text,
            "# HELP nonnaclaw_{name} {help}\n# TYPE nonnaclaw_{name} {kind}"
        );
        text.extend(
            samples
                .iter()
                .map(|(labels, value)| format!("nonnaclaw_{name}{labels} {value}\n")),
        );
    };
    for (name, help, value) in [
        (
            "ready",
            "Whether every bridge has started, or failed once.",
            u64::from(report["ready"] == true),
        ),
        (
            "config_valid",
            "Whether the last reload was accepted.",
            u64::from(report["config"]["error"].is_null()),
        ),
        (
            "reloads_total",
            "Reloads that changed anything.",
            number(&report["config"]["reloads"]),
        ),
        (
            "groups",
            "Groups in the config.",
            each("groups").count() as u64,
        ),
        (
            "turns_running",
            "Turns in flight.",
            each("groups")
                .filter(|(_, group)| group["state"] == "working")
                .count() as u64,
        ),
        (
            "sandboxes",
            "Running sandboxes.",
            number(&report["sandbox"]["running"]),
        ),
        (
            "inbox_waiting",
            "Messages that wait for a turn.",
            number(&report["queues"]["inbox"]),
        ),
        (
            "outbox_waiting",
            "Replies not sent yet.",
            number(&report["queues"]["outbox"]),
        ),
        (
            "approvals_waiting",
            "Calls that wait for an admin.",
            parts.dispatcher.approvals.waiting().len() as u64,
        ),
        (
            "tokens_today",
            "Model tokens used today by all groups.",
            sum("tokens_today"),
        ),
    ] {
        metric(name, help, vec![(String::new(), value)]);
    }
    let up = each("skills").map(|(name, skill)| {
        (
            format!("{{skill=\"{name}\"}}"),
            u64::from(skill["state"] == "running" && skill["error"].is_null()),
        )
    });
    metric(
        "skill_up",
        "Whether a skill's server runs and its polls work.",
        up.collect(),
    );
    let counts = parts
        .store
        .audit_counts()
        .into_iter()
        .map(|(kind, count)| (format!("{{kind=\"{kind}\"}}"), count));
    metric(
        "events_total",
        "Entries of the audit trail since the daemon started.",
        counts.collect(),
    );
    text
}
