//! Chooses `$since`. It lies before the newest message, so that one which is stored late is found.

use jiff::{SignedDuration, Timestamp};

/// How far `$since` lies before the newest message. The first is the usual one. The others are
/// tried in turn while known messages fill the page, to get past them.
const OVERLAPS: [SignedDuration; 4] = [
    SignedDuration::from_secs(5),
    SignedDuration::from_secs(1),
    SignedDuration::ZERO,
    SignedDuration::from_secs(-1),
];

#[derive(Debug, Clone, Copy, Default)]
pub struct Overlap {
    /// An index into [`OVERLAPS`].
    step: usize,
    /// The most messages that one poll has listed, which may be the size of the server's page.
    largest_page: usize,
}

impl Overlap {
    pub fn since(&self, newest: Timestamp) -> Timestamp {
        newest.checked_sub(OVERLAPS[self.step]).unwrap_or(newest)
    }

    /// Goes back to the widest overlap.
    pub fn reset(&mut self) {
        self.step = 0;
    }

    /// Takes in a poll that listed this many messages, of which `known` had been seen before.
    pub fn learn(&mut self, listed: usize, known: usize) {
        self.largest_page = self.largest_page.max(listed);
        let page_is_full_of_known = known == self.largest_page && known > 1;
        if page_is_full_of_known {
            self.step = (self.step + 1) % OVERLAPS.len();
        } else {
            self.reset();
        }
    }

    /// Whether the poll after such a one may list messages that are there already.
    pub fn may_hide_more(mut self, listed: usize, known: usize) -> bool {
        self.learn(listed, known);
        known < listed || self.step > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overlap_shrinks_only_while_known_messages_fill_the_page() {
        let newest = Timestamp::from_second(100).unwrap();
        let steps = [
            (3, 0, 95),
            (3, 3, 99),
            (3, 3, 100),
            (3, 3, 101),
            (3, 3, 95),
            (3, 3, 99),
            (2, 2, 95),
        ];
        let mut overlap = Overlap::default();
        for (listed, known, expected) in steps {
            overlap.learn(listed, known);
            assert_eq!(overlap.since(newest).as_second(), expected);
        }
    }
}
