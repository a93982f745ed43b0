//! Slows a group that turns too fast, and ends an exchange with another bot.

use std::collections::VecDeque;

use crate::{domain::names::ChatId, store::inbox::Stored};

const MINUTE: i64 = 60_000;
const TURNS_A_MINUTE: usize = 60;

/// An exchange is endless after this many replies in a row that each drew a prompt answer from
/// the same sender.
const ENDLESS: u32 = 100;
const PROMPT: i64 = 30_000;

#[derive(Default)]
pub struct Breaker {
    starts: VecDeque<i64>,
    exchange: Option<Exchange>,
    /// Until then, that sender's messages start no turn.
    silent_until: i64,
}

/// Who was last replied to, when, and how many times in a row.
struct Exchange {
    chat: ChatId,
    sender: String,
    replied: i64,
    count: u32,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Go,
    Wait(i64),
    /// Keep the message as context. With no reply to answer, the other side falls silent.
    Hush {
        notice: bool,
    },
}

impl Breaker {
    /// `Go` counts as a turn.
    pub fn judge(&mut self, row: &Stored, now: i64) -> Verdict {
        if row.message.chat.is_terminal() && row.message.task.is_none() {
            return Verdict::Go;
        }
        if let Some(exchange) = self
            .exchange
            .as_mut()
            .filter(|exchange| exchange.continues(row, i64::MAX))
        {
            if now < self.silent_until {
                return Verdict::Hush { notice: false };
            }
            if exchange.count >= ENDLESS {
                exchange.count = 0;
                self.silent_until = now + MINUTE;
                return Verdict::Hush { notice: true };
            }
        }
        self.starts.retain(|start| now - start < MINUTE);
        match self.starts.front() {
            Some(first) if self.starts.len() >= TURNS_A_MINUTE => Verdict::Wait(first + MINUTE),
            _ => {
                self.starts.push_back(now);
                Verdict::Go
            }
        }
    }

    /// Notes that the turn for `row` ended with a reply.
    pub fn replied(&mut self, row: &Stored, now: i64) {
        if row.message.task.is_none() && now >= self.silent_until {
            let before = self
                .exchange
                .as_ref()
                .filter(|exchange| exchange.continues(row, PROMPT));
            let count = before.map_or(1, |exchange| exchange.count + 1);
            let (chat, sender) = (row.message.chat.clone(), row.message.sender.clone());
            self.exchange = Some(Exchange {
                chat,
                sender,
                replied: now,
                count,
            });
        }
    }
}

impl Exchange {
    fn continues(&self, row: &Stored, within: i64) -> bool {
        row.message.task.is_none()
            && self.chat == row.message.chat
            && self.sender == row.message.sender
            && (0..within).contains(&(row.received - self.replied))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::inbox::{Kind, Message};

    fn row(sender: &str, received: i64) -> Stored {
        let (group, chat) = ("g".parse().unwrap(), ChatId::new("chat", "room"));
        let message = Message {
            group,
            chat,
            task: None,
            sender: sender.into(),
            time: Default::default(),
            body: Default::default(),
        };
        Stored {
            id: 1,
            kind: Kind::Turn,
            received,
            attempts: 0,
            noticed: false,
            not_before: 0,
            message,
        }
    }

    #[test]
    fn the_sixty_first_turn_in_a_minute_waits() {
        let mut breaker = Breaker::default();
        assert!((0..60).all(|n| breaker.judge(&row("pia", n), n) == Verdict::Go));
        assert_eq!(breaker.judge(&row("pia", 60), 60), Verdict::Wait(MINUTE));
        assert_eq!(breaker.judge(&row("pia", 60), MINUTE), Verdict::Go);
    }

    #[test]
    fn two_bots_talking_are_stopped_with_one_notice_while_people_are_still_heard() {
        let (mut breaker, mut now) = (Breaker::default(), 0);
        for _ in 0..ENDLESS {
            now += 5000;
            assert_eq!(breaker.judge(&row("bot", now), now), Verdict::Go);
            breaker.replied(&row("bot", now), now + 1000);
        }
        now += 5000;
        assert_eq!(
            breaker.judge(&row("bot", now), now),
            Verdict::Hush { notice: true }
        );
        assert_eq!(
            breaker.judge(&row("bot", now + 1), now + 1),
            Verdict::Hush { notice: false }
        );
        assert_eq!(breaker.judge(&row("pia", now + 2), now + 2), Verdict::Go);
        assert_eq!(
            breaker.judge(&row("bot", now + MINUTE), now + MINUTE),
            Verdict::Go
        );
    }
}
