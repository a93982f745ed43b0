//! Slows a group that takes turns too fast, and ends an exchange with another bot.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;

use super::exchange::{Exchange, Ruling};
use crate::{
    domain::{names::ChatId, time::TimeExt},
    store::{chats::Backlog, inbox::InboxRow},
};

const ENDLESS_EXCHANGE_NOTICE: &str = "This exchange does not seem to end, so I will stay out of \
                                       it for a minute. I keep what is said meanwhile.";

const MINUTE: Duration = Duration::from_secs(60);
const MAX_TURNS_A_MINUTE: usize = 60;

/// One group's breaker.
#[derive(Default)]
pub struct Breaker {
    /// When each turn of the last minute started.
    starts: VecDeque<Timestamp>,
    exchanges: HashMap<ChatId, Exchange>,
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Start,
    WaitUntil(Timestamp),
    /// With no reply to answer, the other side falls silent.
    KeepAsContext {
        notice: Option<&'static str>,
    },
}

impl Breaker {
    /// Decides whether `row` may start a turn now, and counts the turn if so.
    pub fn admit(&mut self, row: &InboxRow, now: Timestamp) -> Admission {
        let is_message = row.message.task.is_none();
        if is_message && row.message.chat.is_terminal() {
            return Admission::Start;
        }
        if is_message && let Some(exchange) = self.exchanges.get_mut(&row.message.chat) {
            match exchange.rule_on(row, now) {
                Ruling::Answer => {}
                Ruling::HoldUntil(time) => return Admission::WaitUntil(time),
                Ruling::End => {
                    let notice = Some(ENDLESS_EXCHANGE_NOTICE);
                    return Admission::KeepAsContext { notice };
                }
                Ruling::Ended => return Admission::KeepAsContext { notice: None },
            }
        }
        // A start in the future was noted while the clock was ahead.
        self.starts
            .retain(|start| *start <= now && now.elapsed_since(*start) < MINUTE);
        if self.starts.len() >= MAX_TURNS_A_MINUTE {
            return Admission::WaitUntil(self.starts[0].plus(MINUTE));
        }
        self.starts.push_back(now);
        Admission::Start
    }

    /// The turn that was admitted last has not started after all.
    pub fn take_back_start(&mut self) {
        self.starts.pop_back();
    }

    /// The senders whose backlog must be noted before `row` is asked about again, if any. That
    /// somebody else writes meanwhile does not show that they are in no loop.
    pub fn suspects(&self, row: &InboxRow) -> Option<Vec<String>> {
        self.exchanges.get(&row.message.chat)?.suspects(row)
    }

    /// Notes what the suspects have waiting in the chat of `row`.
    pub fn note_backlog(&mut self, row: &InboxRow, backlog: Backlog) {
        if let Some(exchange) = self.exchanges.get_mut(&row.message.chat) {
            exchange.note_backlog(backlog);
        }
    }

    /// Notes that the turn for `row` ended with a reply.
    pub fn note_reply(&mut self, row: &InboxRow, now: Timestamp) {
        if row.message.task.is_none() {
            let exchange = self.exchanges.entry(row.message.chat.clone()).or_default();
            exchange.note_reply(row, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Admission::*, *};
    use crate::{
        domain::ids::MessageId,
        store::inbox::{Body, Deferral, Kind, Message},
    };

    const YEAR: i64 = 365 * 86_400_000;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    fn row(sender: &str, text: &str, received: i64) -> InboxRow {
        InboxRow {
            id: MessageId(received),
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
                body: Body {
                    text: text.into(),
                    ..Body::default()
                },
            },
        }
    }

    /// A chat in which each turn takes a second.
    #[derive(Default)]
    struct Chat {
        breaker: Breaker,
        now: i64,
        /// Notices count too.
        replies: u32,
    }

    impl Chat {
        /// Sends a message `delay` milliseconds from now. Returns whether anything came back.
        fn say(&mut self, sender: &str, text: &str, delay: i64) -> bool {
            self.now += delay;
            let row = row(sender, text, self.now);
            loop {
                match self.breaker.admit(&row, at(self.now)) {
                    WaitUntil(time) => self.now = time.as_millisecond(),
                    KeepAsContext { notice } => {
                        self.replies += u32::from(notice.is_some());
                        return notice.is_some();
                    }
                    Start => break,
                }
            }
            self.now += 1000;
            self.breaker.note_reply(&row, at(self.now));
            self.replies += 1;
            true
        }

        /// The senders take turns to answer all that comes back. Returns the number of replies.
        fn run_bots(&mut self, senders: &[&str], text: fn(usize) -> String, delay: i64) -> u32 {
            self.replies = 0;
            for round in 0..1000 {
                if !self.say(senders[round % senders.len()], &text(round), delay) {
                    break;
                }
            }
            self.replies
        }
    }

    fn short(round: usize) -> String {
        format!("pong {round}")
    }

    #[test]
    fn the_sixty_first_turn_in_a_minute_waits() {
        let mut breaker = Breaker::default();
        assert!((0..60).all(|now| breaker.admit(&row("pia", "", now), at(now)) == Start));
        let last = row("pia", "", 60);
        assert_eq!(breaker.admit(&last, at(60)), WaitUntil(at(60_000)));
        assert_eq!(breaker.admit(&last, at(60_000)), Start);
    }

    #[test]
    fn a_loop_ends_within_ten_replies() {
        let long = |round| format!("{round} {}", "What a fine thought. ".repeat(15));
        let away = |_| "I am out of the office until Monday.".to_owned();
        assert_eq!(Chat::default().run_bots(&["bot"], short, 300), 8);
        assert_eq!(Chat::default().run_bots(&["bot"], long, 12_000), 8);
        assert_eq!(Chat::default().run_bots(&["bot"], away, 90_000), 8);
        assert_eq!(Chat::default().run_bots(&["a", "b", "c"], short, 300), 10);
    }

    #[test]
    fn a_loop_stays_ended_while_people_are_still_heard() {
        let mut chat = Chat::default();
        chat.run_bots(&["bot"], short, 300);
        assert!(chat.say("pia", "hello", 1));
        assert!(!chat.say("bot", "pong", 300));

        chat.now += 3_600_000;
        assert_eq!(chat.run_bots(&["bot"], short, 300), 2);
    }

    #[test]
    fn even_a_bot_that_passes_for_a_person_is_stopped_in_the_end() {
        assert_eq!(Chat::default().run_bots(&["bot"], short, 5000), 101);
    }

    #[test]
    fn a_person_in_a_lively_talk_is_answered_at_once_every_time() {
        let mut chat = Chat::default();
        let talk = [
            ("ok", 1500),
            ("next", 3000),
            ("next", 2500),
            ("and what about Turin?", 6000),
        ];
        for (text, delay) in talk.into_iter().cycle().take(90) {
            let answered_at = chat.now + delay + 1000;
            assert!(chat.say("pia", text, delay));
            assert_eq!(chat.now, answered_at);
        }
    }

    /// Sends quick messages until one is held. Then `count` wait, the last of them `delay` later.
    fn hold_with_backlog(count: u32, delay: i64) -> Chat {
        let mut chat = Chat::default();
        for round in 0..7 {
            chat.say("pia", &short(round), 100);
        }
        let held = row("pia", "more", chat.now + 100);
        assert!(matches!(
            chat.breaker.admit(&held, held.received),
            WaitUntil(_)
        ));
        assert_eq!(chat.breaker.suspects(&held).unwrap(), ["pia"; 4]);

        let newest = at(chat.now + 100 + delay);
        chat.breaker.note_backlog(&held, Backlog { count, newest });
        chat.now += 10_100;
        assert_eq!(chat.breaker.admit(&held, at(chat.now)), Start);
        chat.breaker.note_reply(&held, at(chat.now));
        chat
    }

    #[test]
    fn a_sender_who_goes_on_without_a_reply_is_not_in_a_loop() {
        for mut chat in [hold_with_backlog(10, 900), hold_with_backlog(2, 6000)] {
            assert!((0..500).all(|round| chat.say("pia", &short(round), 100)));
            assert_eq!(chat.replies, 507);
        }
    }

    #[test]
    fn several_messages_that_are_held_get_one_last_reply() {
        let mut chat = hold_with_backlog(3, 2000);
        assert_eq!(chat.run_bots(&["pia"], short, 100), 1);
    }

    #[test]
    fn a_clock_that_was_ahead_holds_nothing_back() {
        let mut chat = Chat {
            now: YEAR,
            ..Chat::default()
        };
        chat.run_bots(&["pia"], short, 300);
        chat.breaker.starts.extend([at(YEAR); MAX_TURNS_A_MINUTE]);
        assert_eq!(chat.breaker.admit(&row("pia", "hello", 0), at(0)), Start);
    }
}
