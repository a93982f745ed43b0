//! One object that `inbound.messages` yielded.

use indexmap::IndexMap;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, value::RawValue};

use crate::{
    domain::{names::ChatId, text::clip},
    policy::calendar::parse_time,
};

const MAX_ID: usize = 1024;
const MAX_FILES: usize = 20;
const MAX_REPLY: usize = 64 << 10;

/// Values stay raw, so that a long number keeps its digits.
pub type Fields = IndexMap<String, Box<RawValue>>;

#[derive(Debug, Clone)]
pub struct Item {
    pub fields: Fields,
    /// Absent in an item that only moves the cursor.
    pub chat: Option<ChatId>,
    pub id: Option<String>,
    pub time: Option<i64>,
}

impl Item {
    /// `polled` is the chat that the request named; a reply cannot speak for another.
    /// What is wrong goes to `problems`. A message is kept without a time that cannot be read, and an
    /// item that is no message still moves the cursor.
    pub fn new(
        json: &str,
        skill: &str,
        polled: Option<&ChatId>,
        zone: &TimeZone,
        problems: &mut Vec<String>,
    ) -> Result<Self, String> {
        let fields = serde_json::from_str(json).map_err(|_| {
            format!(
                "`inbound.messages` must yield objects, not {}",
                clip(json, 60)
            )
        })?;
        let mut item = Self {
            fields,
            chat: None,
            id: None,
            time: None,
        };
        item.time = item.read_time(zone).unwrap_or_else(|problem| {
            problems.push(problem);
            None
        });
        item.id = item.string("id");
        let is_message =
            item.id.is_some() || item.string("text").is_some() || !item.files().is_empty();
        if !is_message && item.cursor().is_some() {
            return Ok(item);
        }
        let named = item.string("chat").map(|id| ChatId::new(skill, &id));
        let fits = |chat: &ChatId| {
            [
                chat.len(),
                item.id.as_ref().map_or(0, String::len),
                item.sender().len(),
            ]
            .iter()
            .all(|length| *length <= MAX_ID)
        };
        let problem = match polled.cloned().or(named) {
            Some(chat) if fits(&chat) => {
                return Ok(Self {
                    chat: Some(chat),
                    ..item
                });
            }
            Some(_) => format!(
                "a message's `chat`, `id` or `sender` is longer than the limit of {MAX_ID} bytes"
            ),
            None => "a message has no `chat`, which one poll for all chats needs".into(),
        };
        if item.cursor().is_none() {
            return Err(problem);
        }
        problems.extend(item.has_text_field().then_some(problem));
        Ok(item)
    }

    fn raw(&self, key: &str) -> Option<&str> {
        self.fields
            .get(key)
            .map(|raw| raw.get())
            .filter(|raw| *raw != "null")
    }

    /// A field as text, unless it is absent, null or empty.
    pub fn string(&self, key: &str) -> Option<String> {
        let raw = self.raw(key)?;
        Some(serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()))
            .filter(|text: &String| !text.is_empty())
    }

    pub fn has_text_field(&self) -> bool {
        self.raw("text").is_some()
    }

    pub fn sender(&self) -> String {
        self.string("sender").unwrap_or_default()
    }

    pub fn cursor(&self) -> Option<&str> {
        self.raw("cursor")
    }

    /// Absent only when the mapping says nothing of it.
    pub fn own(&self) -> Option<bool> {
        self.fields.contains_key("own").then(|| {
            self.string("own")
                .is_some_and(|own| !["false", "False", "0"].contains(&&*own))
        })
    }

    pub fn files(&self) -> Vec<Value> {
        match self
            .raw("files")
            .and_then(|raw| serde_json::from_str(raw).ok())
        {
            Some(Value::Array(files)) => files
                .into_iter()
                .filter(|file| !file.is_null())
                .take(MAX_FILES)
                .collect(),
            file => file.into_iter().collect(),
        }
    }

    pub fn json(&self) -> String {
        serde_json::to_string(&self.fields).unwrap_or_default()
    }

    /// `$reply`: all but the text and the files.
    pub fn reply(&self) -> Option<String> {
        let kept: IndexMap<_, _> = self
            .fields
            .iter()
            .filter(|(key, _)| !["text", "files"].contains(&key.as_str()))
            .collect();
        serde_json::to_string(&kept)
            .ok()
            .filter(|json| json.len() <= MAX_REPLY)
    }

    /// What stands for the id of a message that has none.
    pub fn digest(&self) -> String {
        crate::domain::ids::digest(
            ["sender", "time", "text", "files", "cursor"]
                .map(|key| self.raw(key).unwrap_or_default())
                .join("\n"),
        )
    }

    fn read_time(&self, zone: &TimeZone) -> Result<Option<i64>, String> {
        let Some(text) = self.string("time") else {
            return Ok(None);
        };
        let time = match text.parse::<f64>() {
            Ok(seconds) if (0.0..1e11).contains(&seconds) => {
                return Ok(Some((seconds * 1000.0).round() as i64));
            }
            Ok(_) => {
                return Err(format!(
                    "a message's `time` is {text}, which is not epoch seconds; divide milliseconds by 1000"
                ));
            }
            Err(_) => parse_time(&text, zone)
                .ok()
                .or_else(|| jiff::fmt::rfc2822::parse(&text).ok().map(Timestamp::from)),
        };
        let time = time.ok_or_else(|| {
            format!(
                "a message's `time` is {:?}, which is not a time",
                clip(&text, 60)
            )
        })?;
        Ok(Some(time.as_millisecond()))
    }
}

/// Puts items, given in the server's order from old to new, in order of time. One with no time
/// stays behind its neighbour.
pub fn oldest_first(items: Vec<Item>) -> Vec<Item> {
    let timed = items.into_iter().scan(i64::MIN, |last, item| {
        *last = item.time.unwrap_or(*last);
        Some((*last, item))
    });
    let mut timed: Vec<_> = timed.collect();
    timed.sort_by_key(|(time, _)| *time);
    timed.into_iter().map(|(_, item)| item).collect()
}

/// The cursor after `items`, which are oldest first. Counters need not follow time, as when an edit
/// of an old message is a new update, so among whole numbers the highest wins.
pub fn newest_cursor(items: &[Item]) -> Option<&str> {
    let cursors = || items.iter().filter_map(Item::cursor);
    let numbers =
        cursors().map(|cursor| Some((cursor.trim_matches('"').parse::<i128>().ok()?, cursor)));
    numbers.collect::<Option<Vec<_>>>().map_or_else(
        || cursors().next_back(),
        |all| Some(all.into_iter().max()?.1),
    )
}
