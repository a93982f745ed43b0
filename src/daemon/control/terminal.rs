//! A terminal as a chat. Its input and its replies are rows like any other chat's.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};

use super::{ChatEvent, Greeting, Reader, Writer};
use crate::{
    daemon::Parts,
    domain::{
        audit::AuditKind,
        ids::random_id,
        names::{ChatId, Name, TERMINAL},
        redact,
        time::now,
    },
    policy::command,
    store::{
        Topic,
        inbox::{Body, Kind, MAX_TEXT, Message},
    },
    turn::Event,
};

pub async fn serve(
    parts: &Parts,
    group: Option<Name>,
    interactive: bool,
    mut reader: Reader,
    mut writer: Writer,
) -> Result<()> {
    let _chatting = parts.terminals.token();
    let group = match choose(parts, group) {
        Ok(group) => group,
        Err(error) => return writer.answer(Err::<(), _>(error)).await,
    };
    let (store, mut events) = (&parts.store, parts.dispatcher.groups.events.subscribe());
    let (mut inbox, mut outbox) = (store.watch(Topic::Inbox), store.watch(Topic::Outbox));
    writer
        .answer(Ok(Greeting {
            assistant: parts.desired().settings.name.clone(),
            group: group.clone(),
        }))
        .await?;
    let chat = ChatId::new(TERMINAL, &format!("{group}/{}", random_id()));
    // What a group with no chats said while nobody was here.
    let heard: Vec<_> = interactive
        .then(|| ChatId::new(TERMINAL, &group))
        .into_iter()
        .chain([chat.clone()])
        .collect();
    for request in parts.dispatcher.approvals.waiting() {
        writer.send(&ChatEvent::Notice(request.text())).await?;
    }
    let mut open = VecDeque::new();
    loop {
        let (heard, waiting) = (heard.clone(), open.clone());
        let news = store.run(move |db| {
            let said = heard
                .iter()
                .map(|chat| db.take_pieces(chat))
                .collect::<Result<Vec<_>>>()?
                .concat();
            let outcomes = waiting
                .iter()
                .map(|id| db.outcome(*id))
                .collect::<Result<Vec<_>>>()?;
            Ok((
                said,
                outcomes
                    .into_iter()
                    .map_while(|outcome| outcome)
                    .collect::<Vec<_>>(),
            ))
        });
        let (said, done) = news.await.unwrap_or_default();
        open.drain(..done.len());
        for text in said {
            writer.send(&ChatEvent::Say(text)).await?;
        }
        for error in done {
            writer.send(&ChatEvent::Done { error }).await?;
        }
        tokio::select! {
            biased;
            Ok(event) = events.recv() => match event {
                Event::Tool { chat: of, name, summary } if of == chat => {
                    writer.send(&ChatEvent::Tool { name, summary }).await?;
                }
                Event::Notice(text) => writer.send(&ChatEvent::Notice(text)).await?,
                Event::Tool { .. } => {}
            },
            text = reader.next::<String>() => match receive(parts, &group, &chat, &text?).await {
                Ok(id) => open.push_back(id),
                Err(error) => writer.send(&ChatEvent::Done { error: Some(format!("{error:#}")) }).await?,
            },
            _ = inbox.changed() => {}
            _ = outbox.changed() => {}
            () = gone(parts, &group) => {
                let error = Some(format!("the group `{group}` has left the config"));
                return writer.send(&ChatEvent::Done { error }).await;
            }
        }
    }
}

async fn gone(parts: &Parts, group: &Name) {
    let _ = parts
        .dispatcher
        .current
        .clone()
        .wait_for(|snapshot| !snapshot.desired.groups.contains_key(group))
        .await;
}

/// By default the admin group, else the first.
fn choose(parts: &Parts, named: Option<Name>) -> Result<Name> {
    let groups = &parts.desired().groups;
    let names = groups
        .keys()
        .take(20)
        .map(|name| &**name)
        .collect::<Vec<_>>()
        .join(", ");
    let group = match &named {
        Some(name) => groups
            .get(name)
            .with_context(|| format!("there is no group `{name}`; there are: {names}"))?,
        None => groups
            .values()
            .min_by_key(|group| !group.admin)
            .context("the config has no group; add `[groups.main]`")?,
    };
    Ok(group.name.clone())
}

async fn receive(parts: &Parts, group: &Name, chat: &ChatId, text: &str) -> Result<i64> {
    ensure!(!text.trim().is_empty(), "the message is empty");
    ensure!(
        text.len() <= MAX_TEXT,
        "the message is longer than the limit of {} KiB",
        MAX_TEXT >> 10
    );
    let kind = if command::parse(text, None).is_some() {
        Kind::Command
    } else {
        Kind::Turn
    };
    let body = Body {
        text: redact::text(text).into(),
        ..Body::default()
    };
    let message = Message {
        group: group.clone(),
        chat: chat.clone(),
        task: None,
        sender: "owner".into(),
        time: crate::domain::time::timestamp(now()),
        body,
    };
    parts
        .store
        .audit(group, AuditKind::Message, chat, "from the terminal");
    parts.store.run(move |db| db.receive(kind, &message)).await
}
