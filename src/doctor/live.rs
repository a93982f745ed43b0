//! Checks a config against its real servers and paths, with no daemon. It only lists tools and
//! probes models, so it neither sends nor consumes a chat's message.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, bail};
use futures::future::join_all;
use serde_json::{Map, Value};

use super::{check::Level, finding::Finding, models, mounts, transcription};
use crate::{
    channel::{ChannelClient, SampleCall, sample_calls},
    config::desired::{Desired, Lock, Scope, Server},
    domain::{
        clock::Clock,
        names::{BridgeId, Name},
    },
    mcp::{Bridge, CallError, Session, Standalone},
    policy::scope::{LockedTool, declared_arguments},
};

struct StartedServer {
    bridge: Arc<Bridge>,
    session: Result<Arc<Session>, CallError>,
}

type StartedServers = BTreeMap<BridgeId, StartedServer>;

/// Checks the paths, the servers, the mappings, the scopes and the models.
pub async fn check(desired: &Desired) -> Vec<Finding> {
    let mut findings = mounts::check(desired);
    let checked = with_servers(desired, async |servers| {
        for (id, server) in servers {
            findings.extend(check_server(desired, id, server).await);
        }
        for (name, scope) in desired.scopes() {
            findings.extend(check_scope(desired, name, scope, servers));
        }
    })
    .await;
    if let Err(error) = checked {
        findings.push(Finding::error(&["skills"], format!("{error:#}")));
    }
    findings.extend(check_models(desired).await);
    findings
}

async fn check_models(desired: &Desired) -> Vec<Finding> {
    let mut checks = Vec::new();
    for (id, check) in models::check(desired, models::DEADLINE).await {
        checks.push((vec!["models", id], check));
    }
    for check in transcription::check(desired).await {
        checks.push((vec!["transcription"], check));
    }
    let mut findings = Vec::new();
    for (key, check) in checks {
        let mut finding = match check.level {
            Level::Ok => continue,
            Level::Warning => Finding::warning(&key, check.detail),
            Level::Failed => Finding::error(&key, check.detail),
        };
        finding.fix = check.fix;
        findings.push(finding);
    }
    findings
}

/// Every tool that a scope would grant now, whatever the lock file says.
pub async fn lock(desired: &Desired) -> Result<Lock> {
    with_servers(desired, async |servers| granted_tools(desired, servers)).await?
}

/// Runs `work` with every server started. Helper services are not, since a daemon may run them.
async fn with_servers<T>(
    desired: &Desired,
    work: impl AsyncFnOnce(&StartedServers) -> T,
) -> Result<T> {
    desired.redact_secrets();
    let standalone = Standalone::new(desired.clone().into())?;
    let start = async |(id, server): (&BridgeId, &Arc<Server>)| {
        let bridge = Bridge::start(id, server.clone(), &standalone.supervision, None, None);
        let session = bridge.session().await;
        (id.clone(), StartedServer { bridge, session })
    };
    let servers = StartedServers::from_iter(join_all(desired.bridges.iter().map(start)).await);
    let value = work(&servers).await;
    standalone.stop().await;
    Ok(value)
}

/// A server must start. If it carries a channel, each call of the mapping must fit its tools.
async fn check_server(desired: &Desired, id: &BridgeId, server: &StartedServer) -> Vec<Finding> {
    let session = match &server.session {
        Ok(session) => session,
        Err(error) => return vec![Finding::error(&["skills", id.skill()], error.to_string())],
    };
    let Some((skill, channel)) = desired.channels.get_key_value(&**id) else {
        return Vec::new();
    };
    let client = ChannelClient::new(
        skill.clone(),
        channel.clone(),
        desired.settings.clone(),
        server.bridge.clone(),
    );
    let tools = session.tools();
    let calls = sample_calls(&client, Clock::System.now()).await;
    calls
        .into_iter()
        .flat_map(|call| check_call(skill, call, &tools))
        .collect()
}

/// The call's tool must exist. If its arguments could be worked out, they must fit that tool.
fn check_call(skill: &str, call: SampleCall, tools: &[Value]) -> Vec<Finding> {
    let tool = &call.tool;
    let error_at = |last_key: &str, message: String| {
        let mut key = vec!["skills", skill];
        key.extend(call.table.split('.'));
        key.push(last_key);
        if call.is_optional {
            return Finding::warning(&key, message);
        }
        Finding::error(&key, message)
    };
    let Some(listed) = tools.iter().find(|listed| listed["name"] == *tool) else {
        return vec![error_at("tool", format!("the server has no tool `{tool}`"))];
    };
    let Some(arguments) = &call.arguments else {
        return Vec::new();
    };
    let problems = match arguments.as_deref().map(serde_json::from_str) {
        Ok(Ok(given)) => argument_problems(tool, &listed["inputSchema"], &given),
        Ok(Err(error)) => vec![error.to_string()],
        Err(error) => vec![format!("{error:#}")],
    };
    problems
        .into_iter()
        .map(|problem| error_at("args", problem))
        .collect()
}

fn argument_problems(tool: &str, schema: &Value, given: &Map<String, Value>) -> Vec<String> {
    let mut problems = Vec::new();
    let declared: BTreeSet<_> = declared_arguments(schema).collect();
    for name in given.keys() {
        if !declared.is_empty() && !declared.contains(name) {
            problems.push(format!(
                "`{tool}` takes no argument `{name}`; it takes {declared:?}"
            ));
        }
    }
    let required = schema["required"].as_array().into_iter().flatten();
    for name in required.filter_map(Value::as_str) {
        if !given.contains_key(name) {
            problems.push(format!("`{tool}` needs the argument `{name}`"));
        }
    }
    problems
}

fn check_scope(
    desired: &Desired,
    name: &Name,
    scope: &Arc<Scope>,
    servers: &StartedServers,
) -> Vec<Finding> {
    let key = ["scopes", name];
    let Some(server) = servers.get(&scope.bridge) else {
        let message = "its server runs only inside a sandbox, so its tools were not checked";
        return vec![Finding::warning(&key, message.into())];
    };
    // A server that did not start is reported under its skill.
    let Ok(session) = &server.session else {
        return Vec::new();
    };
    let grants = session.grants(name, scope, &desired.settings);
    let mut findings = Vec::new();
    for problem in &grants.problems {
        findings.push(Finding::error(&key, problem.clone()));
    }
    for tool in &grants.unpinned {
        let message = format!(
            "`{tool}` is withheld: it takes none of the scope's pins, and only a glob names it"
        );
        findings.push(Finding::warning(&key, message));
    }
    findings
}

fn granted_tools(desired: &Desired, servers: &StartedServers) -> Result<Lock> {
    let mut lock = Lock::new();
    for scope in desired.scopes().into_values() {
        let Some(server) = servers.get(&scope.bridge) else {
            continue;
        };
        let tools = match &server.session {
            Ok(session) => session.tools(),
            Err(error) => bail!("{error}"),
        };
        let granted = scope.policy.grant(&tools, None).tools;
        let locked = lock.entry(scope.bridge.clone()).or_default();
        for tool in tools.iter() {
            if let Some(name) = tool["name"].as_str()
                && granted.contains_key(name)
            {
                locked.insert(name.into(), LockedTool::of(tool));
            }
        }
    }
    Ok(lock)
}
