//! Reads the transcripts that the engines keep in a workspace's `conversations/`.

use std::{path::Path, sync::LazyLock};

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use regex::Regex;
use serde_json::Value;

use crate::{
    domain::{
        names::{ChatId, TERMINAL},
        text::unescape,
    },
    policy::erasure::times_in,
    store::passages::Passage,
    wire::{markup::visible, paths},
};

pub const FOLDER: &str = "conversations";

const ARCHIVE_HEADING: &str = "# Archived ";
const PROMPT_START: &str = "## User\n<chat ";

static SECTION_HEADING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^(?:# Archived .*|## User|## Assistant|## \S+ gave)$"));
static ELEMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)<chat( [^>]*)>|<message( [^>]*)>([^<]*)(.*?)</message>"));
static FILE_ELEMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"<file path="([^"]*)"/>"#));
static CALL_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^Called (\S+) with (.*)$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The start of the day with which the file's name begins.
pub fn day_of(path: &Path, zone: &TimeZone) -> Option<Timestamp> {
    let name = path.file_name()?.to_str()?;
    let day: Date = name.get(.."2027-03-01".len())?.parse().ok()?;
    Some(day.to_zoned_datetime(zone.clone()).ok()?.timestamp())
}

/// Cuts a file before each prompt and each heading of its own.
pub fn exchanges(text: &str) -> Vec<&str> {
    let mut exchanges = Vec::new();
    let mut start = 0;
    for (newline, _) in text.match_indices('\n') {
        let rest = &text[newline + 1..];
        if rest.starts_with(PROMPT_START) || rest.starts_with(ARCHIVE_HEADING) {
            exchanges.push(&text[start..=newline]);
            start = newline + 1;
        }
    }
    exchanges.push(&text[start..]);
    exchanges
}

pub fn is_only_heading(exchange: &str) -> bool {
    exchange.starts_with(ARCHIVE_HEADING) && !exchange.trim_end().contains('\n')
}

/// Reads transcripts in order, since each part has the chat and the time of the prompt before it.
pub struct TranscriptReader {
    pub chat: ChatId,
    pub time: Timestamp,
    pub zone: TimeZone,
    pub passages: Vec<Passage>,
}

impl TranscriptReader {
    /// What names no chat and no time counts as said `now`, at the group's terminal.
    pub fn new(group: &str, now: Timestamp, zone: &TimeZone) -> Self {
        Self {
            chat: ChatId::new(TERMINAL, group),
            time: now,
            zone: zone.clone(),
            passages: Vec::new(),
        }
    }

    /// A file that is no transcript of ours is taken whole.
    pub fn read_file(&mut self, path: &Path, text: &str) {
        self.time = day_of(path, &self.zone).unwrap_or(self.time);
        let text = text.replace("\r\n", "\n");
        if text.starts_with(ARCHIVE_HEADING) {
            return self.read_transcript(&text);
        }
        self.passages.push(Passage {
            file: Some(format!("{}/{}", paths::GROUP, path.display())),
            ..Passage::by_assistant(&self.chat, self.time, &text)
        });
    }

    /// Tool results are left out.
    pub fn read_transcript(&mut self, text: &str) {
        let bodies = SECTION_HEADING.split(text).skip(1);
        for (heading, body) in SECTION_HEADING.find_iter(text).zip(bodies) {
            match heading.as_str() {
                "## User" => self.read_prompt(body),
                "## Assistant" => self.read_answer(body),
                _ => {}
            }
        }
    }

    fn read_prompt(&mut self, prompt: &str) {
        for element in ELEMENT.captures_iter(prompt) {
            if let Some(chat) = element.get(1) {
                self.read_chat_attributes(chat.as_str());
                continue;
            }
            let attributes = &element[2];
            let files = FILE_ELEMENT.captures_iter(&element[4]);
            let files: Vec<_> = files.map(|file| unescape(&file[1])).collect();
            let text = Passage::text_with_files(&unescape(&element[3]), &files);
            let time = self.time_in(attributes).unwrap_or(self.time);
            self.passages.push(Passage {
                sender: Some(attribute(attributes, "sender").unwrap_or_default()),
                name: attribute(attributes, "name"),
                ..Passage::by_assistant(&self.chat, time, &text)
            });
        }
    }

    fn read_chat_attributes(&mut self, attributes: &str) {
        // A terminal is named with no id.
        let chat = attribute(attributes, "id").and_then(|id| id.parse().ok());
        self.chat = chat.unwrap_or_else(|| ChatId::new(TERMINAL, "any"));
        if let Some(Ok(zone)) = attribute(attributes, "zone").map(|name| TimeZone::get(&name)) {
            self.zone = zone;
        }
        self.time = self.time_in(attributes).unwrap_or(self.time);
    }

    fn read_answer(&mut self, answer: &str) {
        let mut texts = vec![CALL_LINE.replace_all(answer, "").into_owned()];
        for call in CALL_LINE.captures_iter(answer) {
            let arguments: Value = serde_json::from_str(&call[2]).unwrap_or_default();
            let sent = arguments["text"].as_str();
            texts.extend(
                sent.filter(|_| &call[1] == "send_message")
                    .map(String::from),
            );
        }
        for text in texts {
            let said = Passage::by_assistant(&self.chat, self.time, visible(&text).trim());
            self.passages.push(said);
        }
    }

    fn time_in(&self, attributes: &str) -> Option<Timestamp> {
        let local: DateTime = times_in(attributes).next()?;
        Some(local.to_zoned_datetime(self.zone.clone()).ok()?.timestamp())
    }
}

fn attribute(attributes: &str, name: &str) -> Option<String> {
    let (_, rest) = attributes.split_once(&format!(" {name}=\""))?;
    Some(unescape(rest.split_once('"')?.0))
}
