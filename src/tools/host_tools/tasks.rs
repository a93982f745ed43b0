//! The tools that make and manage tasks.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Call;
use crate::{
    config::{desired::Schedule, types::Context},
    domain::{
        ids::random_id,
        names::{ChatId, Name},
        time::now,
    },
    policy::calendar::When,
    schedule::{
        Action, Listed, Query, {self},
    },
    store::tasks::Task,
};

const MAX_TASKS: usize = 100;
const MAX_PROMPT: usize = 16 << 10;
const MIN_PERIOD: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// What you will be asked when it runs.
    prompt: String,
    /// A crontab line, such as "0 8 * * 1-5".
    cron: Option<String>,
    /// A period of at least a minute, such as "2h".
    every: Option<String>,
    /// One local time, such as "2027-03-01T15:30".
    at: Option<String>,
    /// An IANA zone. Default: the assistant's.
    timezone: Option<String>,
    /// "group" (default) continues this conversation; "isolated" starts with only your memory.
    context: Option<Context>,
    /// Where the answer goes. Default: this turn's chat.
    chat: Option<ChatId>,
    /// Admins only: the group that runs it.
    group: Option<Name>,
    /// A shell command run first. Exit 0 wakes you, with its output; exit 1 skips the run.
    gate: Option<String>,
    /// Run once after downtime. Default: true.
    catch_up: Option<bool>,
}

impl Call<'_> {
    pub(super) async fn schedule(&self, new: NewTask) -> Result<String> {
        let (owner, chat) = self.target(new.chat, new.group)?;
        let zone = new
            .timezone
            .as_deref()
            .map_or_else(|| Ok(self.desired.settings.zone.clone()), TimeZone::get)?;
        let when = When::parse(
            new.cron.as_deref(),
            new.every.as_deref(),
            new.at.as_deref(),
            &zone,
        )
        .map_err(|why| anyhow!(why))?;
        ensure!(
            !matches!(when, When::Every(period) if period < MIN_PERIOD),
            "refused: a task may run at most once a minute"
        );
        ensure!(!new.prompt.trim().is_empty(), "the prompt is empty");
        let size = new.prompt.len()
            + new.gate.as_ref().map_or(0, String::len)
            + new.cron.as_ref().map_or(0, String::len);
        ensure!(
            size <= MAX_PROMPT,
            "refused: a task's prompt and gate may have at most {MAX_PROMPT} bytes"
        );
        let (isolated, chat) = (
            new.context == Some(Context::Isolated),
            Some(chat).filter(|chat| !chat.is_terminal()),
        );
        let (group, catch_up) = (owner.name.clone(), new.catch_up != Some(false));
        let schedule = Schedule {
            group,
            when,
            zone,
            prompt: new.prompt,
            isolated,
            chat,
            catch_up,
            gate: new.gate,
        };
        // No declared name has a dot in it.
        let task = Task::new(
            &format!("task.{}", &random_id()[..8]),
            false,
            &schedule,
            now(),
        );
        ensure!(
            task.next.is_some(),
            "it would never run: that time has passed, or does not exist"
        );
        let saved = self.dispatcher.store.run(move |db| {
            let made = db
                .tasks(Some(&task.group))?
                .into_iter()
                .filter(|task| !task.declared);
            let (live, mut finished): (Vec<_>, Vec<_>) = made.partition(|task| task.next.is_some());
            ensure!(
                live.len() < MAX_TASKS,
                "refused: a group may have at most {MAX_TASKS} tasks; cancel some"
            );
            finished.sort_by_key(|task| -task.start);
            finished
                .iter()
                .skip(MAX_TASKS)
                .try_for_each(|old| db.delete_task(&old.name))?;
            db.save_task(&task)?;
            Listed::new(vec![], task, None, 1)
        });
        Ok(serde_json::to_string(&saved.await?)?)
    }

    pub(super) async fn list_tasks(&self) -> Result<String> {
        let query = Query {
            group: (!self.group.admin).then(|| self.group.name.clone()),
            from: None,
            next: 1,
            history: 1,
        };
        Ok(serde_json::to_string(
            &self
                .dispatcher
                .store
                .run(move |db| schedule::list(db, &query))
                .await?,
        )?)
    }

    pub(super) async fn manage(&self, name: String, action: Action) -> Result<String> {
        let (desired, group) = (self.desired.clone(), self.group.clone());
        let done = self.dispatcher.store.run(move |db| {
            let task = db
                .task(&name)?
                .filter(|task| group.admin || task.group == group.name);
            let task = task.context("refused: this group has no task of that name")?;
            ensure!(
                !task.declared,
                "refused: `{name}` is declared in the config, and only the operator can change it"
            );
            schedule::act(db, &desired, &name, action)
        });
        done.await.map(|()| "Done.".into())
    }
}
