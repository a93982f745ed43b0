//! What people write during the fault run. Each message is one word, its label.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    thread::sleep,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::json;

use super::{clock::FastClock, layout::ROOMS};
use crate::harness::*;

const PAUSE: Duration = Duration::from_millis(15);

/// People take turns, so that no exchange seems endless. Each writes twice in a row, as no program
/// that answers our replies does.
const SENDERS: usize = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// The service gives it this time, in place of the time at which it arrives.
    Dated(Timestamp),
    /// The service refuses every reply to it.
    Banned,
    /// It asks for a reminder at this time.
    Reminder(Timestamp),
}

#[derive(Clone)]
pub struct Said {
    pub label: String,
    pub room: &'static str,
    pub kind: Kind,
}

pub struct Traffic {
    file: PathBuf,
    clock: Arc<FastClock>,
    said: Mutex<Vec<Said>>,
}

impl Traffic {
    pub fn new(rig: &Rig, clock: Arc<FastClock>) -> Self {
        Self {
            file: rig.path("chat/messages.jsonl"),
            clock,
            said: Mutex::default(),
        }
    }

    pub fn said(&self) -> Vec<Said> {
        self.said.lock().unwrap().clone()
    }

    /// Writes plain messages in all rooms.
    pub fn chatter(&self, count: u64) {
        for room in ROOMS.into_iter().cycle().take(count as usize) {
            self.say(room, Kind::Plain);
            sleep(PAUSE);
        }
    }

    pub fn say(&self, room: &'static str, kind: Kind) {
        let mut said = self.said.lock().unwrap();
        let number = said.len();
        let label = match kind {
            Kind::Plain | Kind::Dated(_) => format!("m{number}"),
            Kind::Banned => format!("banned{number}"),
            Kind::Reminder(due) => format!("remind{number}@{due}"),
        };
        let time = match kind {
            Kind::Dated(time) => time,
            _ => self.clock.now(),
        };
        let earlier_in_room = said.iter().filter(|other| other.room == room).count();
        let sender = format!("p{}", earlier_in_room / 2 % SENDERS);
        let message =
            json!({"room": room, "sender": sender, "body": label, "ms": time.as_millisecond()});
        append_messages(&self.file, &[message]);
        said.push(Said { label, room, kind });
    }
}

/// For a message that asks for a reminder: the reminder's own label, and its time.
pub fn reminder_in(label: &str) -> Option<(String, &str)> {
    let (name, due) = label.split_once('@')?;
    Some((format!("due-{name}"), due))
}

pub fn is_tick(label: &str) -> bool {
    label.starts_with("tick-")
}
