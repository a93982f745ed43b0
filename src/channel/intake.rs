//! Takes mapped items into the store: sifts them, completes the new ones, commits them with the
//! cursor, and only then acknowledges them.

use std::sync::Arc;

use super::{
    Runner,
    admit::{admit, may_admit},
    item::{Item, newest_cursor, oldest_first},
    line::Line,
    sift::{Circumstances, Sieve, Sifted, Verdict, sift},
};
use crate::{
    config::desired::Desired,
    domain::{
        audit::AuditKind,
        names::{ChatId, Name},
        time::{now, timestamp},
    },
    policy::jq::vars,
    store::{Db, chats::Position, inbox::Kind},
};

pub struct Intake<'a> {
    pub line: &'a Line,
    runner: &'a Runner,
    feed: &'a str,
    how: Circumstances,
    /// When the poll was made.
    pub began: i64,
    pub before: Position,
    /// The feed has a chat whose first poll this may be.
    pub may_prime: bool,
    /// A cursor that moves past no message may still be moving through history.
    pub patient: bool,
}

#[derive(Default)]
pub struct Taken {
    /// How many messages there were, how many of them had been seen, and how many were stored.
    pub listed: usize,
    pub known: usize,
    pub new: usize,
    /// A new message came after a known one.
    pub ordered: bool,
    /// The cursor moved past messages, so there may be more behind them.
    pub moved: bool,
    /// What comes after this poll is not history.
    pub caught_up: bool,
    pub problems: Vec<String>,
}

impl<'a> Intake<'a> {
    pub fn new(line: &'a Line, runner: &'a Runner, feed: &'a str, how: Circumstances) -> Self {
        Self {
            line,
            runner,
            feed,
            how,
            began: now(),
            before: Position::default(),
            may_prime: false,
            patient: false,
        }
    }

    pub async fn sift(&self, items: Vec<Item>) -> Sieve {
        let how = self.how;
        self.runner
            .store
            .run_with_retry(move |db| sift(db, items.clone(), how))
            .await
    }

    /// `items` are in the server's order, from old to new.
    pub async fn take(self, items: Vec<Item>) -> Taken {
        let items = oldest_first(items);
        let cursor = newest_cursor(&items)
            .map(String::from)
            .or(self.before.cursor.clone());
        let mut sieve = self.sift(items).await;
        // One message dated in the future must not hide all that follow it.
        let times = sieve
            .items
            .iter()
            .filter(|sifted| !sifted.is_known())
            .filter_map(|sifted| sifted.item.time);
        let position = Position {
            cursor,
            newest: times
                .map(|time| time.min(self.began))
                .chain(self.before.newest)
                .max(),
        };
        let mut taken = self.tally(&sieve, position.cursor != self.before.cursor);

        let mut files = Vec::new();
        for sifted in &mut sieve.items {
            let new = sifted.verdict == Verdict::New;
            files.push(if new {
                self.complete(sifted, &mut taken.problems).await
            } else {
                vec![]
            });
        }
        let (sieve, store) = (Arc::new(sieve), &self.runner.store);
        if taken.known < taken.listed || self.may_prime || position != self.before {
            let prime = (self.may_prime && taken.caught_up).then_some(self.began);
            let (sieve, feed, current) = (
                sieve.clone(),
                self.feed.to_owned(),
                self.runner.current.clone(),
            );
            let looked = self.how.looked;
            let admitted = store.run_with_retry(move |db| {
                // Read here, so that these rows and a reload's rerouting cannot pass each other.
                let desired = current.borrow().desired.clone();
                db.set_position(&feed, &position)?;
                if let Some(began) = prime {
                    db.prime(&feed, began)?;
                }
                commit(db, &desired, &sieve, &files, looked)
            });
            for Admitted { group, chat, note } in admitted.await {
                store.audit(&group, AuditKind::Message, &chat, &note);
                taken.new += 1;
            }
        }
        // A server's clock or zone that is wrong looks just like this, so it must not be silent.
        let late = sieve
            .items
            .last()
            .filter(|last| last.verdict == Verdict::History && !self.may_prime);
        if let Some((chat, time)) = late.and_then(|last| Some((&last.chat, last.item.time?))) {
            let note = format!(
                "a message was taken for history: it is dated {}",
                timestamp(time)
            );
            store.audit("", AuditKind::Error, chat, &note);
        }
        self.acknowledge(&sieve, &mut taken.problems).await;
        taken
    }

    fn tally(&self, sieve: &Sieve, cursor_changed: bool) -> Taken {
        let (listed, known) = (
            sieve.items.len(),
            sieve
                .items
                .iter()
                .filter(|sifted| sifted.is_known())
                .count(),
        );
        let is_new = |sifted: &Sifted| sifted.verdict == Verdict::New;
        let moved = cursor_changed && known < listed;
        // History that comes a page at a time is over when the cursor rests, or something new comes.
        let moving = moved || (cursor_changed && listed == 0 && self.may_prime && self.patient);
        let caught_up =
            !moving || self.how.awaited || self.how.held || sieve.items.iter().any(is_new);
        let ordered = sieve
            .items
            .windows(2)
            .any(|pair| pair[0].is_known() && is_new(&pair[1]) && pair[0].chat == pair[1].chat);
        Taken {
            listed,
            known,
            ordered,
            moved,
            caught_up,
            ..Taken::default()
        }
    }

    /// A message whose body or file cannot be had is still delivered, and says what it lacks.
    async fn complete(&self, sifted: &mut Sifted, problems: &mut Vec<String>) -> Vec<String> {
        let Sifted { item, chat, .. } = sifted;
        let Some(group) = self.runner.current.borrow().desired.group_of(chat).cloned() else {
            return vec![];
        };
        let (mut paths, mut lacking) = (Vec::new(), Vec::new());
        if item.own() != Some(true) || self.line.channel.prefix.is_some() {
            let detail = self.line.add_detail(chat, item).await;
            lacking.extend(
                detail
                    .err()
                    .map(|error| ("the rest of this message", error)),
            );
        }
        for file in item
            .files()
            .into_iter()
            .filter(|_| may_admit(&self.line.channel, &group, chat, item))
        {
            match self.line.attach(&group.name, chat, item, file).await {
                Ok(path) => paths.push(path),
                Err(error) => lacking.push(("an attachment", error)),
            }
        }
        for (what, error) in lacking {
            problems.push(format!("{what} in {chat} could not be fetched: {error:#}"));
            self.runner.store.audit(
                &group.name,
                AuditKind::Error,
                chat,
                &format!("{what} could not be fetched: {error:#}"),
            );
            let text = format!(
                "{}\n[{what} could not be fetched]",
                item.string("text").unwrap_or_default()
            );
            item.fields.extend(
                serde_json::value::to_raw_value(text.trim()).map(|text| ("text".into(), text)),
            );
        }
        paths
    }

    async fn acknowledge(&self, sieve: &Sieve, problems: &mut Vec<String>) {
        let Ok(inbound) = self.line.inbound() else {
            return;
        };
        let Some(ack) = &inbound.ack else { return };
        let due = sieve.items.iter().filter(|sifted| match sifted.verdict {
            Verdict::New => true,
            Verdict::Known { ack_due } => ack_due,
            Verdict::History | Verdict::Undeclared => inbound.ack_ignored,
        });
        for Sifted {
            item, chat, key, ..
        } in due
        {
            let vars = self.line.vars(vars::MESSAGE, Some(chat), &[&item.json()]);
            if let Err(error) = self.line.perform("inbound.ack", ack, &vars).await {
                problems.push(format!("{error:#}"));
            } else if let Some(key) = key.clone() {
                let (chat, time) = (chat.clone(), item.time);
                // Queued, and not waited for: if it is lost, the message is only acknowledged again.
                drop(
                    self.runner
                        .store
                        .run(move |db| db.mark_seen(&chat, &key, time, false)),
                );
            }
        }
    }
}

/// A message that was stored, for the audit trail.
struct Admitted {
    group: Name,
    chat: ChatId,
    note: String,
}

fn commit(
    db: &Db,
    desired: &Desired,
    sieve: &Sieve,
    files: &[Vec<String>],
    looked: i64,
) -> anyhow::Result<Vec<Admitted>> {
    let mut admitted = Vec::new();
    for (sifted, files) in sieve
        .items
        .iter()
        .zip(files)
        .filter(|(sifted, _)| !sifted.is_known())
    {
        let Sifted {
            item,
            chat,
            key,
            verdict,
        } = sifted;
        let Some(channel) = desired.channels.get(chat.skill()) else {
            continue;
        };
        // While a reload changes how a skill is polled, two feeds may hold the same message.
        if let Some(key) = key
            && db.seen(chat, key)?.is_some()
        {
            continue;
        }
        let group = desired.group_of(chat).filter(|_| *verdict == Verdict::New);
        let ack_due = group.is_some()
            || channel
                .inbound
                .as_ref()
                .is_some_and(|inbound| inbound.ack_ignored);
        if let Some(key) = key {
            db.mark_seen(chat, key, item.time, ack_due)?;
        }
        let Some(group) = group else {
            db.touch_chat(
                chat,
                item.string("chat_name").as_deref(),
                item.time.unwrap_or_else(now).min(now()),
                None,
            )?;
            continue;
        };
        let role = match admit(db, channel, group, sifted, files, looked)? {
            Some(Kind::Turn) => "starts a turn",
            Some(Kind::Context) => "kept as context",
            Some(Kind::Command) => "a command",
            None => continue,
        };
        let note = format!("from {}: {role}", item.sender());
        admitted.push(Admitted {
            group: group.name.clone(),
            chat: chat.clone(),
            note,
        });
    }
    for (chat, recent) in &sieve.recent {
        db.set_recent(chat, recent)?;
    }
    Ok(admitted)
}
