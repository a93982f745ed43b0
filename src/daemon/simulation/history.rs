//! Turns a seed into the steps of a history.

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use jiff::SignedDuration;

use super::layout::{Layout, MAX_RENAMES, ROOMS};
use crate::wire::cause::Cause;

const STEPS: Range<usize> = 4..14;

#[derive(Debug, Clone)]
pub struct Step {
    /// Since the step before.
    pub pause: Duration,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub enum Action {
    /// Someone writes. `skew` is added to the time that the service gives the message.
    Say {
        room: &'static str,
        kind: MessageKind,
        skew: SignedDuration,
    },
    /// An agent makes a task that runs once.
    Remind {
        room: &'static str,
        after: Duration,
    },
    ModelOutage {
        cause: Cause,
        length: Duration,
        has_retry_after: bool,
    },
    ChatOutage {
        fault: ChatFault,
        length: Duration,
    },
    /// The next send arrives, but reports a failure.
    LoseAnswer,
    /// The room's group uses up its budget for the day.
    SpendBudget {
        room: &'static str,
    },
    Reload(Layout),
    /// The next daemon starts with `layout`.
    Crash {
        moment: Moment,
        downtime: Duration,
        layout: Layout,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MessageKind {
    Plain,
    /// Every turn that has it fails.
    Poison,
    /// The chat service never accepts a reply to it.
    Unanswerable,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ChatFault {
    /// The skill's server does not run.
    ServerDown,
    /// The server runs, and every call fails.
    ServiceDown,
    /// Chats can be read, and every send fails.
    SendsFail,
}

/// A crash can wait for one of the short moments that matter most.
#[derive(Debug, Clone, Copy)]
pub enum Moment {
    Now,
    AfterInboxWrite,
    AfterOutboxWrite,
    /// An effect or a send has happened, and the daemon has not heard of it yet.
    AfterOutsideChange,
}

pub fn generate(seed: u64) -> Vec<Step> {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        layout: Layout::default(),
    };
    let count = generator.rng.usize(STEPS);
    (0..count).map(|_| generator.step()).collect()
}

struct Generator {
    rng: Rng,
    layout: Layout,
}

impl Generator {
    /// Most pauses are shorter than a turn, so that most faults strike in the middle of one.
    fn step(&mut self) -> Step {
        let longest_millis = self.one_of(&[0, 500, 1000, 1000, 3000, 20_000, 300_000]);
        Step {
            pause: Duration::from_millis(self.rng.u64(..=longest_millis)),
            action: self.action(),
        }
    }

    fn action(&mut self) -> Action {
        let room = self.one_of(&ROOMS);
        match self.rng.u32(..100) {
            0..44 => self.say(room),
            44..54 => Action::Remind {
                room,
                after: self.length(),
            },
            54..65 => self.model_outage(),
            65..71 => Action::ChatOutage {
                fault: self.one_of(&[
                    ChatFault::ServerDown,
                    ChatFault::ServiceDown,
                    ChatFault::SendsFail,
                ]),
                length: self.length(),
            },
            71..74 => Action::LoseAnswer,
            74..76 => Action::SpendBudget { room },
            76..88 => Action::Reload(self.next_layout()),
            _ => self.crash(),
        }
    }

    fn say(&mut self, room: &'static str) -> Action {
        let kind = match self.rng.u32(..14) {
            0 => MessageKind::Poison,
            1 => MessageKind::Unanswerable,
            _ => MessageKind::Plain,
        };
        let skew = match self.rng.u32(..8) {
            0 => SignedDuration::from_secs(self.rng.i64(-300..600)),
            _ => SignedDuration::ZERO,
        };
        Action::Say { room, kind, skew }
    }

    fn model_outage(&mut self) -> Action {
        let cause = self.one_of(&[Cause::Busy, Cause::Busy, Cause::BadKey, Cause::NoCredit]);
        let has_retry_after = cause == Cause::Busy && self.rng.bool();
        Action::ModelOutage {
            cause,
            length: self.length(),
            has_retry_after,
        }
    }

    fn crash(&mut self) -> Action {
        Action::Crash {
            moment: self.one_of(&[
                Moment::Now,
                Moment::AfterInboxWrite,
                Moment::AfterOutboxWrite,
                Moment::AfterOutsideChange,
            ]),
            downtime: self.length(),
            layout: if self.rng.bool() {
                self.next_layout()
            } else {
                self.layout
            },
        }
    }

    fn next_layout(&mut self) -> Layout {
        let layout = &mut self.layout;
        match self.rng.u32(..5) {
            0 => layout.second_key = !layout.second_key,
            1 | 2 if layout.renames < MAX_RENAMES => layout.renames += 1,
            _ => layout.private_moved = !layout.private_moved,
        }
        *layout
    }

    /// Seconds or minutes, and now and then hours, which take far longer to simulate.
    fn length(&mut self) -> Duration {
        let longest_seconds = match self.rng.u32(..100) {
            0..40 => 5,
            40..75 => 60,
            75..99 => 600,
            _ => 3 * 3600,
        };
        Duration::from_millis(self.rng.u64(1..longest_seconds * 1000))
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
