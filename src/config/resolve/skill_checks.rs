//! Checks the keys of a skill, apart from its `inbound` and `outbound` mappings.

use hyper::header::HeaderName;

use super::{oauth, secrets::TextTable, values::is_blank};
use crate::{
    config::{
        key,
        problem::Problems,
        types::{Config, Helper, Place, Skill, TextOrSecret},
    },
    domain::names::{Name, TERMINAL},
    policy::pin,
};

pub fn check_skill(config: &Config, name: &Name, skill: &Skill, problems: &mut Problems) {
    let table = ["skills", name];
    if &**name == TERMINAL {
        problems
            .error(&table, "this name stands for the terminal's chats")
            .fix("choose another");
    }
    check_server(name, skill, problems);
    if skill.shared_account && skill.outbound_prefix().is_some_and(is_blank) {
        let message = "only the prefix tells the assistant from the owner";
        problems
            .error(&["skills", name, "outbound", "prefix"], message)
            .fix("remove this key");
    }
    if skill.place() == Place::Sandbox {
        refuse_host_only_keys(name, skill, problems);
        refuse_secrets_in_sandbox(&table, &skill.env, problems);
    } else {
        check_required_secrets(config, name, skill, problems);
    }
    warn_of_keys_without_effect(name, skill, problems);
    warn_of_tildes(&table, &skill.args, &skill.env, problems);
    check_variable_names(&table, &skill.env, problems);
    check_header_names(&table, &skill.headers, problems);
    if let Some(keys) = &skill.oauth {
        oauth::check(&table, keys, &skill.headers, skill, problems);
    }
    check_required_vars(name, skill, problems);
}

/// Checks a service or a setup step, which is written at `table`.
pub fn check_helper(table: &[&str], helper: &Helper, problems: &mut Problems) {
    if helper.command.as_ref().is_none_or(String::is_empty) {
        problems.missing_key(table, "command", "\"PROGRAM\"");
    }
    check_variable_names(table, &helper.env, problems);
    warn_of_tildes(table, &helper.args, &helper.env, problems);
}

/// Arguments and variables are passed on as they are written. A program that expands a `~` itself
/// gets the skill's HOME, and not the user's.
pub fn warn_of_tildes(table: &[&str], args: &[String], env: &TextTable, problems: &mut Problems) {
    let mut check = |key_in_table: &[&str], text: &str| {
        if text.split(['=', ':', ',']).any(|it| it.starts_with("~/")) {
            let key = key::join(table, key_in_table);
            problems
                .warn(&key, "`~` does not lead to your home directory here")
                .fix("write the whole path, or {state} for the skill's own directory");
        }
    };
    for (index, arg) in args.iter().enumerate() {
        check(&["args", index.to_string().as_str()], arg);
    }
    for (name, value) in env {
        if let TextOrSecret::Text(text) = value {
            check(&["env", name.as_str()], text);
        }
    }
}

pub fn check_variable_names(table: &[&str], env: &TextTable, problems: &mut Problems) {
    for name in env.keys() {
        if name.is_empty() || name.contains(['=', '\0']) {
            report_invalid_name(&key::join(table, &["env", name]), problems);
        }
    }
}

pub fn check_header_names(table: &[&str], headers: &TextTable, problems: &mut Problems) {
    for name in headers.keys() {
        if HeaderName::try_from(name).is_err() {
            report_invalid_name(&key::join(table, &["headers", name]), problems);
        }
    }
}

fn report_invalid_name(key: &[String], problems: &mut Problems) {
    problems
        .error(key, "this cannot be the name of a variable or header")
        .fix("use letters, digits, `_` and `-`")
        .point_at_name();
}

/// Reports each secret among the variables of a server that runs in a sandbox.
pub fn refuse_secrets_in_sandbox(table: &[&str], env: &TextTable, problems: &mut Problems) {
    for (name, value) in env {
        if matches!(value, TextOrSecret::Secret(_)) {
            let key = key::join(table, &["env", name]);
            problems
                .error(&key, "no secret may enter a sandbox")
                .fix("remove it, or run the skill with place = \"container\"");
        }
    }
}

fn check_server(name: &str, skill: &Skill, problems: &mut Problems) {
    let has_url = skill.url.is_some();
    let has_command = skill
        .command
        .as_ref()
        .is_some_and(|command| !command.is_empty());
    let has_default_command = skill.package.is_some() || skill.runs_in_image();
    let is_invalid = |key| problems.is_left_out(&["skills", name, key]);
    let has_invalid_server = ["package", "url"].into_iter().any(is_invalid);
    if !has_url && !has_command && !has_default_command && !has_invalid_server {
        problems
            .error(&["skills", name, "command"], "the skill has no server")
            .fix("give `package`, `command`, `url` or `from`");
    }
    if has_url && has_command {
        let message = "the skill has both `command` and `url`";
        problems
            .error(&["skills", name, "url"], message)
            .fix("remove one, or unset it with null");
    }
    if skill.timeout.0.is_zero() {
        let message = "no call can finish in this time";
        problems
            .error(&["skills", name, "timeout"], message)
            .fix("write a longer one");
    }
    if skill.start_timeout.0.is_zero() {
        let message = "no server starts in this time";
        problems
            .error(&["skills", name, "start_timeout"], message)
            .fix("write a longer one");
    }
}

fn refuse_host_only_keys(name: &str, skill: &Skill, problems: &mut Problems) {
    let host_only_keys = [
        ("url", skill.url.is_some()),
        ("inbound", skill.inbound.is_some()),
        ("outbound", skill.outbound.is_some()),
        ("services", !skill.services.is_empty()),
        ("secrets", !skill.secrets.is_empty()),
        ("pass_env", !skill.pass_env.is_empty()),
    ];
    for (key_name, is_set) in host_only_keys {
        if is_set {
            let message = "a skill in the sandbox cannot have this";
            problems
                .error(&["skills", name, key_name], message)
                .fix("remove it, or write place = \"container\"");
        }
    }
}

fn warn_of_keys_without_effect(name: &str, skill: &Skill, problems: &mut Problems) {
    let mut warn = |key_in_skill: &[&str], message: &str| {
        let key = key::join(&["skills", name], key_in_skill);
        problems.warn(&key, message).fix("remove it");
    };
    let has_url = skill.url.is_some();
    let has_helpers = !skill.services.is_empty() || skill.setup.is_some();
    if !has_url && !skill.headers.is_empty() {
        warn(&["headers"], "this has no effect without `url`");
    }
    if has_url && !skill.args.is_empty() {
        warn(&["args"], "this has no effect without `command`");
    }
    if has_url && !has_helpers && !skill.env.is_empty() {
        warn(&["env"], "this has no effect without `command`");
    }
    if !skill.shared_account && skill.outbound_prefix().is_some() {
        warn(
            &["outbound", "prefix"],
            "this is only for a `shared_account`",
        );
    }
}

/// A manifest leaves a var empty to require that the config fills it in.
fn check_required_vars(name: &str, skill: &Skill, problems: &mut Problems) {
    for (var, value) in &skill.vars {
        if pin::is_empty(value) {
            let message = format!("`{var}` is empty, and the skill needs it");
            let fix = format!("set `vars.{var}` under [skills.{name}]");
            problems.error(&["skills", name, "vars"], message).fix(fix);
        }
    }
}

fn check_required_secrets(config: &Config, name: &Name, skill: &Skill, problems: &mut Problems) {
    for secret in &skill.secrets {
        if skill.env.contains_key(secret) || skill.headers.contains_key(secret) {
            continue;
        }
        // The skill's own server does not run if it is not polled and each scope has its own.
        if skill.inbound.is_none() && is_set_by_every_scope(config, name, secret) {
            continue;
        }
        let table = if skill.url.is_some() {
            "headers"
        } else {
            "env"
        };
        let key = ["skills", name, table, secret];
        let fix =
            format!("add `{table}.{secret} = {{ env = \"{secret}\" }}` under [skills.{name}]");
        problems.error(&key, "the skill needs this secret").fix(fix);
    }
}

/// Whether the skill has any enabled scopes, and each of them sets `secret`.
fn is_set_by_every_scope(config: &Config, skill: &Name, secret: &str) -> bool {
    let mut scopes = config
        .scopes
        .values()
        .filter(|scope| scope.enable && scope.skill.as_ref() == Some(skill))
        .peekable();
    scopes.peek().is_some()
        && scopes.all(|scope| scope.env.contains_key(secret) || scope.headers.contains_key(secret))
}
