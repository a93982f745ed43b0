//! Checks that each model that a group may ask fits its engine and its budget.

use crate::{
    config::{
        desired::{Group, Schedule},
        key,
        model_use::{self, ModelUse},
        problem::Problems,
    },
    wire::{Api, Engine},
};

/// Checks the group's own model and its fallbacks. `table` holds the group's settings.
pub fn check_group_models(table: &[&str], group: &Group, problems: &mut Problems) {
    for used in model_use::of_group(group) {
        check_engine(&key::join(table, &["engine"]), group, &used, problems);
        check_oauth(&key::join(table, &["model"]), group, &used, problems);
        check_price(&key::join(table, &["daily_cost"]), group, &used, problems);
    }
}

pub fn check_schedule_models(
    name: &str,
    schedule: &Schedule,
    group: &Group,
    problems: &mut Problems,
) {
    for used in model_use::of_schedule(name, schedule) {
        let key = key::of(&["schedules", name, "model"]);
        check_engine(&key, group, &used, problems);
        check_oauth(&key, group, &used, problems);
        check_price(&key, group, &used, problems);
    }
}

fn check_engine(key: &[String], group: &Group, used: &ModelUse, problems: &mut Problems) {
    let speaks_messages = matches!(used.model.for_sandbox.api, Api::Anthropic | Api::Ollama);
    if group.engine != Engine::ClaudeCode || speaks_messages {
        return;
    }
    let message = "\"claude-code\" cannot use an \"openai\" model";
    if used.is_fallback() {
        let message = format!("{message}, so the fallback `{}` is passed over", used.id());
        problems
            .warn(key, message)
            .fix("name an \"anthropic\" or \"ollama\" `fallback`");
    } else {
        problems
            .error(key, message)
            .fix("name an \"anthropic\" or \"ollama\" `model`");
    }
}

fn check_oauth(key: &[String], group: &Group, used: &ModelUse, problems: &mut Problems) {
    if group.engine == Engine::Builtin && used.model.for_sandbox.oauth {
        let message = format!(
            "the `oauth_token` of {} works only in Claude Code",
            describe(used)
        );
        problems
            .error(key, message)
            .fix("give the group `engine = \"claude-code\"`, or the model a `key`");
    }
}

fn check_price(key: &[String], group: &Group, used: &ModelUse, problems: &mut Problems) {
    if group.daily_cost.is_some() && used.model.price.is_none() {
        let message = format!(
            "the group's `daily_cost` cannot hold, since the price of {} is unknown",
            describe(used)
        );
        let fix = format!(
            "give [models.{}] a `price` in dollars a million tokens; for a local model, \
             `price = {{ input = 0, output = 0 }}`",
            used.id()
        );
        problems.error(key, message).fix(fix);
    }
}

fn describe(used: &ModelUse) -> String {
    let role = if used.is_fallback() {
        "fallback"
    } else {
        "model"
    };
    format!("the {role} `{}`", used.id())
}
