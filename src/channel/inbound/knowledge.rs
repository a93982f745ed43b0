//! What a poller has learned about its server since the config last changed.

use super::{
    context::{Order, Phase, Repeats},
    overlap::Overlap,
    summary::PollSummary,
};
use crate::config::types::Inbound;

#[derive(Default)]
pub struct Knowledge {
    pub phase: Phase,
    pub overlap: Overlap,
    listing: Listing,
    order: Order,
}

impl Knowledge {
    pub fn learn(&mut self, poll: &PollSummary) {
        self.phase = next_phase(self.phase, poll);
        self.listing = next_listing(self.listing, poll);
        self.overlap.learn(poll.listed, poll.known);
        if poll.order == Order::Reliable {
            self.order = Order::Reliable;
        }
    }

    pub fn repeats(&self, inbound: &Inbound) -> Repeats {
        if inbound.consumes {
            Repeats::Never
        } else if self.listing == Listing::Emptied {
            Repeats::NotSoFar
        } else {
            Repeats::Possible
        }
    }

    pub fn order(&self, inbound: &Inbound) -> Order {
        if inbound.newest_first {
            Order::Reliable
        } else {
            self.order
        }
    }
}

fn next_phase(phase: Phase, poll: &PollSummary) -> Phase {
    match phase {
        _ if poll.caught_up => Phase::Live,
        Phase::ReadingHistory { empty_polls } if poll.listed == 0 => Phase::ReadingHistory {
            empty_polls: empty_polls + 1,
        },
        unchanged => unchanged,
    }
}

/// Whether the server lists a message again. That decides whether a message with no id is new when
/// it is identical to an earlier one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Listing {
    /// It has listed nothing yet.
    #[default]
    Unknown,
    /// Its last list had messages, and it has repeated none.
    Unrepeated,
    /// It listed messages and then none, and it has repeated none.
    Emptied,
    /// It has listed a message twice. This is final.
    Repeating,
}

fn next_listing(listing: Listing, poll: &PollSummary) -> Listing {
    if listing == Listing::Repeating || poll.known > 0 {
        Listing::Repeating
    } else if poll.listed > 0 {
        Listing::Unrepeated
    } else if listing == Listing::Unknown {
        Listing::Unknown
    } else {
        Listing::Emptied
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn poll(listed: usize, known: usize) -> PollSummary {
        PollSummary {
            known,
            ..PollSummary::of_repeat(listed)
        }
    }

    #[test]
    fn one_repeat_shows_for_good_that_a_server_repeats() {
        let steps = [
            (poll(0, 0), Listing::Unknown),
            (poll(2, 0), Listing::Unrepeated),
            (poll(0, 0), Listing::Emptied),
            (poll(1, 0), Listing::Unrepeated),
            (poll(2, 1), Listing::Repeating),
            (poll(0, 0), Listing::Repeating),
        ];
        let mut listing = Listing::default();
        for (poll, expected) in steps {
            listing = next_listing(listing, &poll);
            assert_eq!(listing, expected, "{poll:?}");
        }
    }
}
