//! Describes in words all that a group can see and do. `explain` prints the list, and `plan`
//! compares two such lists.

use indexmap::IndexSet;

use super::{
    desired::{Desired, Group, Lock, Mount, Playbook, Scope, Server, Transcriber},
    key::{self, Key},
    model_use::{self, ModelUse},
};
use crate::{
    domain::names::{is_glob, matches_pattern},
    policy::{address::Network, scope::Policy},
    wire::{Engine, paths},
};

/// One thing that a group can see or do.
pub struct Access {
    pub text: String,
    /// The group's setting that grants it, followed by the item if that setting is a list. It is
    /// empty if no setting grants it.
    pub setting: Key,
    /// The keys outside the group that set its details.
    pub detail: Vec<Key>,
}

impl Access {
    fn new(setting: &[&str], text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            setting: key::of(setting),
            detail: Vec::new(),
        }
    }

    /// `details` are keys within the scope's table.
    fn through_scope(scope: &str, text: &str, details: &[&[&str]]) -> Self {
        let table = ["scopes", scope];
        Self {
            text: format!("{text} (scope {scope})"),
            setting: key::of(&table),
            detail: details.iter().map(|key| key::join(&table, key)).collect(),
        }
    }
}

/// All the access that a group has, apart from its [`schedules`].
pub fn of_group(desired: &Desired, group: &Group) -> Vec<Access> {
    let mut list = Vec::new();
    if group.admin {
        let text = "is admin: acts for any group, registers groups, approves calls, writes the \
                    global memory";
        list.push(Access::new(&["admin"], text));
    }
    add_chats(&mut list, group);
    if let Some(token) = &group.token {
        let source = &token.source;
        let text = format!("serves outside clients that have the token in {source}");
        list.push(Access::new(&["token"], text));
    }
    for (name, hook) in &group.hooks {
        let source = &hook.secret.source;
        let text = format!("takes events at /hooks/{name} from whoever has the secret in {source}");
        list.push(Access {
            detail: vec![key::of(&["hooks", name])],
            ..Access::new(&[], text)
        });
    }
    list.extend(model_use::with_schedules(group, &desired.schedules).map(describe_model));
    list.extend(group.transcriber.as_deref().map(describe_transcriber));
    add_network(&mut list, &group.network);
    list.extend(group.mounts.iter().map(describe_mount));
    list.extend(group.playbooks.iter().map(describe_playbook));
    if group.engine == Engine::ClaudeCode {
        list.push(Access::new(&["engine"], "runs Claude Code"));
    }
    if let Some(image) = &group.image {
        let text = format!("runs in the image {image}");
        list.push(Access::new(&["image"], text));
    }
    let always = "has a shell, its own files, state and tasks, and reads the global memory";
    list.push(Access::new(&[], always));
    for (name, scope) in &group.scopes {
        add_scope(&mut list, name, scope, desired.settings.lock.as_ref());
    }
    list
}

pub fn schedules<'a>(desired: &'a Desired, group: &'a Group) -> impl Iterator<Item = Access> + 'a {
    desired
        .schedules
        .iter()
        .filter(|(_, schedule)| schedule.group == group.name)
        .map(|(name, schedule)| Access {
            text: format!("runs the schedule {name} ({})", schedule.when),
            setting: Key::new(),
            detail: vec![key::of(&["schedules", name])],
        })
}

fn add_chats(list: &mut Vec<Access>, group: &Group) {
    if group.chats.is_empty() {
        return;
    }
    for chat in &group.chats {
        let text = format!("reads and writes the chat {chat}");
        list.push(Access::new(&["chats", chat], text));
    }
    let Some(senders) = &group.senders else {
        list.push(Access::new(&["senders"], "answers anyone in its chats"));
        return;
    };
    for sender in senders {
        let text = format!("answers {sender}");
        list.push(Access::new(&["senders", sender], text));
    }
}

fn describe_model(used: ModelUse) -> Access {
    let name = &used.model.for_sandbox.name;
    let url = &used.model.url;
    let text = format!("talks to the model {name} at {url}{}", used.condition());
    let setting: &[&str] = match used.schedule {
        Some(_) => &[],
        None => &["model"],
    };
    Access {
        detail: used.keys(),
        ..Access::new(setting, text)
    }
}

fn describe_transcriber(server: &Transcriber) -> Access {
    let Transcriber { model, url, .. } = server;
    let text = format!("sends voice notes to the model {model} at {url}");
    if !server.is_declared {
        return Access::new(&["model"], text);
    }
    Access {
        detail: vec![key::of(&["transcription"])],
        ..Access::new(&[], text)
    }
}

fn add_network(list: &mut Vec<Access>, network: &Network) {
    match network {
        Network::None => {}
        Network::Public => list.push(Access::new(&["network"], "reaches the public web")),
        Network::Hosts(hosts) => {
            for host in hosts {
                let text = format!("reaches the host {host}");
                list.push(Access::new(&["network"], text));
            }
        }
    }
}

fn describe_mount(mount: &Mount) -> Access {
    let verb = if mount.write {
        "reads and writes"
    } else {
        "reads"
    };
    let host = mount.host.to_string_lossy();
    let text = format!("{verb} {host} as {}/{}", paths::EXTRA, mount.name);
    Access::new(&["mounts", &host], text)
}

fn describe_playbook(playbook: &Playbook) -> Access {
    let Mount { host, name, .. } = &playbook.mount;
    let text = format!("reads the playbook {name} in {}", host.display());
    Access::new(&["playbooks", &host.to_string_lossy()], text)
}

fn add_scope(list: &mut Vec<Access>, name: &str, scope: &Scope, lock: Option<&Lock>) {
    let Scope { skill, policy, .. } = scope;
    for tool in granted_tools(policy) {
        let mut text = format!("calls {skill}:{tool}{}", describe_limits(policy, tool));
        if let Some(lock) = lock.filter(|_| !scope.runs_in_sandbox()) {
            if scope.is_withheld_by(lock, tool) {
                text.push_str(", but not until `nonnaclaw lock` records it");
            } else if is_glob(tool) {
                text.push_str(", if the lock file has the tool");
            }
        }
        let position = policy
            .tools
            .iter()
            .position(|pattern| matches_pattern(pattern, tool));
        let index = position.unwrap_or(0).to_string();
        let details: [&[&str]; _] = [&["tools", &index], &["pin"], &["rules", tool]];
        list.push(Access::through_scope(name, &text, &details));
    }
    for uri in &scope.resources {
        let text = format!("reads the resources {uri} of {skill}");
        list.push(Access::through_scope(name, &text, &[&["resources"]]));
    }
    for prompt in &scope.prompts {
        let text = format!("gets the prompts {prompt} of {skill}");
        list.push(Access::through_scope(name, &text, &[&["prompts"]]));
    }
    if let Some(secrets) = describe_secrets(&scope.server) {
        let text = format!("acts on {skill} with {secrets}");
        list.push(Access::through_scope(
            name,
            &text,
            &[&["env"], &["headers"]],
        ));
    }
}

/// The tools and globs that each get a line.
fn granted_tools(policy: &Policy) -> impl Iterator<Item = &String> {
    let candidates: IndexSet<_> = match &policy.ceiling {
        Some(ceiling) => ceiling.keys().collect(),
        None => policy.tools.iter().chain(policy.rules.keys()).collect(),
    };
    candidates
        .into_iter()
        .filter(|tool| policy.allows_tool(tool))
}

/// The limits on calls to a tool, or to all the tools that a glob matches.
fn describe_limits(policy: &Policy, tool: &str) -> String {
    let mut text = String::new();
    let rule = policy.rules.get(tool);

    // A tool with a rule has a line of its own. Naming it here as an exception makes `plan` show
    // the removal of the rule as a gain.
    if is_glob(tool) {
        let special_tools = policy.rules.keys().chain(&policy.reserved);
        let exceptions = special_tools
            .filter(|other| matches_pattern(tool, other))
            .cloned();
        append_clause(&mut text, " other than ", exceptions, ", ");
    }

    let pins = policy.pins_of(tool).0.into_iter();
    let pins = pins.map(|(path, value)| format!("{} = {value}", key::dotted(&path)));
    append_clause(&mut text, " with ", pins, ", ");

    let lists = policy.allow_lists_of(tool).into_iter();
    let lists = lists.map(|arguments| format!("[{}]", arguments.join(", ")));
    append_clause(&mut text, ", choosing only from ", lists, " and also from ");

    if rule.is_some_and(|rule| rule.approve) {
        text.push_str(", after approval");
    }
    text
}

/// Appends `opening` and the joined items, unless there are none.
fn append_clause(
    text: &mut String,
    opening: &str,
    items: impl Iterator<Item = String>,
    separator: &str,
) {
    let joined = items.collect::<Vec<_>>().join(separator);
    if !joined.is_empty() {
        text.push_str(opening);
        text.push_str(&joined);
    }
}

/// Where a server's secrets come from, which tells whose account it uses.
fn describe_secrets(server: &Server) -> Option<String> {
    let secrets = server.transport.secrets();
    let sources: Vec<_> = secrets.map(|secret| secret.source.to_string()).collect();
    (!sources.is_empty()).then(|| sources.join(" and "))
}
