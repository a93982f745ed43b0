//! `recall`: finds messages in one group's past.

use std::ops::RangeInclusive;

use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use crate::{
    domain::{names::ChatId, redact},
    policy::{
        ranking::{
            AUTHOR_IN_TEXT_SHARE, HEAD_SHARE, Matches, Scored, Scores, with_author_and_date,
        },
        terms,
        words::{Word, query_words, split},
    },
    store::{
        Db,
        passage_blocks::ChatPositions,
        passages::{GroupIds, chat_of_passages},
        recall::{Filter, Found},
    },
};

const DEFAULT_LIMIT: u32 = 30;
const MAX_LIMIT: u32 = 200;

/// The rest of a longer query is ignored.
const MAX_QUERY_BYTES: usize = 2000;
const MAX_QUERY_WORDS: usize = 32;

/// A query's words share this many matches. Of a common word, only the newest are read.
const MATCHES_PER_QUERY: u32 = 60_000;
const MATCHES_PER_WORD: RangeInclusive<u32> = 2000..=20_000;

/// The index finds the matches of a chat with up to this many passages quickly.
const MAX_SMALL_CHAT: u32 = 20_000;

/// If fewer than one in this many of a word's newest matches are in a large chat, the index is asked
/// again for that chat alone.
const MAX_CROWDING: usize = 20;

/// This many of the best passages are read, and then ranked again by all that they hold.
const CANDIDATES: usize = 400;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// With no words, the latest messages are found.
    pub query: String,
    pub since: Option<Timestamp>,
    /// The first time that is left out.
    pub until: Option<Timestamp>,
    pub chat: Option<ChatId>,
    /// The id of a message, to read those around it. The query is then ignored.
    pub around: Option<u32>,
    pub limit: Option<u32>,
}

/// A message, or a part of a long one.
#[derive(Serialize, Deserialize)]
pub struct Recalled {
    pub id: u32,
    pub chat: ChatId,
    /// It is "assistant" if `own` is set.
    pub sender: String,
    pub time: Timestamp,
    pub text: String,
    /// The assistant said it.
    pub own: bool,
    /// It was not addressed to the assistant.
    pub overheard: bool,
    /// The sender's display name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The attachment that the text is from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

impl From<Found> for Recalled {
    fn from(Found { position, passage }: Found) -> Self {
        Self {
            id: position,
            chat: passage.chat,
            own: passage.sender.is_none(),
            sender: passage.sender.unwrap_or("assistant".into()),
            overheard: passage.overheard.is_some(),
            time: passage.time,
            text: redact::text(passage.text.trim()).into(),
            name: passage.name,
            file: passage.file,
        }
    }
}

/// The best come first. With no words, or with `around`, the oldest come first.
pub fn search(db: &Db, group: &str, query: &Query, zone: &TimeZone) -> Result<Vec<Recalled>> {
    let Some(ids) = db.group_ids(group)? else {
        return Ok(Vec::new());
    };
    let limit = query.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT);
    let filter = Filter {
        since: query.since,
        until: query.until,
        chat: query.chat.as_ref().map(|it| chat_of_passages(group, it)),
    };
    let text = query.query.trim();
    let found = if let Some(position) = query.around {
        if db.passage(ids, position, &Filter::default())?.is_none() {
            return Ok(Vec::new());
        }
        db.passages_around(ids, position, &filter, limit)?
    } else if text.is_empty() {
        let mut latest = db.latest_passages(ids, &filter, limit)?;
        latest.reverse();
        latest
    } else {
        best_matches(db, ids, text, filter, limit, zone)?
    };
    Ok(found.into_iter().map(Recalled::from).collect())
}

fn best_matches(
    db: &Db,
    ids: GroupIds,
    text: &str,
    filter: Filter,
    limit: u32,
    zone: &TimeZone,
) -> Result<Vec<Found>> {
    let Some(positions) = db.positions_within(ids, &filter)? else {
        return Ok(Vec::new());
    };
    let mut words = query_words(&text[..text.floor_char_boundary(MAX_QUERY_BYTES)]);
    words.truncate(MAX_QUERY_WORDS);
    let of_chat = match &filter.chat {
        Some(chat) => Some(db.positions_of_chat(ids, &positions, chat)?),
        None => None,
    };
    let search = Search {
        db,
        ids,
        positions,
        filter,
        large_chat: of_chat.filter(|chat| chat.count() > MAX_SMALL_CHAT),
        words,
        zone,
    };
    search.best(limit as usize)
}

struct Search<'a> {
    db: &'a Db<'a>,
    ids: GroupIds,
    positions: RangeInclusive<u32>,
    filter: Filter,
    /// Present if the filter names a chat that is not small.
    large_chat: Option<ChatPositions>,
    words: Vec<Word>,
    zone: &'a TimeZone,
}

/// A word that is so common that its older matches were not read.
struct CommonWord<'a> {
    word: &'a Word,
    oldest_read: u32,
    weight: f32,
}

impl Search<'_> {
    fn best(&self, limit: usize) -> Result<Vec<Found>> {
        // The question that is being answered has all the words, and is not what is looked for.
        let questions = self.db.positions_in_running_turn(self.ids)?;
        let mut scores = Scores::new(self.positions.clone());
        let mut common_words = Vec::new();
        for word in &self.words {
            common_words.extend(self.add_word(word, &questions, &mut scores)?);
        }

        let mut ranked = Vec::new();
        for candidate in scores.best(CANDIDATES) {
            let position = candidate.position;
            if !questions.contains(&position)
                && let Some(found) = self.db.passage(self.ids, position, &self.filter)?
            {
                let score = candidate.score + weight_of_unread_matches(&found, &common_words);
                let date = self.zone.to_datetime(found.passage.time).date();
                let score = with_author_and_date(score, &self.words, found.passage.author(), date);
                ranked.push((Scored { position, score }, found));
            }
        }
        ranked.sort_by(|(one, _), (other, _)| one.best_first(other));
        ranked.truncate(limit);
        Ok(ranked.into_iter().map(|(_, found)| found).collect())
    }

    fn add_word<'w>(
        &self,
        word: &'w Word,
        questions: &[u32],
        scores: &mut Scores,
    ) -> Result<Option<CommonWord<'w>>> {
        let by_author = self.matches(&[terms::of_author(&word.text)], &[], CANDIDATES as u32)?;
        scores.admit(&by_author.positions);
        let is_author = !by_author.positions.is_empty();
        let share = if is_author { AUTHOR_IN_TEXT_SHARE } else { 1.0 };

        let limit = MATCHES_PER_QUERY / self.words.len() as u32;
        let limit = limit.clamp(*MATCHES_PER_WORD.start(), *MATCHES_PER_WORD.end());
        let by_stem = self.matches(&word.stems, questions, limit)?;
        let weight = share * scores.weight_of(&by_stem);
        match terms::of_head(word).filter(|_| !by_stem.is_cut) {
            Some(head) => {
                let mut by_either = self.matches(&[head], questions, limit)?;
                let head_weight =
                    share * scores.weight_of(&by_either).min(scores.weight_of(&by_stem));
                by_either.add(&by_stem);
                scores.add(&by_stem.positions, weight * (1.0 - HEAD_SHARE));
                scores.add(&by_either.positions, head_weight * HEAD_SHARE);
            }
            None => scores.add(&by_stem.positions, weight),
        }
        let oldest_read = by_stem.positions.first().filter(|_| by_stem.is_cut);
        Ok(oldest_read.map(|&oldest_read| CommonWord {
            word,
            oldest_read,
            weight,
        }))
    }

    fn matches(&self, any: &[String], left_out: &[u32], limit: u32) -> Result<Matches> {
        let mut matches = self.matches_in_chat(any, limit)?;
        matches.positions.retain(|it| !left_out.contains(it));
        Ok(matches)
    }

    fn matches_in_chat(&self, any: &[String], limit: u32) -> Result<Matches> {
        let read = |chat: Option<&str>| {
            self.db
                .passages_with(self.ids, &self.positions, any, chat, limit)
        };
        if let Some(chat) = &self.large_chat {
            let mut matches = read(None)?;
            matches.positions.retain(|it| chat.contains(*it));
            // Otherwise the matches of other chats have crowded out this one's.
            if !matches.is_cut || matches.positions.len() >= limit as usize / MAX_CROWDING {
                return Ok(matches);
            }
        }
        read(self.filter.chat.as_ref().map(terms::of_chat).as_deref())
    }
}

fn weight_of_unread_matches(found: &Found, common_words: &[CommonWord]) -> f32 {
    let is_unread = |common: &&CommonWord| found.position < common.oldest_read;
    let unread: Vec<_> = common_words.iter().filter(is_unread).collect();
    if unread.is_empty() {
        return 0.0;
    }
    let own_words = split(&found.passage.text);
    let is_present =
        |common: &&CommonWord| own_words.iter().any(|own| common.word.matches_text(own));
    let present = unread.into_iter().filter(is_present);
    present.map(|common| common.weight).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        domain::clock::Clock,
        store::{Store, passages::Passage},
    };

    #[tokio::test]
    async fn a_search_in_a_large_chat_finds_its_words_and_no_other_chats() {
        let checks = |db: &Db| {
            let home = ChatId::new("chat", "home");
            let work = ChatId::new("chat", "work");
            let say = |chat, text| db.remember("g", &Passage::by_assistant(chat, db.now(), text));
            say(&home, "the meeting")?;
            for _ in 0..=MAX_SMALL_CHAT {
                say(&home, "0")?;
                say(&work, "meeting")?;
            }
            say(&home, "bread")?;
            say(&work, "salary")?;
            let first = |text: &str| {
                let query = Query {
                    query: text.into(),
                    chat: Some(home.clone()),
                    ..Query::default()
                };
                let found = search(db, "g", &query, &TimeZone::UTC).unwrap();
                assert!(found.iter().all(|message| message.chat == home));
                found.into_iter().next().map(|message| message.text)
            };
            assert_eq!(first("bread").unwrap(), "bread");
            assert_eq!(first("meeting").unwrap(), "the meeting");
            assert_eq!(first("salary"), None);
            Ok(())
        };
        Store::in_memory(Clock::System).run(checks).await.unwrap();
    }
}
