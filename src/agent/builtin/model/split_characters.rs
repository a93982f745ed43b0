//! Joins a character whose two halves come in separate events of a model's stream.

use std::mem;

use crate::wire::json::{Surrogate, lone_surrogates, repair};

#[derive(Default)]
pub struct CharacterJoiner {
    /// An event with a string that ends in the first half of a character.
    waiting: Option<String>,
}

impl CharacterJoiner {
    /// Takes the JSON of one event, and returns the events that can now be read.
    pub fn push(&mut self, event: &str) -> Vec<String> {
        let mut event = event.to_owned();
        if self.waiting.is_none() && lone_surrogates(&event).next().is_none() {
            return vec![event];
        }
        if let Some(waiting) = &mut self.waiting
            && let Some(high) = half_at_end_of_string(waiting)
            && let Some(low) = half_at_start_of_string(&event)
        {
            *waiting = waiting.replace(&format!("{high}\""), &format!("{high}{low}\""));
            event = event.replace(&format!("\"{low}"), "\"");
        }
        let mut ready = Vec::from_iter(mem::take(self).finish());
        if half_at_end_of_string(&event).is_some() {
            self.waiting = Some(event);
        } else {
            ready.push(repair(event.as_bytes()).into());
        }
        ready
    }

    /// The event that still waits, if there is one.
    pub fn finish(self) -> Option<String> {
        Some(repair(self.waiting?.as_bytes()).into())
    }
}

fn half_at_end_of_string(json: &str) -> Option<&str> {
    let (escape, _) = lone_surrogates(json)
        .find(|(escape, half)| *half == Surrogate::High && json[escape.end..].starts_with('"'))?;
    Some(&json[escape])
}

fn half_at_start_of_string(json: &str) -> Option<&str> {
    let (escape, _) = lone_surrogates(json)
        .find(|(escape, half)| *half == Surrogate::Low && json[..escape.start].ends_with('"'))?;
    Some(&json[escape])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_that_meet_are_joined_and_others_are_replaced() {
        let cases: [(&[&str], &str); 4] = [
            (&[r"a\ud83d", r"\ude00\ud83e", r"\udd56b"], "a😀🥖b"),
            (&[r"a\ud83d", "b"], "a\u{fffd}b"),
            (&["a", r"\ude00b"], "a\u{fffd}b"),
            (&["a", r"b\ud83d"], "ab\u{fffd}"),
        ];
        for (deltas, expected) in cases {
            let mut joiner = CharacterJoiner::default();
            let mut events = Vec::new();
            for delta in deltas {
                events.extend(joiner.push(&format!("\"{delta}\"")));
            }
            events.extend(joiner.finish());
            let text: String = events
                .iter()
                .map(|event| serde_json::from_str::<String>(event).unwrap())
                .collect();
            assert_eq!(text, expected);
        }
    }
}
