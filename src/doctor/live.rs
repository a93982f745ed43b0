//! Holds a config against its real servers and paths, with no daemon. It only lists tools, so it
//! neither sends nor consumes a message.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    sync::Arc,
};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    channel::{Line, Sample},
    config::desired::{Desired, Lock, Server},
    domain::{names::BridgeId, state_dir::StateDir},
    mcp::{Bridge, CallError, Session, Supervision},
    policy::scope::{Locked, declared_arguments},
    sandbox::{mounts::Checker, spec::user_for},
};

pub struct Finding {
    /// The path of the config key that it is about.
    pub key: Vec<String>,
    pub message: String,
    pub error: bool,
}

fn finding(key: &[&str], message: String, error: bool) -> Finding {
    Finding {
        key: key.iter().map(|part| String::from(*part)).collect(),
        message,
        error,
    }
}

type Started = BTreeMap<BridgeId, (Arc<Bridge>, Result<Arc<Session>, CallError>)>;

/// Runs `work` with every server started. Helper services are not: a daemon may be running them.
async fn with_servers<T>(desired: &Desired, work: impl AsyncFnOnce(&Started) -> T) -> T {
    desired.redact_secrets();
    let with = Supervision::new(StateDir::new(&desired.settings.state_dir));
    let start = async |(id, server): (&BridgeId, &Arc<Server>)| {
        let bridge = Bridge::start(id, server.clone(), &with, None, None);
        (id.clone(), (bridge.clone(), bridge.session().await))
    };
    let started = futures::future::join_all(desired.bridges.iter().map(start))
        .await
        .into_iter()
        .collect();
    let value = work(&started).await;
    with.tasks.stop().await;
    value
}

pub async fn check(desired: &Desired) -> Vec<Finding> {
    let mut findings = paths(desired);
    with_servers(desired, async |started| {
        for (id, (bridge, session)) in started {
            match (session, desired.channels.get(&**id)) {
                (Err(error), _) => findings.push(finding(&["skills", id.split('/').next().unwrap_or(id)], error.to_string(), true)),
                (Ok(session), Some(channel)) => {
                    let line = Line {
                        channel: channel.clone(),
                        bridge: bridge.clone(),
                        settings: desired.settings.clone(),
                        mapper: Default::default(),
                    };
                    findings.extend(mapping(&line, &session.tools()).await);
                }
                (Ok(_), None) => {}
            }
        }
        for (name, scope) in desired.scopes() {
            let key = ["scopes", name];
            match started.get(&scope.bridge) {
                Some((_, Ok(session))) => {
                    let grants = session.grants(name, scope, &desired.settings);
                    findings.extend(grants.problems.iter().map(|problem| finding(&key, problem.clone(), true)));
                    let unpinned = grants
                        .unpinned
                        .iter()
                        .map(|tool| format!("`{tool}` is withheld: it takes none of the scope's pins, and only a glob names it"));
                    findings.extend(unpinned.map(|message| finding(&key, message, false)));
                }
                Some((_, Err(_))) => {}
                None => findings.push(finding(&key, "its server runs only inside a sandbox, so its tools were not checked".into(), false)),
            }
        }
    })
    .await;
    findings
}

/// Mounts and system paths that a sandbox would be refused.
pub fn paths(desired: &Desired) -> Vec<Finding> {
    let (checker, mut findings) = (Checker::new(desired), Vec::new());
    if let Err(error) = checker.system_paths(desired) {
        findings.push(finding(
            &["sandbox", "system_paths"],
            format!("{error:#}"),
            true,
        ));
    }
    for group in desired.groups.values() {
        let (uid, gid) = user_for(
            group
                .mounts
                .iter()
                .filter(|mount| mount.write)
                .map(|mount| &*mount.host),
        );
        for mount in &group.mounts {
            let key = ["groups", &group.name, "mounts"];
            match checker.mount(mount).and_then(|real| Ok(real.metadata()?)) {
                Err(error) => findings.push(finding(&key, format!("{error:#}"), true)),
                Ok(metadata) => {
                    let shift = if metadata.uid() == uid {
                        6
                    } else {
                        3 * u32::from(metadata.gid() == gid)
                    };
                    let (needed, verb) = if mount.write {
                        (6, "write")
                    } else {
                        (4, "read")
                    };
                    if (metadata.mode() >> shift) & needed != needed {
                        findings.push(finding(
                            &key,
                            format!(
                                "the agent (user {uid}) has no right to {verb} {}",
                                mount.host.display()
                            ),
                            false,
                        ));
                    }
                }
            }
        }
    }
    findings
}

/// Each call of a mapping needs its tool. Those whose arguments can be worked out here must fit it.
async fn mapping(line: &Line, tools: &[Value]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Sample {
        table,
        tool,
        arguments,
    } in line.sample_calls().await
    {
        let mut problem = |key: &str, message: String| {
            let path: Vec<_> = ["skills", &line.bridge.id]
                .into_iter()
                .chain(table.split('.'))
                .chain([key])
                .collect();
            findings.push(finding(&path, message, true));
        };
        let Some(listed) = tools.iter().find(|listed| listed["name"] == tool) else {
            problem("tool", format!("the server has no tool `{tool}`"));
            continue;
        };
        let schema = &listed["inputSchema"];
        match arguments
            .map(|arguments| Ok(serde_json::from_str::<serde_json::Map<_, _>>(&arguments?)?))
        {
            Some(Err::<_, anyhow::Error>(error)) => problem("args", format!("{error:#}")),
            Some(Ok(given)) => {
                let declared: BTreeSet<_> = declared_arguments(schema).collect();
                for unknown in given
                    .keys()
                    .filter(|name| !declared.is_empty() && !declared.contains(name))
                {
                    problem(
                        "args",
                        format!("`{tool}` takes no argument `{unknown}`; it takes {declared:?}"),
                    );
                }
                let required = schema["required"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str);
                for missing in required.filter(|name| !given.contains_key(*name)) {
                    problem("args", format!("`{tool}` needs the argument `{missing}`"));
                }
            }
            None => {}
        }
    }
    findings
}

/// Every tool that a scope would grant now, whatever the lock file says.
pub async fn lock(desired: &Desired) -> Result<Lock> {
    with_servers(desired, async |started| {
        let mut lock = Lock::new();
        for scope in desired.scopes().into_values() {
            let tools = match started.get(&scope.bridge) {
                Some((_, Ok(session))) => session.tools(),
                Some((_, Err(error))) => bail!("{error}"),
                None => continue,
            };
            let granted = scope.policy.grant(&tools, None).tools;
            let locked = lock.entry(scope.bridge.clone()).or_default();
            for tool in tools.iter() {
                if let Some(name) = tool["name"]
                    .as_str()
                    .filter(|name| granted.contains_key(*name))
                {
                    locked.insert(name.into(), Locked::of(tool));
                }
            }
        }
        Ok(lock)
    })
    .await
}
