//! The tools that make and manage tasks.

use std::{cmp::Reverse, time::Duration};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;

use super::{context::CallContext, definitions::NewTask};
use crate::{
    config::{desired::Schedule, types::Context},
    domain::{
        ids::random_id,
        message::names_a_thread,
        names::{ChatId, Name},
    },
    policy::calendar::When,
    schedule::{self, Action, ListedTask, TaskQuery, task},
    store::{Db, turns::TurnKey},
    wire::markup::visible,
};

/// A group may have this many tasks that will run again, and keeps as many that will not.
const MAX_TASKS: usize = 100;

/// For a task's prompt, gate and crontab line together.
const MAX_TASK_BYTES: usize = 16 << 10;

const RANDOM_DIGITS_IN_NAME: usize = 8;

const MIN_PERIOD: Duration = Duration::from_secs(60);

pub async fn schedule(context: &CallContext<'_>, new: NewTask) -> Result<String> {
    let schedule = schedule_for(context, new)?;
    // No declared name has a dot in it.
    let name = format!("task.{}", &random_id()[..RANDOM_DIGITS_IN_NAME]);
    let mut task = task::new(&name, &schedule, context.store.clock().now());
    ensure!(
        task.next.is_some(),
        "it would never run: that time has passed, or does not exist"
    );
    let in_own_chat = context
        .turn
        .filter(|turn| Some(turn.chat()) == schedule.chat.as_ref());
    let reply = in_own_chat.and_then(|turn| turn.reply.clone());
    task.plan.reply = reply.filter(|reply| names_a_thread(reply));
    let turn = context.turn.map(|turn| turn.recorder.turn().key);
    let saved = context.store.run(move |db| {
        if let Some(turn) = turn {
            task.plan.asked_by = senders_of(db, turn)?;
        }
        make_room(db, &task.group)?;
        db.save_task(&task)?;
        Ok(ListedTask::new(task, &TaskQuery::default(), db.now()))
    });
    Ok(serde_json::to_string(&saved.await?)?)
}

/// Who a turn answers, besides the operator. For a run of a task, it is whoever asked for that.
fn senders_of(db: &Db, turn: TurnKey) -> Result<Option<Vec<ChatId>>> {
    let mut senders = Vec::new();
    for row in db.messages_of_turn(turn)? {
        let message = row.message;
        if let Some(task) = &message.task {
            return Ok(db.task(task)?.and_then(|task| task.plan.asked_by));
        }
        if message.chat.is_terminal() {
            continue;
        }
        if message.sender.is_empty() {
            return Ok(None);
        }
        senders.push(ChatId::new(message.chat.skill(), &message.sender));
    }
    senders.sort();
    senders.dedup();
    Ok(Some(senders))
}

fn schedule_for(context: &CallContext<'_>, new: NewTask) -> Result<Schedule> {
    let target = context.target(new.chat, new.group)?;
    let zone = match &new.timezone {
        Some(name) => TimeZone::get(name)?,
        None => context.desired.settings.zone.clone(),
    };
    let when = When::parse(
        new.cron.as_deref(),
        new.every.as_deref(),
        new.at.as_deref(),
        &zone,
    );
    let when = when.map_err(|reason| anyhow!(reason))?;
    let is_too_often = matches!(when, When::Every(period) if period < MIN_PERIOD);
    ensure!(
        !is_too_often,
        "refused: a task may run at most once a minute"
    );
    // Some models fill in every argument.
    let unless_blank = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let (prompt, is_reminder) = match (unless_blank(new.prompt), unless_blank(new.text)) {
        (Some(prompt), None) => (prompt, false),
        (None, Some(text)) => (visible(&text), true),
        (Some(_), Some(_)) => bail!("give either `text` or `prompt`, not both"),
        (None, None) => bail!("the prompt is empty; give `prompt`, or `text` for a reminder"),
    };
    ensure!(!prompt.trim().is_empty(), "`text` has nothing for the chat");
    let is_of_hook = context.turn.is_some_and(|turn| turn.is_of_hook);
    let owner = context.desired.groups.get(&target.group);
    ensure!(
        is_reminder || !is_of_hook || owner.is_some_and(|group| !group.admin),
        "refused: a `prompt` would run with an admin's powers, which a hook does not have; give `text`"
    );
    let gate = unless_blank(new.gate);
    ensure!(
        !is_reminder || gate.is_none(),
        "a `gate` needs `prompt` in place of `text`"
    );
    let size = prompt.len() + gate.iter().chain(&new.cron).map(String::len).sum::<usize>();
    ensure!(
        size <= MAX_TASK_BYTES,
        "refused: a task's prompt and gate may have at most {MAX_TASK_BYTES} bytes"
    );
    // A task from a terminal answers in the chat that is its group's first now.
    let chat = if target.chat.is_terminal() {
        owner.and_then(|group| group.chats.first().cloned())
    } else {
        Some(target.chat)
    };
    Ok(Schedule {
        group: target.group,
        when,
        zone,
        prompt,
        is_reminder,
        isolated: new.context == Some(Context::Isolated),
        chat,
        catch_up: new.catch_up.unwrap_or(true),
        gate,
        model: None,
    })
}

/// Fails if the group has too many tasks, and forgets its oldest finished ones.
fn make_room(db: &Db, group: &Name) -> Result<()> {
    let made_by_agents = db
        .tasks(Some(group))?
        .into_iter()
        .filter(|task| !task.declared);
    let (live, mut finished): (Vec<_>, Vec<_>) =
        made_by_agents.partition(|task| task.next.is_some());
    ensure!(
        live.len() < MAX_TASKS,
        "refused: a group may have at most {MAX_TASKS} tasks; cancel some"
    );
    finished.sort_by_key(|task| Reverse(task.start));
    finished
        .iter()
        .skip(MAX_TASKS)
        .try_for_each(|old| db.delete_task(&old.name).map(drop))
}

pub async fn list(context: &CallContext<'_>) -> Result<String> {
    let group = if context.group.admin {
        None
    } else {
        Some(context.group.name.clone())
    };
    let query = TaskQuery {
        group,
        ..TaskQuery::default()
    };
    let tasks = context
        .store
        .run(move |db| schedule::list(db, &query))
        .await?;
    Ok(serde_json::to_string(&tasks)?)
}

pub async fn manage(context: &CallContext<'_>, name: String, action: Action) -> Result<String> {
    let desired = context.desired.clone();
    let group = context.group.clone();
    let done = context.store.run(move |db| {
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
    done.await?;
    Ok("Done.".into())
}
