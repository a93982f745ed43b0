//! Takes mapped items into the store: sifts them, completes the new ones, commits them with the
//! cursor, and only then acknowledges them.

use std::sync::Arc;

use super::{
    admit::{admit, may_admit},
    item::{Item, newest_cursor, oldest_first},
    line::Line,
    sift::{Circumstances, Sieve, Sifted, Verdict, sift},
};
use crate::{
    bridge::Current,
    config::desired::Desired,
    host::now,
    rules::jq::vars,
    store::{Db, Store, chats::Position, inbox::Kind},
};

pub struct Intake<'a> {
    pub line: &'a Line,
    pub store: &'a Store,
    pub current: &'a Current,
    pub feed: &'a str,
    /// When the poll was made.
    pub began: i64,
    pub before: Position,
    pub how: Circumstances,
    /// The feed has a chat whose first poll this may be.
    pub may_prime: bool,
}

#[derive(Default)]
pub struct Taken {
    pub new: usize,
    /// The cursor moved past messages, so there may be more behind them.
    pub moved: bool,
    /// What comes after this poll is not history.
    pub caught_up: bool,
    pub problems: Vec<String>,
}

impl Intake<'_> {
    pub async fn sift(&self, items: Vec<Item>) -> Sieve {
        let how = self.how;
        self.store.insist(move |db| sift(db, items.clone(), how)).await
    }

    /// `items` are in the server's order, from old to new.
    pub async fn take(self, items: Vec<Item>) -> Taken {
        let items = oldest_first(items);
        let cursor = newest_cursor(&items).map(String::from).or(self.before.cursor.clone());
        let mut sieve = self.sift(items).await;
        let unknown = || sieve.items.iter().filter(|sifted| !matches!(sifted.verdict, Verdict::Known { .. }));
        // One message dated in the future must not hide all that follow it.
        let newest = unknown()
            .filter_map(|sifted| sifted.item.time)
            .map(|time| time.min(self.began))
            .chain(self.before.newest)
            .max();
        let (position, news) = (Position { cursor, newest }, unknown().next().is_some());
        let mut taken = Taken { moved: news && position.cursor != self.before.cursor, ..Taken::default() };
        // History that comes a page at a time is over when the cursor rests, or something new comes.
        taken.caught_up =
            !taken.moved || self.how.awaited || sieve.items.iter().any(|sifted| sifted.verdict == Verdict::New);

        let mut files = Vec::new();
        for sifted in &mut sieve.items {
            files.push(if sifted.verdict == Verdict::New {
                self.complete(sifted, &mut taken.problems).await
            } else {
                vec![]
            });
        }
        let sieve = Arc::new(sieve);
        if news || self.may_prime || position != self.before {
            let prime = (self.may_prime && taken.caught_up).then_some(self.began);
            let (sieve, feed, current, store) =
                (sieve.clone(), self.feed.to_owned(), self.current.clone(), self.store.clone());
            let admitted = self.store.insist(move |db| {
                // Read here, so that these rows and a reload's rerouting cannot pass each other.
                let desired = current.borrow().desired.clone();
                db.set_position(&feed, &position)?;
                prime.map(|began| db.prime(&feed, began)).transpose()?;
                commit(db, &desired, &sieve, &files)
            });
            for (group, chat, detail) in admitted.await {
                store.audit(&group, "message", &chat, &detail);
                taken.new += 1;
            }
        }
        self.acknowledge(&sieve, &mut taken.problems).await;
        taken
    }

    /// A message whose body or file cannot be had is still delivered, and says what it lacks.
    async fn complete(&self, sifted: &mut Sifted, problems: &mut Vec<String>) -> Vec<String> {
        let Sifted { item, chat, .. } = sifted;
        let Some(group) = self.current.borrow().desired.group_of(chat).cloned() else { return vec![] };
        let (mut paths, mut lacking) = (Vec::new(), Vec::new());
        if item.own() != Some(true) || self.line.channel.prefix.is_some() {
            lacking
                .extend(self.line.add_detail(chat, item).await.err().map(|error| ("the rest of this message", error)));
        }
        for file in item.files().into_iter().filter(|_| may_admit(&self.line.channel, &group, chat, item)) {
            match self.line.attach(&group.name, chat, item, file).await {
                Ok(path) => paths.push(path),
                Err(error) => lacking.push(("an attachment", error)),
            }
        }
        for (what, error) in lacking {
            problems.push(format!("{what} in {chat} could not be fetched: {error:#}"));
            self.store.audit(&group.name, "error", chat, &format!("{what} could not be fetched: {error:#}"));
            let text = format!("{}\n[{what} could not be fetched]", item.string("text").unwrap_or_default());
            item.fields.extend(serde_json::value::to_raw_value(text.trim()).map(|text| ("text".into(), text)));
        }
        paths
    }

    async fn acknowledge(&self, sieve: &Sieve, problems: &mut Vec<String>) {
        let Some(ack) = self.line.channel.inbound.as_ref().and_then(|inbound| inbound.ack.as_ref()) else { return };
        let due = sieve
            .items
            .iter()
            .filter(|sifted| matches!(sifted.verdict, Verdict::New | Verdict::Known { ack_due: true }));
        for Sifted { item, chat, key, .. } in due {
            match self
                .line
                .perform("inbound.ack", ack, &self.line.vars(vars::MESSAGE, Some(chat), &[&item.json()]))
                .await
            {
                Err(error) => problems.push(format!("{error:#}")),
                Ok(()) => {
                    let (chat, key, time) = (chat.clone(), key.clone(), item.time);
                    let _ = self
                        .store
                        .run(move |db| key.map_or(Ok(()), |key| db.mark_seen(&chat, &key, time, false)))
                        .await;
                }
            }
        }
    }
}

/// Returns the group, the chat and a note for each message that was stored.
fn commit(
    db: &Db,
    desired: &Desired,
    sieve: &Sieve,
    files: &[Vec<String>],
) -> anyhow::Result<Vec<(String, String, String)>> {
    let mut admitted = Vec::new();
    for (Sifted { item, chat, key, verdict }, files) in sieve.items.iter().zip(files) {
        let known = key.as_ref().map(|key| db.seen(chat, key)).transpose()?.flatten().is_some();
        if known || matches!(verdict, Verdict::Known { .. }) {
            continue;
        }
        let route = desired.group_of(chat).zip(desired.channels.get(chat.skill())).filter(|_| *verdict == Verdict::New);
        key.as_ref().map(|key| db.mark_seen(chat, key, item.time, route.is_some())).transpose()?;
        let Some((group, channel)) = route else {
            db.touch_chat(chat, item.string("chat_name").as_deref(), item.time.unwrap_or_else(now).min(now()), None)?;
            continue;
        };
        let role = match admit(db, channel, group, chat, item, files)? {
            Some(Kind::Turn) => "starts a turn",
            Some(Kind::Context) => "kept as context",
            Some(Kind::Command) => "a command",
            None => continue,
        };
        admitted.push((group.name.to_string(), chat.to_string(), format!("from {}: {role}", item.sender())));
    }
    sieve.recent.iter().try_for_each(|(chat, recent)| db.set_recent(chat, recent))?;
    Ok(admitted)
}
