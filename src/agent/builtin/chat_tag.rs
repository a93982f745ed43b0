//! Leaves out of a prompt what the prompts before it have said: the chat, the time zone and the
//! senders' names.
//!
//! The stored prompts stay whole. So after a compaction, the first remaining prompt has all again.

use std::collections::HashMap;

use super::message::Message;

/// The host starts each prompt with this. The time, and then the chat and the zone, follow.
const TAG_START: &str = "<chat now=\"";
const END_TAG: &str = "\n</chat>";
const MESSAGE_START: &str = "<message sender=\"";
const NAME_START: &str = " name=\"";

/// What the model has been told.
#[derive(Default)]
struct Known {
    /// The attributes after the time.
    place: String,
    /// By sender, in that place.
    names: HashMap<String, String>,
}

pub fn shorten(messages: &mut [Message]) {
    let mut known = Known::default();
    for message in messages {
        if let Message::User(content) | Message::Steer(content) = message
            && let Some(shortened) = known.shorten(&content.text)
        {
            content.text = shortened;
        }
    }
}

impl Known {
    /// `None` if the prompt is to stay as it is.
    fn shorten(&mut self, prompt: &str) -> Option<String> {
        let (attributes, rest) = prompt.strip_prefix(TAG_START)?.split_once(">\n")?;
        let (time, place) = attributes.split_once('"')?;
        let (elements, after) = rest.split_once(END_TAG)?;
        let is_new_place = place != self.place;
        if is_new_place {
            self.place = place.into();
            self.names.clear();
        }
        let elements = self.without_known_names(elements);
        (!is_new_place).then(|| format!("{TAG_START}{time}\"/>{elements}{after}"))
    }

    /// The host has escaped all that people wrote, so each tag is its own.
    fn without_known_names(&mut self, elements: &str) -> String {
        let mut parts = elements.split(MESSAGE_START);
        let mut shortened = String::from(parts.next().unwrap_or_default());
        for part in parts {
            shortened += MESSAGE_START;
            shortened += &self.without_known_name(part).unwrap_or(part.into());
        }
        shortened
    }

    /// `message` starts with its sender.
    fn without_known_name(&mut self, message: &str) -> Option<String> {
        let (sender, attributes) = message.split_once('"')?;
        let (name, rest) = attributes.strip_prefix(NAME_START)?.split_once('"')?;
        let earlier = self.names.insert(sender.into(), name.into())?;
        (earlier == name).then(|| format!("{sender}\"{rest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt(place: &str, sender: &str, name: &str) -> String {
        format!(
            "<chat now=\"1\" id=\"{place}\">\n\
             <message sender=\"{sender}\" name=\"{name}\">hi</message>\n</chat>\nMore."
        )
    }

    #[test]
    fn the_place_and_each_name_are_given_first_and_whenever_they_change() {
        let short = |attributes| {
            format!("<chat now=\"1\"/><message sender={attributes}>hi</message>\nMore.")
        };
        let home = prompt("home", "u1", "Pia");
        let work = prompt("work", "u1", "Pia");
        let cases = [
            (home.clone(), home.clone()),
            ("Go on.".into(), "Go on.".into()),
            (home.clone(), short(r#""u1""#)),
            (prompt("home", "u2", "Pia"), short(r#""u2" name="Pia""#)),
            (prompt("home", "u1", "Zia"), short(r#""u1" name="Zia""#)),
            (work.clone(), work),
            (home.clone(), home),
        ];
        let mut messages = cases
            .clone()
            .map(|(text, _)| Message::User(text.as_str().into()));
        shorten(&mut messages);
        for (message, (_, expected)) in messages.iter().zip(cases) {
            assert_eq!(message.contents()[0].text, expected);
        }
    }
}
