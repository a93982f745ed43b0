//! Leaves the chat and the time zone out of a prompt's `<chat>` tag if the tag before it has the same.
//!
//! The stored prompts stay whole. So after a compaction, the first remaining prompt has both again.

use std::ops::Range;

use super::message::Message;

/// The host starts each prompt with this. The time, and then the chat and the zone, follow.
const TAG_START: &str = "<chat now=\"";

pub fn shorten(messages: &mut [Message]) {
    let mut last_place = String::new();
    for message in messages {
        if let Message::User(content) | Message::Steer(content) = message
            && let Some(place) = place_in(&content.text)
        {
            if content.text[place.clone()] == last_place {
                content.text.replace_range(place, "");
            } else {
                last_place = content.text[place].into();
            }
        }
    }
}

/// Where the attributes after the time are.
fn place_in(prompt: &str) -> Option<Range<usize>> {
    let (attributes, _) = prompt.strip_prefix(TAG_START)?.split_once('>')?;
    let start = attributes.find('"')? + 1;
    Some(TAG_START.len() + start..TAG_START.len() + attributes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_is_given_first_and_whenever_it_changes() {
        let home = r#"<chat now="1" id="home" zone="UTC">hi"#;
        let work = r#"<chat now="2" id="work" zone="UTC">hi"#;
        let prompts = [home, "Go on.", home, work, home];
        let mut messages = prompts.map(|text| Message::User(text.into()));
        shorten(&mut messages);
        let shown = messages
            .each_ref()
            .map(|message| &*message.contents()[0].text);
        assert_eq!(shown, [home, "Go on.", r#"<chat now="1">hi"#, work, home]);
    }
}
