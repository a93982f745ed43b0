//! A call that waits for an admin, and the question as the admin reads it on a phone.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::batch::Batch;
use crate::domain::{
    names::{ChatId, Name, describe_task},
    text::{clip, exact_line},
};

const MAX_NAME_BYTES: usize = 80;
const MAX_PEOPLE: usize = 3;

/// Deeper objects are shown on one line.
const MAX_DEPTH: usize = 4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub code: String,
    pub group: Name,
    pub tool: String,
    /// Exactly what the server would get.
    pub arguments: String,
    pub asker: Asker,
    pub expires: Timestamp,
    /// `expires` as a local time.
    pub deadline: String,
}

/// On whose behalf a call is made, in words that are safe to show.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Asker {
    pub who: String,
    pub chat: Option<String>,
}

impl Asker {
    pub fn of(batch: &Batch) -> Self {
        let mut people = Vec::new();
        for row in &batch.rows {
            let person = with_name(&row.message.sender, row.message.body.name.as_deref());
            if people.len() < MAX_PEOPLE && !people.contains(&person) {
                people.push(person);
            }
        }
        let who = match batch.task() {
            Some(task) => describe_task(task),
            None => people.join(", "),
        };
        Self {
            who,
            chat: Some(describe_chat(batch.chat(), batch.chat_name.as_deref())),
        }
    }

    pub fn outside_a_turn() -> Self {
        Self {
            who: "a script or an outside client".into(),
            chat: None,
        }
    }
}

fn describe_chat(chat: &ChatId, name: Option<&str>) -> String {
    if chat.is_page() {
        return "the web page".into();
    }
    if chat.is_terminal() {
        return "the terminal".into();
    }
    with_name(chat, name)
}

/// Anyone can take any name, so the id is shown too.
fn with_name(id: &str, name: Option<&str>) -> String {
    let id = if id.is_empty() { "unnamed" } else { id };
    match name {
        Some(name) => format!("{} ({})", plain(name), plain(id)),
        None => plain(id),
    }
}

/// A name with nothing that is markup on any service, or that could pass for our own brackets.
fn plain(name: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || " .-_@:+!'".contains(character);
    exact_line(&clip(name, MAX_NAME_BYTES).replace(|character| !is_plain(character), "?"))
}

impl ApprovalRequest {
    /// One argument to a line, with nothing that could hide or reorder any of them.
    pub fn readable_arguments(&self) -> String {
        let mut lines = Vec::new();
        if !add_fields(&self.arguments, 0, &mut lines) {
            lines.push(exact_line(&self.arguments));
        }
        lines.join("\n")
    }

    /// The question for the admin.
    pub fn text(&self) -> String {
        let Self {
            code,
            group,
            deadline,
            ..
        } = self;
        let tool = exact_line(&self.tool);
        let who = &self.asker.who;
        let chat = match &self.asker.chat {
            Some(chat) => format!("In: {chat}\n"),
            None => String::new(),
        };
        // The arguments are in a code block, so that no markup in them can hide any part of them.
        let arguments = self.readable_arguments().replace('`', "\\u0060");
        format!(
            "The group {group} wants to call {tool}.\nAsked by: {who}\n{chat}```\n{arguments}\n```\n\
             By {deadline}, reply yes or no to this message, or send \"approve {code}\" or \"deny \
             {code}\". A no may be followed by a reason."
        )
    }
}

/// Adds a line for each field of a JSON object, with its value exactly as it is written. Returns
/// false if `json` is no object with fields.
fn add_fields(json: &str, depth: usize, lines: &mut Vec<String>) -> bool {
    let fields: IndexMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
    // A repeated key would hide one of its values.
    let is_whole = serde_json::to_string(&fields).is_ok_and(|written| written.len() == json.len());
    if fields.is_empty() || !is_whole || depth == MAX_DEPTH {
        return false;
    }
    for (key, value) in fields {
        let is_word = key
            .chars()
            .all(|character| character.is_alphanumeric() || character == '_');
        let key = if is_word { key } else { format!("{key:?}") };
        let start = format!("{}{}:", "  ".repeat(depth), exact_line(&key));
        let mut inner_lines = Vec::new();
        if add_fields(value.get(), depth + 1, &mut inner_lines) {
            lines.push(start);
            lines.append(&mut inner_lines);
        } else {
            lines.push(format!("{start} {}", exact_line(value.get())));
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(json: &str) -> Vec<String> {
        let mut lines = Vec::new();
        assert!(add_fields(json, 0, &mut lines));
        lines
    }

    #[test]
    fn each_argument_has_a_line_and_none_can_pass_for_another() {
        let json = r#"{"to":"a\nseats: 9","id":123456789012345678901234567890,"a: b":{"c":[1,2]}}"#;
        let expected = [
            r#"to: "a\nseats: 9""#,
            "id: 123456789012345678901234567890",
            r#""a: b":"#,
            "  c: [1,2]",
        ];
        assert_eq!(lines(json), expected);
    }

    #[test]
    fn an_object_with_a_repeated_key_is_shown_as_it_is_written() {
        assert_eq!(lines(r#"{"p":{"a":1,"a":2}}"#), [r#"p: {"a":1,"a":2}"#]);
    }

    #[test]
    fn a_name_cannot_add_a_line_markup_or_another_id() {
        let name = "Pia (@pia)\n```";
        assert_eq!(with_name("@ugo", Some(name)), "Pia ?@pia????? (@ugo)");
    }
}
