//! Tells a poll's new messages from known ones and from history.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::item::Item;
use crate::{
    domain::{ids::random_id, names::ChatId, time::now},
    store::{Db, chats::Chat},
};

/// Clocks differ, so only a message from this long before its chat was declared is surely history.
const WELL_BEFORE: i64 = 120_000;

/// How the items were come by.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// They were pushed, or a long poll waited for them, so they are not what was there before.
    pub awaited: bool,
    /// The poll seems to have waited for them, which settles it for those that have no time.
    pub held: bool,
    /// The server says each message only once.
    pub once: bool,
    /// It has never listed a message twice, and last listed none.
    pub drained: bool,
    /// Their order can be relied on even where they have no time.
    pub ordered: bool,
    /// When the feed was last read, which is the earliest that one with no time can be from.
    pub looked: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Known { ack_due: bool },
    History,
    Undeclared,
    New,
}

pub struct Sifted {
    pub item: Item,
    pub chat: ChatId,
    /// What `seen` knows it by. A message with no id, time or cursor has only its place in `recent`.
    pub key: Option<String>,
    pub verdict: Verdict,
}

impl Sifted {
    pub fn is_known(&self) -> bool {
        matches!(self.verdict, Verdict::Known { .. })
    }
}

#[derive(Default)]
pub struct Sieve {
    pub items: Vec<Sifted>,
    /// The chats whose list of recent messages changed.
    pub recent: Vec<(ChatId, Vec<String>)>,
}

/// `items` are oldest first.
pub fn sift(db: &Db, items: Vec<Item>, how: Circumstances) -> Result<Sieve> {
    let mut sieve = Sieve::default();
    let mut chats = HashMap::new();
    let (mut counts, mut keys) = (HashMap::new(), HashSet::new());
    let mut bare: BTreeMap<ChatId, Vec<usize>> = BTreeMap::new();
    for item in items {
        let Some(chat) = item.chat.clone() else {
            continue;
        };
        if !chats.contains_key(&chat) {
            chats.insert(chat.clone(), db.chat(&chat)?);
        }
        let key = match (&item.id, item.time) {
            (Some(id), _) => Some(format!("id:{id}")),
            _ if how.once => Some(format!("once:{}", random_id())),
            (None, None) if item.cursor().is_none() => None,
            _ => {
                let count = counts
                    .entry((chat.clone(), item.digest()))
                    .and_modify(|count| *count += 1)
                    .or_insert(1);
                Some(format!("text:{}:{count}", item.digest()))
            }
        };
        let seen = match &key {
            Some(key) if !keys.insert((chat.clone(), key.clone())) => continue,
            Some(key) => db.seen(&chat, key)?,
            None => {
                bare.entry(chat.clone())
                    .or_default()
                    .push(sieve.items.len());
                None
            }
        };
        let verdict = seen.map_or_else(
            || judge(item.time, &chats[&chat], how),
            |ack_due| Verdict::Known { ack_due },
        );
        sieve.items.push(Sifted {
            item,
            chat,
            key,
            verdict,
        });
    }
    for (chat, places) in bare {
        let before = if how.drained {
            &[][..]
        } else {
            &chats[&chat].recent
        };
        let window: Vec<_> = places
            .iter()
            .map(|at| sieve.items[*at].item.digest())
            .collect();
        for (at, _) in places
            .iter()
            .zip(already_listed(before, &window))
            .filter(|(_, listed)| *listed)
        {
            sieve.items[*at].verdict = Verdict::Known { ack_due: false };
        }
        // A list that only got shorter may be a hiccup, so it does not make us forget.
        if places.iter().any(|at| !sieve.items[*at].is_known()) {
            sieve.recent.push((chat, window));
        }
    }
    // When a message is deleted, an old one comes into view. With no time, only its place gives it away.
    let mut known_later = HashSet::new();
    for sifted in sieve
        .items
        .iter_mut()
        .rev()
        .filter(|sifted| how.ordered && sifted.item.time.is_none())
    {
        if sifted.is_known() && !how.once {
            known_later.insert(sifted.chat.clone());
        } else if sifted.verdict == Verdict::New && known_later.contains(&sifted.chat) {
            sifted.verdict = Verdict::History;
        }
    }
    Ok(sieve)
}

fn judge(time: Option<i64>, chat: &Chat, how: Circumstances) -> Verdict {
    let Some(declared) = chat.declared_at else {
        return Verdict::Undeclared;
    };
    match time {
        Some(time) if time < declared - WELL_BEFORE || time <= chat.pruned_to => Verdict::History,
        _ if chat.primed || how.awaited => Verdict::New,
        None if how.held => Verdict::New,
        // Even a first poll may hold what was written since, as when the server was slow to start.
        Some(time) if time > declared && time <= now() => Verdict::New,
        _ => Verdict::History,
    }
}

/// For each message in a server's `window` of its latest ones, whether the window `before` had it.
fn already_listed(before: &[String], window: &[String]) -> Vec<bool> {
    // Where the window has slid, what fell out of it must not pass for a later twin.
    let slid = (0..before.len()).find(|from| window.starts_with(&before[*from..]));
    let mut remaining: HashMap<&String, usize> = HashMap::new();
    for digest in &before[slid.unwrap_or(0)..] {
        *remaining.entry(digest).or_default() += 1;
    }
    let claim = |digest| match remaining.get_mut(digest) {
        Some(left) if *left > 0 => {
            *left -= 1;
            true
        }
        _ => false,
    };
    window.iter().map(claim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_ones(before: &str, window: &str) -> String {
        let list = |text: &str| text.chars().map(String::from).collect::<Vec<_>>();
        let listed = already_listed(&list(before), &list(window));
        window
            .chars()
            .zip(listed)
            .filter(|(_, listed)| !listed)
            .map(|(c, _)| c)
            .collect()
    }

    #[test]
    fn a_repeated_message_is_new_even_when_its_twin_just_left_the_window() {
        assert_eq!(new_ones("abc", "bca"), "a");
        assert_eq!(new_ones("aa", "aaa"), "a");
        assert_eq!(new_ones("abc", "abc"), "");
    }

    #[test]
    fn a_deleted_message_does_not_revive_the_others() {
        assert_eq!(new_ones("abc", "acd"), "d");
    }
}
