//! Slows a group that takes turns too fast, and ends an exchange with another bot.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;

use crate::{
    domain::{names::ChatId, time::TimeExt},
    store::inbox::InboxRow,
};

const MINUTE: Duration = Duration::from_secs(60);
const MAX_TURNS_A_MINUTE: usize = 60;

/// An exchange counts as endless after this many replies in a row that the same sender answered
/// within [`QUICK_REPLY_WINDOW`].
const ENDLESS_EXCHANGE: u32 = 100;
const QUICK_REPLY_WINDOW: Duration = Duration::from_secs(30);

/// One group's breaker.
#[derive(Default)]
pub struct Breaker {
    /// When each turn of the last minute started.
    starts: VecDeque<Timestamp>,
    exchange: Option<Exchange>,
    /// Until then, the sender in `exchange` starts no turn.
    silent_until: Timestamp,
}

/// The sender who was replied to last.
struct Exchange {
    chat: ChatId,
    sender: String,
    replied_at: Timestamp,
    /// How many replies in a row this sender has answered quickly.
    length: u32,
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Start,
    WaitUntil(Timestamp),
    /// With no reply to answer, the other side falls silent.
    KeepAsContext {
        tell_chat: bool,
    },
}

impl Breaker {
    /// Decides whether `row` may start a turn now, and counts the turn if so.
    pub fn admit(&mut self, row: &InboxRow, now: Timestamp) -> Admission {
        let is_typed_at_terminal = row.message.chat.is_terminal() && row.message.task.is_none();
        if is_typed_at_terminal {
            return Admission::Start;
        }
        if let Some(exchange) = self
            .exchange
            .as_mut()
            .filter(|exchange| exchange.is_answered_by(row))
        {
            if now < self.silent_until {
                return Admission::KeepAsContext { tell_chat: false };
            }
            if exchange.length >= ENDLESS_EXCHANGE {
                exchange.length = 0;
                self.silent_until = now.plus(MINUTE);
                return Admission::KeepAsContext { tell_chat: true };
            }
        }
        self.starts
            .retain(|start| now.elapsed_since(*start) < MINUTE);
        if self.starts.len() >= MAX_TURNS_A_MINUTE {
            return Admission::WaitUntil(self.starts[0].plus(MINUTE));
        }
        self.starts.push_back(now);
        Admission::Start
    }

    /// Notes that the turn for `row` ended with a reply.
    pub fn note_reply(&mut self, row: &InboxRow, now: Timestamp) {
        if row.message.task.is_some() || now < self.silent_until {
            return;
        }
        let continued = self.exchange.as_ref().filter(|exchange| {
            exchange.is_answered_by(row)
                && row.received.elapsed_since(exchange.replied_at) < QUICK_REPLY_WINDOW
        });
        self.exchange = Some(Exchange {
            chat: row.message.chat.clone(),
            sender: row.message.sender.clone(),
            replied_at: now,
            length: continued.map_or(1, |exchange| exchange.length + 1),
        });
    }
}

impl Exchange {
    /// Whether `row` came from the same sender in the same chat, after our reply.
    fn is_answered_by(&self, row: &InboxRow) -> bool {
        row.message.task.is_none()
            && row.message.chat == self.chat
            && row.message.sender == self.sender
            && row.received >= self.replied_at
    }
}

#[cfg(test)]
mod tests {
    use super::{Admission::*, *};
    use crate::{
        domain::ids::MessageId,
        store::inbox::{Body, Deferral, Kind, Message},
    };

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    fn row(sender: &str, received: i64) -> InboxRow {
        InboxRow {
            id: MessageId(1),
            kind: Kind::Turn,
            received: at(received),
            deferral: Deferral {
                not_before: None,
                attempts: 0,
                chat_was_told: false,
            },
            message: Message {
                group: "g".parse().unwrap(),
                chat: ChatId::new("chat", "room"),
                task: None,
                sender: sender.into(),
                time: at(received),
                body: Body::default(),
            },
        }
    }

    /// Asks about a message as soon as it is received.
    fn admit(breaker: &mut Breaker, sender: &str, now: i64) -> Admission {
        breaker.admit(&row(sender, now), at(now))
    }

    #[test]
    fn the_sixty_first_turn_in_a_minute_waits() {
        let mut breaker = Breaker::default();
        assert!((0..60).all(|now| admit(&mut breaker, "pia", now) == Start));
        assert_eq!(admit(&mut breaker, "pia", 60), WaitUntil(at(60_000)));
        assert_eq!(breaker.admit(&row("pia", 60), at(60_000)), Start);
    }

    #[test]
    fn two_bots_talking_are_stopped_with_one_notice_while_people_are_still_heard() {
        let mut breaker = Breaker::default();
        let mut now = 0;
        for _ in 0..ENDLESS_EXCHANGE {
            now += 5000;
            assert_eq!(admit(&mut breaker, "bot", now), Start);
            breaker.note_reply(&row("bot", now), at(now + 1000));
        }
        now += 5000;
        assert_eq!(
            admit(&mut breaker, "bot", now),
            KeepAsContext { tell_chat: true }
        );
        assert_eq!(
            admit(&mut breaker, "bot", now + 1),
            KeepAsContext { tell_chat: false }
        );
        assert_eq!(admit(&mut breaker, "pia", now + 2), Start);
        assert_eq!(admit(&mut breaker, "bot", now + 60_000), Start);
    }
}
